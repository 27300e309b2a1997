//! `join` and `leave`, on the chart's default installation and a real member.

use serde_json::{Value, json};

use super::pod::Pod;
use crate::cluster::control_plane::Cluster;
use crate::cluster::fleet_workload::site::deployment;
use crate::support::{FLEET_MEMBERS, Lab, jobs, queue, replace, run, until};

const ACCOUNT: &str = "system:serviceaccount:fleet-metrics-member:hub";
const OWN_SECRET: &str = "secret/fleet-metrics-member-east";

impl Cluster {
    /// The chart, with its pod running and registered. `flags` are helm's.
    pub(super) async fn install(&self, lab: &Lab, flags: &str) -> Pod {
        self.helm(flags).await.unwrap();
        let pod = Pod::start(lab, self).await;
        self.helm(&format!("--reuse-values {}", pod.port_flag())).await.unwrap();
        self.route_service_to_loopback().await;
        self.until_registered().await;
        pod
    }

    /// Runs the binary with this cluster as the hub. In `line`, `@` stands for the flag that names `member`.
    pub(super) async fn command(&self, member: &Self, line: &str) -> Result<String, String> {
        let line = line.replace('@', &format!("--kubeconfig={}", member.path("kubeconfig").display()));
        let hub = format!("--hub-kubeconfig={}", self.path("kubeconfig").display());
        run(&line.split(' ').chain([&*hub]).collect::<Vec<_>>()).await
    }

    /// What `join` has made in it, and is not being deleted.
    async fn leftovers(&self) -> Vec<String> {
        let kinds = "namespaces,serviceaccounts,secrets,roles,rolebindings,clusterroles,clusterrolebindings";
        let all: Value =
            serde_json::from_str(&self.kubectl(&format!("get {kinds} -A -o json")).await).unwrap();
        let names = all["items"].as_array().unwrap().iter().map(|item| &item["metadata"]);
        let names = names
            .filter(|metadata| metadata["deletionTimestamp"].is_null())
            .map(|metadata| format!("{}/{}", metadata["namespace"], metadata["name"]));
        names.filter(|name| name.contains("fleet-metrics")).collect()
    }
}

#[track_caller]
fn assert_says(text: &str, wanted: &[&str]) {
    assert!(wanted.iter().all(|part| text.contains(part)), "wanted {wanted:?} in:\n{text}");
}

