//! A real hub that lists the members as Karmada's Clusters, and servers on it. Ours and the peer get the same flags.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use bytes::Bytes;
use fleet_metrics::cluster::http::Client;
use fleet_metrics::runtime::threads;
use fleet_metrics::sim::{LocalPki, TOKEN, kubeconfig};
use http::Request;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::control_plane::{Cluster, free_address};
use crate::process::Process;
use crate::scenario::Scenario;
use crate::support::{replace, until};

pub const OURS: &str = env!("CARGO_BIN_EXE_fleet-metrics");
const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";
const LONGEST_START: Duration = Duration::from_mins(7);

pub struct Hub<'a> {
    pub cluster: Cluster,
    pki: &'a LocalPki,
}

pub struct Server {
    _child: Child,
    pub process: Process,
    pub url: String,
    address: SocketAddr,
    /// As the hub's front proxy.
    client: Client,
    started: Instant,
}

impl<'a> Hub<'a> {
    pub async fn start(pki: &'a LocalPki) -> Self {
        let cluster = Cluster::start(pki).await;
        let crd = "clusters.cluster.karmada.io";
        cluster.install_crd("cluster.yaml", crd, "v1alpha1", "Cluster").await;
        // Without the subresource, one request makes a Cluster that is ready.
        cluster
            .kubectl(&format!(
                r#"patch crd {crd} --type=json -p [{{"op":"remove","path":"/spec/versions/0/subresources"}}]"#
            ))
            .await;
        cluster.kubectl("apply -f apiservice/manifests/reader-rbac.yaml").await;
        cluster.kubectl("create clusterrolebinding load --clusterrole=fleet-metrics-reader --user=hpa --group=system:serviceaccounts").await;
        let data = json!({"token": TOKEN, "caBundle": pki.authority.pair().certificate});
        cluster.apply(&[json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "member"}, "stringData": data})]).await;
        Self { cluster, pki }
    }

    pub async fn list(&self, urls: &[String]) {
        let admin = self.pki.client(self.cluster.address, Some(&self.pki.admin)).unwrap();
        let create = async |name: String, url: &str| {
            let ready = json!({"type": "Ready", "status": "True", "reason": "ClusterReady", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
            let cluster = json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": name},
                "spec": {"syncMode": "Push", "apiEndpoint": url, "secretRef": {"namespace": "default", "name": "member"}},
                "status": {"conditions": [ready]}});
            let request = Request::post(CLUSTERS)
                .header("content-type", "application/json")
                .body(cluster.to_string().into());
            let reply = admin.send(&request.unwrap()).await.unwrap().collect().await.unwrap().to_bytes();
            serde_json::from_slice::<Value>(&reply).unwrap()["status"]["conditions"].is_array()
        };
        for (index, url) in urls.iter().enumerate() {
            assert!(create(format!("m{index}"), url).await, "cannot create a Cluster");
        }
    }

    pub fn ours(&self) -> Server {
        self.serve(Command::new(OURS), &["serve", "--member-source=karmada"])
    }

    pub fn scaling(&self) -> Server {
        self.serve(Command::new(OURS), &["serve", "--member-source=karmada", "--allow-scale"])
    }

    pub fn forecasting(&self) -> Server {
        self.serve(
            Command::new(OURS),
            &["serve", "--member-source=karmada", "--prometheus-service=monitoring/prometheus:9090"],
        )
    }

    /// It waits long for members, as they share its cores. It has as many workers as on a large node.
    pub fn subject(&self) -> Server {
        let mut command = Command::new(OURS);
        command.env(threads::WORKERS_VARIABLE, threads::MOST_WORKERS.to_string());
        self.serve(command, &["serve", "--member-source=karmada", "--allow-scale", "--member-timeout=10s"])
    }

    /// Asks on a connection of its own, and reads no more than the head of the reply.
    pub async fn leave_unread(&self, server: &Server, path: String) -> impl Sized + use<> {
        let client = self.pki.client(server.address, Some(&self.pki.admin)).unwrap();
        (client.send(&Request::get(path).body(Bytes::new()).unwrap()).await.unwrap(), client)
    }

    /// With its rate limits lifted.
    pub fn peer(&self, program: &Path) -> Server {
        let limits = ["cluster-api-qps", "cluster-api-burst", "kube-api-qps", "kube-api-burst"]
            .map(|flag| format!("--{flag}=1000000"));
        self.serve(Command::new(program), &limits.each_ref().map(String::as_str))
    }

    /// An installation of its own, over these members. Those that are hubs are asked as their administrator.
    pub fn tier(&self, name: &str, urls: &[String], are_hubs: bool) -> Server {
        let context = if are_hubs { LocalPki::admin_context } else { LocalPki::context };
        let members: Vec<_> =
            urls.iter().enumerate().map(|(n, url)| context(self.pki, &format!("m{n}"), url)).collect();
        let mut own = self.pki.admin_context("hub", &self.cluster.url());
        own["context"]["namespace"] = name.into();
        let [members, own] = [("members", members), ("hub", vec![own])].map(|(kind, contexts)| {
            let path = self.cluster.path(&format!("{name}-{kind}"));
            replace(&path, kubeconfig(&contexts));
            path.display().to_string()
        });
        self.serve(
            Command::new(OURS),
            &["serve", "--controllers=none", "--member-kubeconfig", &members, "--kubeconfig", &own],
        )
    }

    fn serve(&self, mut command: Command, first: &[&str]) -> Server {
        let (address, hub) = (free_address(), self.cluster.path("kubeconfig"));
        command.args(first);
        let kubeconfigs = ["--kubeconfig", "--authentication-kubeconfig", "--authorization-kubeconfig"];
        let files =
            kubeconfigs.into_iter().filter(|flag| !first.contains(flag)).map(|flag| (flag, hub.clone()));
        for (flag, path) in files.chain([
            ("--tls-cert-file", self.pki.path("server.crt")),
            ("--tls-private-key-file", self.pki.path("server.key")),
        ]) {
            command.arg(flag).arg(path);
        }
        command.args(["--bind-address=127.0.0.1", &format!("--secure-port={}", address.port())]);
        command.arg(format!("--metrics-bind-address={}", free_address()));
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        Server {
            process: Process(child.id().unwrap()),
            _child: child,
            address,
            url: format!("https://{address}"),
            client: self.pki.client(address, Some(&self.cluster.proxy_client)).unwrap(),
            started: Instant::now(),
        }
    }
}

