//! A real control plane on loopback, with no nodes.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicU16, Ordering};

use fleet_metrics::cluster::http::Client;
use fleet_metrics::cluster::pki::{Authority, Pair};
use fleet_metrics::sim::{LocalPki, kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::support::{PATIENCE, Reply, replace, send, until};

pub struct Cluster {
    /// Before the directory, so that they are ended first.
    processes: Vec<(Child, String)>,
    directory: TempDir,
    pub address: SocketAddr,
    pub proxy_authority: Authority,
    pub proxy_client: Pair,
    pub admin: Client,
}

/// A port below the range that the system hands out, so that nothing takes it before its program does.
pub fn free_address() -> SocketAddr {
    static TRIED: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + u16::try_from(std::process::id() % 100).unwrap() * 100;
    let mut ports = std::iter::repeat_with(|| first + TRIED.fetch_add(1, Ordering::Relaxed));
    ports.find_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).unwrap().local_addr().unwrap()
}

impl Cluster {
    pub async fn start(pki: &LocalPki) -> Self {
        let (address, proxy_authority) =
            (free_address(), Authority::new("front proxy CA", LocalPki::LIFETIME).unwrap());
        let mut cluster = Self {
            processes: Vec::new(),
            directory: TempDir::new().unwrap(),
            address,
            proxy_client: proxy_authority.client("front-proxy", None, LocalPki::LIFETIME).unwrap(),
            proxy_authority,
            admin: pki.client(address, Some(&pki.admin)).unwrap(),
        };
        for (pair, stem) in [
            (pki.authority.pair(), "ca"),
            (&pki.serving, "server"),
            (cluster.proxy_authority.pair(), "proxy-ca"),
            (&cluster.proxy_client, "proxy"),
        ] {
            pair.write(&cluster.path(stem)).unwrap();
        }
        replace(&cluster.path("kubeconfig"), kubeconfig(&[pki.admin_context("admin", &cluster.url())]));
        let [etcd, peers] = [(); 2].map(|()| format!("http://{}", free_address()));
        cluster.spawn(&format!(
            "etcd --data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peers} \
             --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
        ));
        cluster.spawn(&format!(
            "kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --secure-port={} --endpoint-reconciler-type=none --service-cluster-ip-range=127.9.0.0/24 \
             --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt \
             --authorization-mode=RBAC --disable-admission-plugins=ServiceAccount \
             --service-account-issuer=https://localhost --service-account-key-file=server.crt \
             --service-account-signing-key-file=server.key --requestheader-client-ca-file=proxy-ca.crt \
             --requestheader-allowed-names=front-proxy --requestheader-username-headers=X-Remote-User \
             --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra- \
             --proxy-client-cert-file=proxy.crt --proxy-client-key-file=proxy.key",
            address.port()
        ));
        cluster.until_started().await;
        cluster
    }

    async fn until_started(&self) {
        let authentication = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
        for path in ["/readyz", authentication, "/api/v1/namespaces/default"] {
            let look = async || send(&self.admin, "GET", path, &[]).await.ok();
            until(path, look, |reply| reply.as_ref().is_some_and(|reply| reply.code == 200)).await;
        }
    }

    /// Each controller runs under its own ServiceAccount, as in a real cluster.
    pub fn run_controllers(&mut self) {
        self.run_only("horizontal-pod-autoscaler-controller,deployment-controller,replicaset-controller,namespace-controller");
    }

    pub fn run_only(&mut self, controllers: &str) {
        self.spawn(&format!(
            "kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false \
             --use-service-account-credentials --horizontal-pod-autoscaler-sync-period=1s --kube-api-qps=200 \
             --horizontal-pod-autoscaler-downscale-stabilization=1s --controllers={controllers}"
        ));
    }

    pub fn run_scheduler(&mut self) {
        self.spawn("kube-scheduler --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false");
    }

    fn spawn(&mut self, command_line: &str) {
        let (program, args) = command_line.split_once(' ').unwrap();
        let log = std::fs::File::create(self.path(&format!("{program}.log"))).unwrap();
        let mut command = Command::new(program);
        command
            .args(args.split(' '))
            .current_dir(&self.directory)
            .stdout(Stdio::null())
            .stderr(log)
            .kill_on_drop(true);
        let child =
            command.spawn().unwrap_or_else(|error| panic!("{program}: {error}; tests/run installs it"));
        self.processes.push((child, command_line.into()));
    }

