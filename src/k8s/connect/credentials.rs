//! Gets the credentials that a kubeconfig does not hold itself: those in a token file, and those of an exec plugin.
//!
//! kube can do both, but it does not trim a token file, runs a plugin three times for each client, and quotes the
//! plugin's output in its errors. So it is given only the result.

use std::{
    io::{ErrorKind, IsTerminal, stderr, stdin},
    process::{Command, Stdio},
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    client::{AuthError, oidc_errors},
    config::{AuthInfo, ExecConfig, ExecInteractiveMode},
};
use serde::Deserialize;
use serde_json::json;

use super::Error;
use crate::base::names::clip;

/// How long a token from a file is used before the file is read again. The kubelet rotates a pod's token in place.
const TOKEN_FILE_LIFETIME: Duration = Duration::from_mins(1);

/// Where a user's credentials come from.
pub enum Origin<'a> {
    /// kube handles an `auth-provider`, and refreshes its token.
    Provider,
    /// The kubeconfig holds them, or names the files of a certificate and its key.
    Kubeconfig,
    TokenFile(&'a str),
    Plugin(&'a ExecConfig),
}

impl<'a> Origin<'a> {
    /// Where a user has several, this keeps to kube's order of precedence.
    pub fn of(user: &'a AuthInfo) -> Self {
        match user {
            AuthInfo { auth_provider: Some(_), .. } => Self::Provider,
            AuthInfo { username: Some(_), password: Some(_), .. } | AuthInfo { token: Some(_), .. } => Self::Kubeconfig,
            AuthInfo { token_file: Some(file), .. } => Self::TokenFile(file),
            AuthInfo { exec: Some(plugin), .. } => Self::Plugin(plugin),
            _ => Self::Kubeconfig,
        }
    }

    /// Reads the file or runs the plugin, and blocks until that is done.
    pub fn fetch(&self) -> Result<Credentials, Error> {
        match self {
            Self::Provider | Self::Kubeconfig => Ok(Credentials::default()),
            Self::TokenFile(file) => read_token(file)
                .map_err(|problem| Error::Credentials(format!("cannot read the token file {file}: {problem}"))),
            Self::Plugin(plugin) => {
                let command = plugin.command.as_deref().filter(|command| !command.is_empty());
                let command = command.ok_or(Error::Malformed("its exec plugin has no command"))?;
                run(command, plugin)
                    .map_err(|problem| Error::Credentials(format!("the exec plugin `{command}` {problem}")))
            }
        }
    }
}

/// What a token file or a plugin gave. It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default)]
pub struct Credentials {
    token: Option<String>,
    /// A client certificate and its key, both in PEM.
    identity: Option<(String, String)>,
    pub expires: Option<SystemTime>,
}

impl Credentials {
    pub fn are_same_as(&self, other: &Self) -> bool {
        self.token == other.token && self.identity == other.identity
    }

    /// Puts these credentials in the place of the user's token file or plugin.
    pub fn apply_to(&self, user: &mut AuthInfo) {
        (user.token_file, user.exec) = (None, None);
        if let Some(token) = &self.token {
            user.token = Some(token.as_str().into());
        }
        if let Some((certificate, key)) = &self.identity {
            user.client_certificate_data = Some(STANDARD.encode(certificate));
            user.client_key_data = Some(STANDARD.encode(key).into());
        }
    }
}

fn read_token(file: &str) -> Result<Credentials, String> {
    let text = std::fs::read_to_string(file).map_err(|error| error.to_string())?;
    let token = text.trim();
    if token.is_empty() {
        return Err("it is empty".into());
    }
    Ok(Credentials {
        token: Some(token.into()),
        identity: None,
        expires: Some(SystemTime::now() + TOKEN_FILE_LIFETIME),
    })
}

/// What a plugin prints, as `client.authentication.k8s.io` defines it.
#[derive(Deserialize)]
struct ExecCredential {
    status: ExecCredentialStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredentialStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
}

/// Runs a plugin. An error completes the sentence "the exec plugin …", and quotes neither its output nor its
/// arguments.
fn run(command: &str, plugin: &ExecConfig) -> Result<Credentials, String> {
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && stdin().is_terminal();
    let mut request =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let inherit_if = |wanted| if wanted { Stdio::inherit() } else { Stdio::null() };
    let output = Command::new(command)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(inherit_if(interactive))
        // A person needs to see the plugin's prompts, but a log must not keep what it prints.
        .stderr(inherit_if(stderr().is_terminal()))
        .output()
        .map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                let hint = plugin.install_hint.as_deref().map(str::trim).filter(|hint| !hint.is_empty());
                format!("was not found; {}", clip(hint.unwrap_or("install it, or correct its `command`"), 400))
            }
            _ => format!("cannot be started: {error}"),
        })?;
    if !output.status.success() {
        return Err(format!("failed ({}); its messages are shown only on a terminal", output.status));
    }

    // Like kubectl, this accepts YAML as well as JSON.
    let ExecCredential { status } =
        serde_saphyr::from_slice(&output.stdout).map_err(|_| "did not print a valid ExecCredential")?;
    let if_set = |text: Option<String>| text.filter(|text| !text.is_empty());
    let token = if_set(status.token);
    let identity = if_set(status.client_certificate_data).zip(if_set(status.client_key_data));
    if token.is_none() && identity.is_none() {
        return Err("printed neither a token nor a certificate with its key".into());
    }
    Ok(Credentials { token, identity, expires: status.expiration_timestamp.map(|time| time.0.into()) })
}

/// Describes the failure of an `auth-provider`. Some of kube's own messages quote what a command or an issuer
/// replied.
pub fn describe(error: &AuthError) -> String {
    const REMEDY: &str = "log in again, or run a kubectl command, which saves a new id-token";
    match error {
        AuthError::Oidc(oidc_errors::Error::Refresh(_)) => {
            format!("the oidc provider's id-token has expired, and its issuer did not refresh it; {REMEDY}")
        }
        AuthError::Oidc(oidc_errors::Error::RefreshInit(cause)) => {
            format!("the oidc provider's id-token has expired, and cannot be refreshed: {cause}; {REMEDY}")
        }
        AuthError::Oidc(_) => format!("the oidc provider's id-token is missing or malformed; {REMEDY}"),
        AuthError::AuthExecRun { cmd, out } => format!("the auth-provider's command `{cmd}` failed ({})", out.status),
        _ => "the auth-provider is not supported, or gave no token; use an exec plugin instead".into(),
    }
}