impl Server {
    /// Asks as a user whose rights the hub must confirm. A failure gives an empty body, which is wrong.
    pub fn asker(
        &self,
    ) -> impl Fn(String) -> futures::future::BoxFuture<'static, Option<Bytes>> + Clone + use<> {
        let client = self.client.clone();
        move |path| {
            let request = Request::get(path)
                .header("x-remote-user", "hpa")
                .header("x-remote-group", "system:authenticated");
            let request = request
                .header("accept", "application/vnd.kubernetes.protobuf, */*")
                .body(Bytes::new())
                .unwrap();
            let client = client.clone();
            Box::pin(async move {
                let exchange =
                    async { Some(client.send(&request).await.ok()?.collect().await.ok()?.to_bytes()) };
                Some(
                    tokio::time::timeout(Duration::from_mins(1), exchange)
                        .await
                        .ok()
                        .flatten()
                        .unwrap_or_default(),
                )
            })
        }
    }

    pub async fn metrics(&self) -> String {
        let request = Request::get("/metrics")
            .header("x-remote-user", "admin")
            .header("x-remote-group", "system:masters");
        let reply = self.client.send(&request.body(Bytes::new()).unwrap()).await.unwrap();
        String::from_utf8_lossy(&reply.collect().await.unwrap().to_bytes()).into()
    }

    pub async fn until_ready(&self) {
        until(
            "/readyz",
            async || self.asker()("/readyz".into()).await,
            |body| body.as_deref() == Some(b"ok"),
        )
        .await;
    }

    /// How long after its start it first gave a right answer.
    pub async fn until_right(&self, scenario: Scenario) -> Duration {
        while !self.asker()(scenario.path(0, 0)).await.is_some_and(|body| scenario.is_right(&body)) {
            assert!(self.started.elapsed() < LONGEST_START, "no right answer");
            tokio::time::sleep(Duration::from_millis(50).max(self.started.elapsed() / 20)).await;
        }
        self.started.elapsed()
    }
}
