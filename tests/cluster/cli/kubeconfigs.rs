//! Kubeconfigs as users have them: each works as it does with kubectl, or fails with its cause and no credential.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::cli::{Account, Outcome};
use crate::support::*;

const CREDENTIAL: &str = "hunter2";

/// A user's home, with a config for one namespace that holds the dependent `web`.
struct Home {
    ns: Namespace,
    dir: PathBuf,
    web: Object,
    account: Account,
    /// It leads straight to the API server, with the account's token.
    kubeconfig: Value,
}

impl Home {
    fn new() -> Self {
        let (ns, dir) = (Namespace::new(), scratch_dir());
        let web = ns.model("web", &["app"]);
        let account = Account::create(&ns);
        ns.cli().grant(&account, None);
        fs::write(dir.join("config.yaml"), ns.cli().text_of_config()).unwrap();
        let kubeconfig = ns.plane.kubeconfig(&account.token, &ns.name);
        Self { ns, dir, web, account, kubeconfig }
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.dir.join(file), text).unwrap();
    }

    fn set_user(&mut self, user: Value) {
        self.kubeconfig["users"][0]["user"] = user;
    }

    fn cluster(&mut self) -> &mut Value {
        &mut self.kubeconfig["clusters"][0]["cluster"]
    }

    /// Makes `script` the user's exec plugin. Its runs are counted.
    fn set_plugin(&mut self, script: &str) {
        let args = ["-c".to_owned(), format!("echo >> runs; {script}")];
        let version = "client.authentication.k8s.io/v1";
        self.set_user(json!({"exec": {"apiVersion": version, "command": "/bin/sh", "args": args}}));
    }

    fn plugin_runs(&self) -> usize {
        fs::read_to_string(self.dir.join("runs")).unwrap().lines().count()
    }

    /// Writes the file `credential`, for a plugin to print.
    fn issue(&self, status: Value) {
        self.write("credential", &json!({"kind": "ExecCredential", "status": status}).to_string());
    }

    fn spawn(&self, args: &[&str], env: &[(&str, &str)]) -> Process {
        self.write("kubeconfig", &self.kubeconfig.to_string());
        let file = self.dir.join("kubeconfig");
        let env = [&[("KUBECONFIG", file.to_str().unwrap()), ("PATH", "/usr/bin:/bin")], env].concat();
        let args = [args, &["--config", "config.yaml", "--controller-namespace", &self.ns.name]].concat();
        command(&args, &env, &self.dir)
    }

    #[track_caller]
    fn assert_works(&self, env: &[(&str, &str)]) {
        assert_mentions(&Outcome::of(&self.spawn(&["status"], env)).expect(0).stdout, &["model/web"]);
    }

    #[track_caller]
    fn assert_fails(&self, env: &[(&str, &str)], words: &[&str]) {
        let output = Outcome::of(&self.spawn(&["status"], env)).expect(1).both();
        assert_mentions(&output, words);
        assert!(!output.contains(CREDENTIAL), "{output}");
    }

    fn openssl(&self, args: &str) {
        let args: Vec<_> = args.split(' ').collect();
        let process = Process::spawn(Path::new("/usr/bin/env"), &[&["openssl"], &args[..]].concat(), &[], &self.dir);
        Outcome::of(&process).expect(0);
    }
}

/// A socks5 proxy, which takes every connection to the API server, whatever its target.
struct Socks {
    url: String,
    targets: Arc<Mutex<Vec<Vec<u8>>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Socks {
    fn start(server: &Value) -> Self {
        let server = server.as_str().unwrap().trim_start_matches("https://").to_owned();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("socks5://{}", listener.local_addr().unwrap());
        let targets = Arc::<Mutex<Vec<_>>>::default();
        let seen = targets.clone();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(Self::relay(client, server.clone(), seen.clone()));
            }
        });
        Self { url, targets, _runtime: runtime }
    }

    async fn relay(mut client: TcpStream, server: String, targets: Arc<Mutex<Vec<Vec<u8>>>>) -> std::io::Result<()> {
        client.read_exact(&mut [0; 3]).await?;
        client.write_all(&[5, 0]).await?;
        let is_name = client.read_u32().await? & 0xff == 3;
        let mut host = vec![0; if is_name { client.read_u8().await?.into() } else { 4 }];
        client.read_exact(&mut host).await?;
        client.read_u16().await?;
        targets.lock().push(host);
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
        tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await.map(drop)
    }

    /// Returns the host that the last connection asked for, and forgets all of them.
    fn take_target(&self) -> Option<Vec<u8>> {
        std::mem::take(&mut *self.targets.lock()).pop()
    }
}