#[tokio::test]
async fn bad_options_are_refused_before_any_cluster_is_called() {
    for (line, cause) in [
        ("join east", "--context or --kubeconfig"),
        ("join a/b --context=a", "must be a label value"),
        ("join east --context=a --label=region", "KEY=VALUE"),
        ("join east --context=a --grant=admin", "scale, floor, autoscaler, scrape, vpa"),
        ("join east --context=a --prometheus=http://prometheus", "NAMESPACE/NAME:PORT"),
        ("join east --context=a --server=https://me:secret@a", "user or password"),
        ("leave east --namespace=../a", "not a namespace"),
        ("leave east", "set KUBECONFIG"),
    ] {
        assert_says(&run(&line.split(' ').collect::<Vec<_>>()).await.unwrap_err(), &[cause]);
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn a_member_joins_and_leaves_in_every_way() {
    let lab = Lab::new();
    let ((east, _adapter), hub) =
        tokio::join!(Cluster::with_adapter(&lab, queue("30")), Cluster::start(&lab.pki));
    let _tokens = east.run_token_controller();
    assert_says(&hub.command(&east, "join east @").await.unwrap_err(), &["not installed", "--hub-context"]);
    let pod = hub.install(&lab, "--set allowScale=true").await;

    planning_changes_nothing(&hub, &east).await;
    joining_twice_is_joining_once(&lab, &hub, &east).await;
    doctor_finds_missing_roles(&hub, &east).await;
    a_member_that_runs_a_share_stays(&hub, &east).await;
    trouble_is_told(&lab, &hub, &east).await;
    a_mounted_secret_takes_members_too(&hub, &east, &pod).await;
    leaving_removes_everything(&hub, &east, &pod).await;
    an_account_that_join_did_not_make_stays(&hub).await;
}

async fn planning_changes_nothing(hub: &Cluster, east: &Cluster) {
    let plan = hub.command(east, "join east @ --grant=vpa --dry-run").await.unwrap();
    assert_says(&plan, &["name: fleet-metrics-vpa", "#   name: fleet-metrics-member-east", "TOKEN"]);
    assert_eq!(east.leftovers().await, [""; 0]);
    assert!(hub.object(OWN_SECRET).await.is_null());
    east.kubectl_with(&["apply", "-f", "-"], &plan).await.unwrap();
    assert!(east.may(ACCOUNT, "create verticalpodautoscalers.autoscaling.k8s.io").await);
    east.kubectl("delete serviceaccount hub -n fleet-metrics-member").await;
}

async fn joining_twice_is_joining_once(lab: &Lab, hub: &Cluster, east: &Cluster) {
    let line = "join east @ --label=region=eu --prometheus=https:kube-public/thanos:web/prefix";
    assert_says(&hub.command(east, line).await.unwrap(), &["east is Ready and serves custom"]);
    hub.get(&jobs("member.fleetmetrics.dev/region=eu")).await.assert_whole("30");
    let secret = hub.object(OWN_SECRET).await;
    for again in [line, "join east @"] {
        hub.command(east, again).await.unwrap();
        assert_eq!(hub.object(OWN_SECRET).await, secret, "{again}");
    }
    assert_says(&hub.command(hub, "join east @").await.unwrap_err(), &["another cluster", "leave east"]);
    assert_says(&hub.command(hub, "leave east @").await.unwrap_err(), &["is not the cluster"]);

    // An address that works is kept, and a new token is the one that is judged.
    let by_name = east.url().replace("127.0.0.1", "localhost");
    for (flags, server) in [
        (format!(" --server={by_name}"), &by_name),
        (String::new(), &by_name),
        (format!(" --server={}", east.url()), &east.url()),
    ] {
        hub.command(east, &format!("join east @{flags}")).await.unwrap();
        assert_eq!(hub.get(&format!("{FLEET_MEMBERS}/east")).await.json()["status"]["server"], **server);
    }
    east.kubectl("delete secret hub-token -n fleet-metrics-member").await;
    hub.command(east, "join east @").await.unwrap();
    hub.get(&jobs("member.fleetmetrics.dev/region=eu")).await.assert_whole("30");

    let stored = r"get -n fleet-metrics secret/fleet-metrics-member-east -o go-template={{.data.kubeconfig|base64decode}}";
    let stored: Value = serde_json::from_str(&hub.kubectl(stored).await).unwrap();
    assert_eq!(stored["users"][0]["user"].as_object().unwrap().keys().collect::<Vec<_>>(), ["token"]);
    let extension = &stored["contexts"][0]["context"]["extensions"][0]["extension"];
    assert_eq!(extension["prometheus"], "https:kube-public/thanos:web/prefix");
    let may_reach =
        format!("kubectl auth can-i get -n kube-public --subresource=proxy --as={ACCOUNT} services");
    east.shell(&format!("{may_reach}/https:thanos:web")).await.unwrap();
    east.shell(&format!("{may_reach}/other:web")).await.unwrap_err();

    replace(&lab.pki.path("printed"), hub.command(east, "join printed @ --print").await.unwrap());
    let whoami = format!("kubectl --kubeconfig {} auth whoami", lab.pki.path("printed").display());
    assert_says(&east.shell(&whoami).await.unwrap(), &[ACCOUNT]);
    hub.command(east, "join printed @").await.unwrap();
    assert_says(&hub.command(east, "leave printed @").await.unwrap(), &["whose kubeconfig was printed"]);
    assert_says(&hub.command(east, "leave printed @").await.unwrap(), &["account stays", "east of the hub"]);
}

async fn doctor_finds_missing_roles(hub: &Cluster, east: &Cluster) {
    hub.until_found("member-rights", "warning", "--grant scale").await;
    east.kubectl("delete clusterrolebinding fleet-metrics-member").await;
    hub.until_found("member-rights", "failed", "get *.custom.metrics.k8s.io").await;
    hub.command(east, "join east @ --grant=scale").await.unwrap();
    hub.until_clear("member-rights").await;
}

async fn a_member_that_runs_a_share_stays(hub: &Cluster, east: &Cluster) {
    east.apply(&[deployment("web", "web", Some(2))]).await;
    hub.apply(&[json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetWorkload", "metadata": {"name": "web"}})]).await;
    let path = "/apis/fleetmetrics.dev/v1alpha1/namespaces/default/fleetworkloads/web";
    hub.until(path, |reply| reply.json()["status"]["shares"] == "east=2").await;
    assert_says(
        &hub.command(east, "leave east @").await.unwrap_err(),
        &["default/web", "drain east", "--force"],
    );
    assert_says(&hub.command(east, "leave east @ --force --dry-run").await.unwrap(), &["On the hub, remove"]);
    hub.kubectl("delete fleetworkload web").await;
}

async fn trouble_is_told(lab: &Lab, hub: &Cluster, east: &Cluster) {
    let said = hub.command(east, "join half @ --prometheus=absent/prometheus:9090").await.unwrap_err();
    assert_says(&said, &["\"absent\" not found", "The hub is unchanged", "run join again"]);

    let closed = crate::cluster::control_plane::free_address();
    let said = hub.command(east, &format!("join Far_Away @ --server=https://{closed} --wait=2s")).await;
    assert_says(&said.unwrap_err(), &["cannot use the member", "cannot connect", "It remains a member"]);
    // Its cluster does not answer, so it can only leave the hub.
    let down = lab.pki.path("down");
    replace(&down, fleet_metrics::sim::kubeconfig(&[lab.pki.context("down", &format!("https://{closed}"))]));
    let said = hub.command(east, &format!("leave Far_Away --kubeconfig={}", down.display())).await;
    assert_says(&said.unwrap_err(), &["hub: removed Secret", "its account remains", "run leave again"]);
    assert_says(&hub.command(east, "leave Far_Away @").await.unwrap(), &["account stays"]);

    hub.add_member_secret(lab, "theirs", &format!("https://{closed}")).await;
    hub.until(&format!("{FLEET_MEMBERS}/theirs"), |reply| reply.code == 200).await;
    assert_says(&hub.command(east, "join theirs @").await.unwrap_err(), &["already has a member theirs"]);
    assert_says(&hub.command(east, "leave theirs @").await.unwrap_err(), &["did not come by join"]);
    hub.kubectl("delete secret theirs -n fleet-metrics").await;

    // Another cluster, with an account that some other hub uses.
    hub.kubectl("apply -f apiservice/member/rbac.yaml").await;
    hub.patch("secret/hub-token -n fleet-metrics-member", &json!({"stringData": {"token": "other"}})).await;
    assert_says(
        &hub.command(hub, "leave east @").await.unwrap_err(),
        &["is not the cluster that joined as east"],
    );
    assert!(hub.object(OWN_SECRET).await.is_object());
}

async fn a_mounted_secret_takes_members_too(hub: &Cluster, east: &Cluster, pod: &Pod) {
    let keys = async || {
        let secret = hub.object("secret/fleet-metrics-members").await;
        secret["data"].as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect::<Vec<_>>()
    };
    let said = hub.command(east, "join first @ --secret=fleet-metrics-members --wait=1ms").await.unwrap();
    assert_says(&said, &["in about a minute"]);
    hub.command(east, "join old @ --secret=fleet-metrics-members --wait=1ms").await.unwrap();
    assert_eq!(keys().await, ["first.yaml", "old.yaml"]);
    hub.command(east, "join first @").await.unwrap();
    assert_eq!(keys().await, ["old.yaml"]);
    hub.command(east, "leave first @").await.unwrap();
    pod.refresh_volumes(hub).await;
    hub.until(&format!("{FLEET_MEMBERS}/old"), |reply| reply.code == 200).await;
    assert_says(
        &hub.command(east, "leave east @ --label=region=eu --grant=scale").await.unwrap(),
        &["used by: old of the hub"],
    );
    assert!(hub.object(OWN_SECRET).await.is_null());
    hub.get(&jobs("")).await.assert_whole("30");
}

async fn leaving_removes_everything(hub: &Cluster, east: &Cluster, pod: &Pod) {
    let before = east.leftovers().await;
    let plan = hub.command(east, "leave old @ --dry-run").await.unwrap();
    assert_says(&plan, &["# On the hub, remove the key old.yaml"]);
    let planned = east.kubectl_with(&["delete", "--dry-run=server", "-f", "-"], &plan).await.unwrap();
    assert_eq!(planned.lines().count(), before.len(), "{planned}");

    // The kubelet has not caught up, so the server would count the member as failed.
    assert_says(
        &hub.command(east, "leave old @ --wait=1ms").await.unwrap_err(),
        &["still lists", "account remains"],
    );
    assert_eq!(east.leftovers().await, before);
    pod.remove_file("etc/fleet-metrics/members/old.yaml");
    assert_says(&hub.command(east, "leave old @").await.unwrap(), &["Its account is deleted"]);
    until("nothing to be left", async || east.leftovers().await, Vec::is_empty).await;
    assert_says(&hub.command(east, "leave old @").await.unwrap(), &["no account to delete"]);
    assert_says(&hub.command(east, "leave old @ -n default").await.unwrap_err(), &["check --hub-context"]);
}

/// The hub has such an account, and joins as a member of itself.
async fn an_account_that_join_did_not_make_stays(hub: &Cluster) {
    hub.kubectl("delete secret hub-token -n fleet-metrics-member").await;
    let _tokens = hub.run_token_controller();
    hub.command(hub, "join own @ --print").await.unwrap();
    assert_says(&hub.command(hub, "leave own @").await.unwrap(), &["account stays", "made it without join"]);
    hub.kubectl("get serviceaccount hub -n fleet-metrics-member").await;
}
