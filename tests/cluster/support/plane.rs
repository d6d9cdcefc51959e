//! A real control plane on loopback: etcd and kube-apiserver, with RBAC on.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::api::{Api, kubeconfig, write_json};
use super::pool::{self, Loan};
use super::{
    GADGET, KD_CLUSTER, Kind, MODEL, Namespace, Process, Proxy, Signal, With, scratch_dir, unique, wait_for, wait_until,
};

/// The name of the main etcd's data folder and socket.
const ETCD: &str = "etcd";

/// A handle on a control plane, which stops or goes back to the pool when the last handle is dropped.
#[derive(Clone)]
pub struct Plane {
    /// The administrator. Only tests use it, never bumper.
    pub admin: Api,
    dir: PathBuf,
    port: u16,
    /// The API server's flags beyond the usual ones.
    flags: &'static [&'static str],
    processes: Arc<Mutex<Processes>>,
    _loan: Option<Arc<Loan>>,
}

struct Processes {
    controller_manager: Option<Process>,
    api_server: Option<Process>,
    etcd: Process,
    secrets_etcd: Option<Process>,
}

impl Plane {
    /// The plane that most tests share, as each costs seconds to start. It has the test CRDs.
    /// Leave everything outside your own namespace as it is.
    pub(super) fn shared() -> &'static Self {
        static SHARED: LazyLock<Plane> = LazyLock::new(|| {
            let plane = Plane::start();
            for kind in [MODEL, GADGET, KD_CLUSTER] {
                plane.install(kind);
            }
            plane
        });
        // Checked out here, so that each test says what is missing, and not only the first.
        binary("etcd");
        binary("kube-apiserver");
        &SHARED
    }

    /// A private plane without any CRD, for a test that needs a whole cluster to itself. Other tests have it before
    /// and afterwards, so leave the built-in objects as they are.
    pub fn borrow() -> Self {
        Self::borrow_keeping(None)
    }

    /// Like [`Self::borrow`], but the plane may still have the CRDs of this API group.
    pub(super) fn borrow_keeping(group: Option<&str>) -> Self {
        let plane = pool::take(group);
        Self { _loan: Some(Arc::new(Loan(plane.clone()))), ..plane }
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.dir.join("admin.kubeconfig")
    }

    /// A new plane, which no other test gets. It costs seconds, so prefer [`Self::borrow`].
    pub fn start() -> Self {
        Self::start_in(scratch_dir(), &[])
    }

    /// A new plane that serves MutatingAdmissionPolicy, as pins need.
    pub fn start_with_policies() -> Self {
        const FLAGS: &[&str] = &[
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ];
        Self::start_in(scratch_dir(), FLAGS)
    }

    /// A private plane that keeps its Secrets in a second etcd.
    pub fn start_with_secrets_apart() -> Self {
        let dir = scratch_dir();
        let secrets_etcd = etcd(&dir, "secrets");
        let plane = Self::start_in(dir, &["--etcd-servers-overrides=/secrets#unix://secrets:0"]);
        plane.processes.lock().secrets_etcd = Some(secrets_etcd);
        plane
    }

    fn start_in(dir: PathBuf, flags: &'static [&'static str]) -> Self {
        let port = free_port();
        let token = format!("{:032x}", fastrand::u128(..));
        std::fs::write(dir.join("tokens.csv"), format!("{token},admin,admin,system:masters\n")).expect("a token file");
        let config = kubeconfig(cluster(&dir, port), json!({"token": token}), "default");
        write_json(&dir.join("admin.kubeconfig"), &config);

        let etcd = etcd(&dir, ETCD);
        let api_server = api_server(&dir, port, flags);
        let admin = wait_for("the API server to be ready", || {
            etcd.assert_running();
            api_server.assert_running();
            Api::connect(config.clone()).filter(is_ready)
        });
        let processes = Processes { controller_manager: None, api_server: Some(api_server), etcd, secrets_etcd: None };
        Self { admin, dir, port, flags, processes: Arc::new(Mutex::new(processes)), _loan: None }
    }

    pub fn namespace(&self) -> Namespace {
        Namespace::on(self)
    }

    /// A new namespace with a fixed name, which takes a private plane.
    pub fn namespace_named(&self, name: &str) -> Namespace {
        self.admin.post("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        Namespace { plane: self.clone(), name: name.to_owned() }
    }

    /// Creates the CRD of `kind`, and waits until it is served.
    pub fn install(&self, kind: Kind) {
        self.admin.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &kind.crd());
        self.wait_until_served(kind);
    }

    pub fn wait_until_served(&self, kind: Kind) {
        wait_until("the CRD to be served", || {
            let discovered = self.admin.try_get(&kind.api_path());
            discovered.is_some_and(|list| list.to_string().contains(kind.plural)) && self.serves(kind)
        });
    }

    pub(super) fn serves(&self, kind: Kind) -> bool {
        self.admin.try_get(&kind.path("default")).is_some()
    }

    /// Kills the API server. etcd keeps the objects.
    pub fn stop_api_server(&self) {
        self.processes.lock().api_server = None;
    }

    /// Brings the API server back, on the same port and with the same keys.
    pub fn start_api_server(&self) {
        let process = api_server(&self.dir, self.port, self.flags);
        wait_until("the API server to be ready again", || {
            process.assert_running();
            is_ready(&self.admin)
        });
        self.processes.lock().api_server = Some(process);
    }

    /// Stops etcd in good order. Killed, a lone member before 3.4.21 can lose a write that it has acknowledged.
    /// Doing without fsync loses nothing here, as the kernel stays up.
    pub fn stop_etcd(&self) {
        let processes = self.processes.lock();
        processes.etcd.signal(Signal::TERM);
        processes.etcd.exit_code();
    }

    /// Brings etcd back with its data, and waits until the API server has found it.
    pub fn start_etcd(&self) {
        let process = etcd(&self.dir, ETCD);
        wait_until("the API server to reach etcd again", || {
            process.assert_running();
            is_ready(&self.admin) && self.admin.try_get("/api/v1/namespaces/default").is_some()
        });
        self.processes.lock().etcd = process;
    }

    /// Saves etcd's data for [`Self::restore_etcd`]. A copy of the folder takes the versions back just as
    /// `etcdctl snapshot restore` does, and not every test bed has etcdctl.
    pub fn back_up_etcd(&self) {
        self.stop_etcd();
        let copy = Process::spawn(Path::new("/bin/cp"), &["-Rp", ETCD, "backup"], &[], &self.dir);
        assert_eq!(copy.exit_code(), Some(0), "{}", copy.stderr());
        self.start_etcd();
    }

    /// Takes the cluster back to the backup. As Kubernetes asks, the API server is down meanwhile.
    pub fn restore_etcd(&self) {
        self.stop_api_server();
        self.stop_etcd();
        std::fs::remove_dir_all(self.dir.join(ETCD)).expect("etcd's data");
        std::fs::rename(self.dir.join("backup"), self.dir.join(ETCD)).expect("a backup");
        self.processes.lock().etcd = etcd(&self.dir, ETCD);
        self.start_api_server();
    }

    /// One more API server on the same etcd, and the administrator's client for it.
    pub(super) fn another_api_server(&self, flags: &[&str]) -> (Process, Api) {
        let port = free_port();
        let config = std::fs::read(self.admin_kubeconfig()).expect("a kubeconfig");
        let mut config: Value = serde_json::from_slice(&config).expect("JSON");
        config["clusters"][0]["cluster"] = cluster(&self.dir, port);
        let process = api_server(&self.dir, port, flags);
        let admin = wait_for("another API server to be ready", || {
            process.assert_running();
            Api::connect(config.clone()).filter(is_ready)
        });
        (process, admin)
    }

    /// Runs the real kube-controller-manager with the named controllers, such as `garbagecollector,deployment`.
    pub fn start_controller_manager(&self, controllers: &str) {
        let controllers = format!("--controllers={controllers}");
        let args = [
            "--kubeconfig=admin.kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            // At the default of 20 requests a second, a rollout of hundreds of Deployments would take minutes.
            "--kube-api-qps=2000",
            "--kube-api-burst=2000",
            &controllers,
        ];
        let process = spawn_tuned(&binary("kube-controller-manager"), &args, &self.dir);
        self.processes.lock().controller_manager = Some(process);
    }

    pub fn stop_controller_manager(&self) {
        self.processes.lock().controller_manager = None;
    }

    /// The `cluster` of a kubeconfig that leads to `proxy`. Unless it names a certificate authority, even for plain
    /// HTTP, kube parses all of the system's, which is slow in an unoptimised build.
    pub(super) fn cluster_behind(&self, proxy: &Proxy) -> Value {
        cluster(&self.dir, self.port).with(json!({"server": format!("http://{}", proxy.address)}))
    }

    /// A kubeconfig that leads straight to the API server.
    pub fn kubeconfig(&self, token: &str, namespace: &str) -> Value {
        kubeconfig(cluster(&self.dir, self.port), json!({"token": token}), namespace)
    }
}