    /// Runs `meanwhile` with the API server killed, and then starts it again on the same data.
    pub async fn outage(&mut self, meanwhile: impl AsyncFnOnce()) {
        let place = self.processes.iter().position(|(_, line)| line.starts_with("kube-apiserver")).unwrap();
        let (mut child, command_line) = self.processes.remove(place);
        child.kill().await.unwrap();
        meanwhile().await;
        self.spawn(&command_line);
        self.until_started().await;
    }

    /// Stops the API server and etcd, has `between` work on etcd's directory, and starts them again.
    pub async fn reboot(&mut self, between: impl FnOnce(PathBuf)) {
        let is_server =
            |(_, line): &mut (Child, String)| line.starts_with("etcd") || line.starts_with("kube-apiserver");
        let mut servers: Vec<_> = self.processes.extract_if(.., is_server).collect();
        for (child, _) in &mut servers {
            child.kill().await.unwrap();
        }
        between(self.path("etcd"));
        for (_, command_line) in &servers {
            self.spawn(command_line);
        }
        self.until_started().await;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(&self.admin, "GET", path, &[]).await.unwrap()
    }

    pub async fn until(&self, path: &str, wanted: impl Fn(&Reply) -> bool) -> Reply {
        until(path, async || self.get(path).await, wanted).await
    }

    /// Runs kubectl as the administrator, in the project's root. Gives its standard output and error together.
    pub async fn kubectl_with(&self, args: &[&str], input: &str) -> Result<String, String> {
        let mut command = Command::new("kubectl");
        command
            .arg("--kubeconfig")
            .arg(self.path("kubeconfig"))
            .arg("--cache-dir")
            .arg(self.path("cache"))
            .args(args);
        command
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await.unwrap().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    pub async fn kubectl(&self, command_line: &str) -> String {
        self.kubectl_with(&command_line.split(' ').collect::<Vec<_>>(), "").await.unwrap()
    }

    pub async fn apply(&self, objects: &[Value]) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.kubectl_with(&["apply", "-f", "-"], &list.to_string()).await.unwrap();
    }

    pub async fn patch(&self, object: &str, patch: &Value) {
        let patch = patch.to_string();
        let args: Vec<_> =
            ["patch", "--type=merge", "-p", &patch].into_iter().chain(object.split(' ')).collect();
        self.kubectl_with(&args, "").await.unwrap();
    }

    /// Another project's CRD: the real one if `UPSTREAM_CRDS` names a folder with `file` in it, and else a stand-in
    /// that keeps any field. `name` is `PLURAL.GROUP`.
    pub async fn install_crd(&self, file: &str, name: &str, version: &str, kind: &str) {
        if let Some(path) = std::env::var_os("UPSTREAM_CRDS")
            .map(|folder| PathBuf::from(folder).join(file))
            .filter(|path| path.exists())
        {
            self.kubectl(&format!("apply --server-side -f {}", path.display())).await;
        } else {
            let (plural, group) = name.split_once('.').unwrap();
            let schema =
                json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let version = json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
            let is_global = group == "cluster.karmada.io" || kind == "ManagedCluster";
            let scope = if is_global { "Cluster" } else { "Namespaced" };
            let metadata =
                json!({"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}});
            self.apply(&[json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata,
            "spec": {"group": group, "scope": scope, "names": {"plural": plural, "kind": kind}, "versions": [version]}})]).await;
        }
        self.kubectl(&format!("wait --for=condition=Established crd/{name}")).await;
    }

    /// The API server's own total of a metric, over the series that have all of `parts` in them.
    pub async fn metric(&self, parts: &[&str]) -> u64 {
        let metrics = self.get("/metrics").await.text;
        let lines = metrics
            .lines()
            .filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    /// A kubeconfig context that acts as this ServiceAccount.
    pub async fn context_as(&self, pki: &LocalPki, name: &str, namespace: &str, account: &str) -> Value {
        let mut context = pki.context(name, &self.url());
        context["user"]["token"] =
            self.kubectl(&format!("create token {account} -n {namespace}")).await.trim().into();
        context["context"]["namespace"] = namespace.into();
        context
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for program in
            ["etcd", "kube-apiserver", "kube-controller-manager"].iter().filter(|_| std::thread::panicking())
        {
            let log = std::fs::read_to_string(self.path(&format!("{program}.log"))).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("the end of {program}'s log:\n{}", lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}
