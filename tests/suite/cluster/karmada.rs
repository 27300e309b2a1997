//! Karmada's Clusters, and standing in for its adapter. A CRD takes the place of its aggregated API.

use fleet_metrics::sim::{Fault, SimulatedMember};
use serde_json::{Value, json};

use super::control_plane::Cluster;
use super::sources::secret;
use crate::support::relay::{Greeting, Relay};
use crate::support::{FLEET_MEMBERS, JOBS, Lab, Subject, jobs, until};

const CRD: &str = "clusters.cluster.karmada.io";
const KUBECONFIGS: &str =
    "--kubeconfig=KUBECONFIG --authentication-kubeconfig=KUBECONFIG --authorization-kubeconfig=KUBECONFIG";
const COMMON: &str = "--metrics-bind-address=$(POD_IP):0 --tls-cert-file=PKI/server.crt --tls-private-key-file=PKI/server.key \
    --audit-log-path=- --audit-log-maxage=0 --audit-log-maxbackup=0 --tls-min-version=VersionTLS13 --bind-address=$(POD_IP)";
/// What each installer adds: the plain manifests, the chart, the operator and karmadactl; then a tuned installation.
const INSTALLERS: [&str; 4] = [
    "--client-ca-file=PKI/ca.crt --logging-format=json",
    "--v=2",
    "--client-ca-file=PKI/ca.crt",
    "--cluster-api-qps=40.5 --cluster-api-burst=60 --kube-api-qps 40 --kube-api-burst 60",
];

impl Cluster {
    async fn with_karmada_api(self) -> Self {
        self.install_crd("cluster.yaml", CRD, "v1alpha1", "Cluster").await;
        self
    }

    async fn register_cluster(&self, lab: &Lab, name: &str, member: &SimulatedMember, more: &Value) {
        let mut spec =
            json!({"apiEndpoint": member.url(), "secretRef": {"namespace": "karmada-cluster", "name": name}});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let authority =
            more["insecureSkipTLSVerification"].is_null().then(|| &lab.pki.authority.pair().certificate);
        let data = json!({"token": name, "caBundle": authority.map_or("not even PEM", String::as_str)});
        self.apply(&[secret("karmada-cluster", name, &json!({}), &data), cluster(name, &spec)]).await;
        self.mark_ready(name, "True").await;
    }

    async fn mark_ready(&self, name: &str, status: &str) {
        let conditions = json!([{"type": "Ready", "status": status, "reason": "ClusterNotReachable"}]);
        self.patch(
            &format!("{CRD}/{name} --subresource=status"),
            &json!({"status": {"conditions": conditions}}),
        )
        .await;
    }

    async fn secret_watches(&self, scope: &str) -> u64 {
        self.metric(&[
            "apiserver_longrunning_requests{",
            "resource=\"secrets\"",
            &format!("scope=\"{scope}\""),
        ])
        .await
    }
}

fn cluster(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "spec": spec,
           "metadata": {"name": name, "labels": {"name": name}, "finalizers": ["karmada.io/cluster-controller"]}})
}