#[test]
fn an_empty_namespace_means_default_so_forget_keeps_to_it() {
    let ns = Namespace::new();
    let web = ns.model("web", &["app"]);
    web.annotate("seen.bumper.dev/old", "{}");
    let cli = ns.cli();

    let emptied = r#"sed 's/"namespace":"[^"]*"/"namespace":""/g' kubeconfig > emptied"#;
    cli.shell(&format!("{emptied}; bumper forget --yes --kubeconfig emptied")).expect(0);
    assert!(web.annotation("seen.bumper.dev/old").is_some());

    cli.run("forget --yes").expect(0);
    assert_eq!(web.annotation("seen.bumper.dev/old"), None);
}

#[test]
fn empty_strings_count_as_unset() {
    let mut home = Home::new();
    for field in ["certificate-authority-data", "tls-server-name", "proxy-url"] {
        home.cluster()[field] = json!("");
    }
    home.write("token", &home.account.token);
    home.set_user(json!({
        "tokenFile": "token", "token": "", "username": "", "password": "", "as": "",
        "client-certificate": "", "client-certificate-data": "", "client-key": "", "client-key-data": "",
    }));
    home.write("first", r#"{"current-context": "", "kind": "", "apiVersion": ""}"#);

    home.assert_works(&[("BUMPER_CONTEXT", ""), ("BUMPER_KUBECONFIG", "")]);
    home.assert_works(&[("KUBECONFIG", "first::kubeconfig")]);
}

#[test]
fn a_token_file_may_end_in_a_newline_and_is_read_again_after_a_401() {
    let mut home = Home::new();
    home.set_user(json!({"tokenFile": "token"}));
    home.assert_fails(&[], &["cannot read the token file"]);

    home.write("token", &format!("{CREDENTIAL}\n"));
    let bumper = home.spawn(&["run"], &[]);
    wait_until("a 401", || bumper.stderr().contains("401: "));
    home.write("token", &format!("{}\n", home.account.token));

    home.web.wait_for_record();
}

#[test]
fn a_proxy_is_chosen_as_by_kubectl_and_may_be_socks5() {
    let mut home = Home::new();
    let socks = Socks::start(&home.cluster()["server"]);

    home.assert_works(&[("HTTPS_PROXY", &socks.url), ("NO_PROXY", "other.example,")]);
    assert_eq!(socks.take_target(), None, "loopback goes past the environment's proxy");

    home.cluster()["proxy-url"] = json!(socks.url);
    home.assert_works(&[("NO_PROXY", "127.0.0.1,")]);
    assert_eq!(socks.take_target().unwrap(), [127, 0, 0, 1]);

    let server = home.cluster()["server"].as_str().unwrap().replace("127.0.0.1", "cluster.localhost");
    let by_name = json!({"server": server, "tls-server-name": "127.0.0.1", "proxy-url": ""});
    *home.cluster() = home.cluster().take().with(by_name);
    home.assert_works(&[("HTTPS_PROXY", &socks.url), ("NO_PROXY", "other.example,")]);
    assert_eq!(socks.take_target().unwrap(), b"cluster.localhost");
}

#[test]
fn no_error_quotes_the_password_of_a_proxy() {
    let mut home = Home::new();
    let closing = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = closing.local_addr().unwrap();
    for (scheme, words) in [("socks4", "must start with"), ("socks5", "user or password"), ("ht tp", "valid URL")] {
        home.cluster()["proxy-url"] = json!(format!("{scheme}://me:{CREDENTIAL}@{address}"));
        home.assert_fails(&[], &["proxy-url", words]);
    }

    home.cluster()["proxy-url"] = json!(format!("http://me:{CREDENTIAL}@{address}"));
    std::thread::spawn(move || drop(closing.accept()));
    home.assert_fails(&[], &["cannot reach"]);
}

#[test]
fn an_exec_plugin_runs_once_for_a_command() {
    let mut home = Home::new();
    home.set_plugin(r#"echo "$KUBERNETES_EXEC_INFO" > "$INFO"; cat credential"#);
    let plugin = &mut home.kubeconfig["users"][0]["user"]["exec"];
    *plugin = plugin.take().with(json!({"provideClusterInfo": true, "env": [{"name": "INFO", "value": "info"}]}));
    home.issue(json!({"token": home.account.token, "expirationTimestamp": "2999-01-01T00:00:00Z"}));

    home.assert_works(&[]);

    assert_eq!(home.plugin_runs(), 1);
    let info: Value = serde_json::from_slice(&fs::read(home.dir.join("info")).unwrap()).unwrap();
    assert_eq!(info["spec"]["cluster"]["server"], home.cluster()["server"]);
    assert_eq!(info["spec"]["interactive"], false);
}

#[test]
fn an_exec_plugin_that_fails_is_named_and_not_quoted() {
    let mut home = Home::new();
    home.set_user(json!({"exec": {"command": "absent-plugin", "installHint": "Get it from your cloud."}}));
    home.assert_fails(&[], &["`absent-plugin` was not found", "Get it from your cloud."]);

    home.issue(json!({"token": format!("{CREDENTIAL}\nmore")}));
    for (script, words) in [
        (format!("echo {CREDENTIAL}; echo {CREDENTIAL} >&2; exit 3"), "`/bin/sh` failed (exit status: 3)"),
        (format!("echo 'status: [{CREDENTIAL}'"), "did not print a valid ExecCredential"),
        ("echo 'status: {}'".into(), "neither a token"),
        ("cat credential".into(), "line break"),
    ] {
        home.set_plugin(&script);
        home.assert_fails(&[], &[words]);
    }
}

#[test]
fn after_a_401_run_asks_its_plugin_again_also_for_the_lease() {
    let mut home = Home::new();
    home.set_plugin(&format!("cat credential || echo {CREDENTIAL} >&2"));
    home.issue(json!({"token": CREDENTIAL}));
    let bumper = home.spawn(&["run", "--leader-elect", "--log-level", "trace"], &[]);
    wait_until("a 401", || bumper.stderr().contains("401: "));

    home.issue(json!({"token": home.account.token}));

    // A record needs both clients: one must hold the Lease before the other writes.
    home.web.wait_for_record();
    assert!(!bumper.stderr().contains(CREDENTIAL), "{}", bumper.stderr());
}

#[test]
fn run_renews_credentials_that_expire_and_outlives_a_failing_plugin() {
    let mut home = Home::new();
    home.set_plugin(&format!("cat credential || {{ echo {CREDENTIAL}; exit 1; }}"));
    let credential = json!({"token": home.account.token, "expirationTimestamp": "2000-01-01T00:00:00Z"});
    home.issue(credential.clone());
    let bumper = home.spawn(&["run", "--leader-elect", "--log-level", "trace"], &[]);
    home.web.wait_for_record();

    fs::remove_file(home.dir.join("credential")).unwrap();
    wait_until("the plugin's failure", || bumper.stderr().contains("`/bin/sh` failed"));
    home.issue(credential);

    home.ns.configmap("app");
    home.web.wait_for_counter(1);
    assert!(!bumper.stderr().contains(CREDENTIAL), "{}", bumper.stderr());
}

#[test]
fn an_oidc_provider_sends_its_token_and_says_when_that_has_expired() {
    let mut home = Home::new();
    // A ServiceAccount's token is a JWT with an expiry, just as an issuer's is.
    home.set_user(json!({"auth-provider": {"name": "oidc", "config": {"id-token": home.account.token}}}));
    home.assert_works(&[]);

    let expired = format!("e30.{}.{CREDENTIAL}", URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#));
    home.set_user(json!({"auth-provider": {"name": "oidc", "config": {"id-token": expired}}}));
    home.assert_fails(&[], &["id-token has expired", "idp-issuer-url", "log in again"]);
}

#[test]
fn a_v1_client_certificate_is_called_that() {
    let mut home = Home::new();
    home.openssl("req -new -newkey rsa:2048 -nodes -subj /CN=admin -keyout key.pem -out request.pem");
    // Since 3.2, openssl makes v3 unless it is told otherwise, with a flag that earlier versions lack.
    let v1 = "openssl req -x509 -x509v1 -in request.pem -key key.pem -out cert.pem \
        || openssl x509 -req -in request.pem -signkey key.pem -out cert.pem";
    Outcome::of(&Process::spawn(Path::new("/bin/sh"), &["-c", v1], &[], &home.dir)).expect(0);
    home.set_user(json!({"client-certificate": "cert.pem", "client-key": "key.pem"}));
    home.assert_fails(&[], &["X.509 v1", "use a token"]);

    // A plugin's certificate takes the same way.
    let read = |file| fs::read_to_string(home.dir.join(file)).unwrap();
    home.issue(json!({"clientCertificateData": read("cert.pem"), "clientKeyData": read("key.pem")}));
    home.set_plugin("cat credential");
    home.assert_fails(&[], &["X.509 v1"]);
}

#[test]
fn a_command_waits_out_a_429_but_not_for_ever() {
    let ns = Namespace::new();
    let web = ns.model("web", &["app"]);
    web.annotate("seen.bumper.dev/old", "{}");
    let (cli, lists) = (ns.cli(), Filter::new("list", "models"));

    cli.proxy.inject(lists.clone(), 1, Fault::Throttle(1));
    cli.proxy.inject(web.requests("patch"), 1, Fault::Throttle(0));
    cli.run("forget --yes").expect(0);
    assert_eq!(cli.proxy.hits(Hit::Refused(429)), 2);
    assert_eq!(web.annotation("seen.bumper.dev/old"), None);

    for (seconds, attempts) in [(0, 11), (3600, 1)] {
        cli.proxy.heal();
        cli.proxy.forget();
        cli.proxy.inject(lists.clone(), ALWAYS, Fault::Throttle(seconds));
        assert_mentions(&cli.run("status").expect(1).both(), &["429"]);
        assert_eq!(cli.proxy.requests(lists.clone()).len(), attempts);
    }
}