fn cluster(dir: &Path, port: u16) -> Value {
    json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": dir.join("apiserver.crt")})
}

fn is_ready(api: &Api) -> bool {
    api.try_get("/readyz").is_some()
}

/// etcd has no authentication here, so it listens on sockets in the plane's folder and not on a port.
/// It wants their names to look like `host:port`.
fn etcd(dir: &Path, name: &str) -> Process {
    let etcd = binary("etcd");
    let places = [
        format!("--data-dir={name}"),
        format!("--listen-client-urls=unix://{name}:0"),
        format!("--advertise-client-urls=unix://{name}:0"),
        format!("--listen-peer-urls=unix://{name}-peer:0"),
        format!("--initial-advertise-peer-urls=unix://{name}-peer:0"),
        format!("--initial-cluster=default=unix://{name}-peer:0"),
    ];
    let mut args: Vec<_> = places.iter().map(String::as_str).collect();
    // A lone member only waits for itself.
    args.extend(["--heartbeat-interval=20", "--election-timeout=100"]);
    // Some versions take this flag without listing it in their help.
    if Process::spawn(&etcd, &["--unsafe-no-fsync", "--version"], &[], dir).exit_code() == Some(0) {
        args.push("--unsafe-no-fsync");
    }
    spawn_tuned(&etcd, &args, dir)
}