fn spread_clusters() -> Vec<Value> {
    (0..20)
        .map(|n| {
            cluster(&format!("s{n}"), &json!({"secretRef": {"namespace": format!("a{n}"), "name": "s"}}))
        })
        .collect()
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn clusters_are_followed_under_their_own_role() {
    let lab = Lab::new();
    let hub = Cluster::hub(&lab).await;
    hub.kubectl("create namespace karmada-cluster").await;
    hub.kubectl("apply -f apiservice/optional/source-karmada.yaml").await;
    let server = hub.serve(&lab, &["--member-source=karmada"]).await;
    server.until_member_reason("source.karmada", "does not serve clusters.cluster.karmada.io; waiting").await;
    let hub = hub.with_karmada_api().await;

    let (east, west) = (lab.guarded_member("30", "east"), lab.guarded_member("40", "west"));
    let proxy = Relay::start(west.address, Greeting::Connect).await;
    let through = json!({"proxyURL": format!("http://{}", proxy.address), "proxyHeader": {"X-Route": "a,b"}});
    hub.register_cluster(&lab, "east", &east, &json!({"insecureSkipTLSVerification": true})).await;
    hub.register_cluster(&lab, "west", &west, &through).await;
    server.until_whole(JOBS, "70").await;
    server.get(&jobs("member.fleetmetrics.dev/name=west")).await.assert_whole("40");
    assert!(proxy.heard.lock().contains("x-route: a\r\nx-route: b\r\n"));
    assert!(west.seen("").iter().all(|seen| !seen.headers.contains_key("x-route")));

    west.fail("queue_depth", Fault::unavailable());
    east.edit(|adapter| adapter.token = Some("rotated".into()));
    hub.patch("secret/east -n karmada-cluster", &json!({"stringData": {"token": "rotated"}})).await;
    let held = server.until(JOBS, |reply| !reply.warnings().contains("east")).await;
    held.assert_warned("70", &["member west is held"]);

    // Karmada has not noticed yet, but FederatedHPA already cannot list the pods there.
    for fault in [Fault::unavailable(), Fault::Hang] {
        west.fail("", fault);
        server
            .until(JOBS, |reply| reply.values() == "30")
            .await
            .assert_warned("30", &["member west is left out"]);
        west.fail("custom.metrics", Fault::unavailable());
        server
            .until(JOBS, |reply| reply.values() == "70")
            .await
            .assert_warned("70", &["member west is held"]);
    }

    hub.mark_ready("west", "False").await;
    server.until_member_reason("west", "Karmada marks it not ready (ClusterNotReachable)").await;
    let asked = west.seen("queue_depth").len();
    server.get(JOBS).await.assert_warned("30", &["member west is left out"]);
    assert_eq!(west.seen("queue_depth").len(), asked);
    west.heal();
    hub.mark_ready("west", "True").await;
    server.until_whole(JOBS, "70").await;

    let many = (0..40).map(|n| {
        cluster(
            &format!("c{n}"),
            &json!({"apiEndpoint": 5, "secretRef": {"namespace": "karmada-cluster", "name": "none"}}),
        )
    });
    hub.apply(&many.collect::<Vec<_>>()).await;
    hub.mark_ready("c0", "True").await;
    server.until_member_reason("c0", "no spec.apiEndpoint").await;
    hub.patch(&format!("{CRD}/c0"), &json!({"spec": {"apiEndpoint": east.url()}})).await;
    server.until_member_reason("c0", "karmada-cluster/none does not exist").await;
    assert_eq!(hub.secret_watches("namespace").await, 1);

    // Clusters that name namespaces in which we have no rights cost the others no rotation.
    hub.apply(&spread_clusters()).await;
    server.until_logged("cannot read Secrets on the hub: answered 403").await;
    east.edit(|adapter| adapter.token = Some("again".into()));
    hub.patch("secret/east -n karmada-cluster", &json!({"stringData": {"token": "again"}})).await;
    server.until_whole(&jobs("fleetmetrics.dev/member=east"), "30").await;

    hub.kubectl(&format!("delete {CRD} -l name!=east --wait=false")).await;
    server.until_whole(JOBS, "30").await;
}

/// Runs the manual's own commands. Karmada's adapter exits on a flag that it does not know, so all of ours must go.
async fn swap_and_go_back(hub: &Cluster, start: impl AsyncFn(&str) -> Subject) {
    hub.kubectl("create namespace karmada-system").await;
    let create = "create deployment karmada-metrics-adapter -n karmada-system --image=old -- /bin/karmada-metrics-adapter";
    hub.kubectl(&format!("{create} --v=2")).await;
    let path = "/apis/apps/v1/namespaces/karmada-system/deployments/karmada-metrics-adapter";
    let template = async || hub.get(path).await.json()["spec"]["template"].take();
    let follow = async |heading: &str| {
        let section = include_str!("../../../docs/from-karmada.md").split_once(heading).unwrap().1;
        let block = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
        // There is no registry here, and no pod ever runs.
        let lines =
            block.lines().filter(|line| !line.starts_with("docker") && !line.contains("rollout status"));
        let script =
            format!("set -e; cd {}\n{}", hub.path("").display(), lines.collect::<Vec<_>>().join("\n"));
        hub.shell(&script).await.unwrap();
    };
    let original = template().await;
    follow("## The swap").await;
    follow("## Same-named pods").await;
    let container = template().await["spec"]["containers"][0].take();
    assert_ne!(container["image"], "old");
    let flags: Vec<String> = serde_json::from_value(container["command"].clone()).unwrap();
    assert_eq!(flags[2..], ["--merge=pods/*=avg"]);
    start(&flags[1..].join(" ")).await.get(JOBS).await.assert_whole("30");
    follow("## Going back").await;
    assert_eq!(template().await, original);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn under_the_adapters_name_each_installers_command_line_works() {
    let lab = Lab::new();
    let (hub, east) =
        (Cluster::start(&lab.pki).await.with_karmada_api().await, lab.guarded_member("30", "east"));
    hub.kubectl("create namespace karmada-cluster").await;
    hub.register_cluster(&lab, "east", &east, &json!({})).await;
    let start = async |extra: &str| {
        // Only the ports differ from the installers', which are 443 and 8080.
        let line = format!("/bin/karmada-metrics-adapter {KUBECONFIGS} {COMMON} {extra} --secure-port=0")
            .replace("KUBECONFIG", hub.path("kubeconfig").to_str().unwrap())
            .replace("PKI/", lab.pki.path("").to_str().unwrap())
            .replace("$(POD_IP)", "127.0.0.1");
        Subject::start_as(&lab.pki, &line.split(' ').map(str::to_owned).collect::<Vec<_>>())
            .await
            .ready()
            .await
    };
    for extra in INSTALLERS {
        start(extra).await.get(JOBS).await.assert_whole("30");
    }

    swap_and_go_back(&hub, start).await;

    // Secrets that are spread over many namespaces take a bounded number of watches too.
    let (server, before) = (start(INSTALLERS[0]).await, hub.secret_watches("cluster").await);
    hub.apply(&spread_clusters()).await;
    server.until(FLEET_MEMBERS, |reply| reply.items().len() == 21).await;
    let watches = async || (hub.secret_watches("namespace").await, hub.secret_watches("cluster").await);
    until("the watches", watches, |watches| *watches == (16, before + 1)).await;
    assert_eq!(server.get(JOBS).await.values(), "30");
}