fn api_server(dir: &Path, port: u16, flags: &[&str]) -> Process {
    let args = [
        &format!("--etcd-servers=unix://{ETCD}:0"),
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        &format!("--secure-port={port}"),
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--authorization-mode=RBAC",
        "--token-auth-file=tokens.csv",
        // The key that the server makes for TLS also signs tokens, which spares the tests a key generator.
        "--cert-dir=.",
        "--service-account-key-file=apiserver.key",
        "--service-account-signing-key-file=apiserver.key",
        "--service-account-issuer=https://bumper.test",
    ];
    spawn_tuned(&binary("kube-apiserver"), &[&args, flags].concat(), dir)
}

/// Passes on the settings of Go's runtime, which `make test` sets and the benchmark does not.
pub(super) fn spawn_tuned(program: &Path, args: &[&str], dir: &Path) -> Process {
    let tuning = ["GOGC", "GOMEMLIMIT", "GOMAXPROCS"].map(|name| (name, std::env::var(name).unwrap_or_default()));
    let env = tuning.each_ref().map(|(name, value)| (*name, value.as_str()));
    Process::spawn(program, args, &env, dir)
}

/// A port below the ephemeral range, where no connection takes it while the API server starts or restarts.
fn free_port() -> u16 {
    wait_for("a free port", || {
        let port = 20_000 + (std::process::id() as usize * 997 + unique()) % 12_000;
        let port = u16::try_from(port).ok()?;
        TcpListener::bind(("127.0.0.1", port)).ok().map(|_| port)
    })
}

pub(super) fn binary(name: &str) -> PathBuf {
    let assets = std::env::var_os("KUBEBUILDER_ASSETS").filter(|dir| !dir.is_empty());
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(assets.unwrap_or(".testbed/bin".into())).join(name);
    assert!(
        file.is_file(),
        "{} is missing. Run `make test`, which fetches the control plane, or set KUBEBUILDER_ASSETS to its folder.",
        file.display()
    );
    file
}
