//! docs/tutorial.md, command by command. The test stands in for kind, Docker, the kubelets and metrics-server.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use fleet_metrics::sim::{Adapter, SimulatedMember, kubeconfig};

use super::pod::Pod;
use crate::cluster::control_plane::Cluster;
use crate::cluster::fleet_workload::site::make_ready;
use crate::support::{Lab, replace, until};

const PAGE: &str = include_str!("../../../../docs/tutorial.md");

struct Reader<'a> {
    hub: &'a Cluster,
    /// Sets the kubeconfig of all three clusters, and puts the binary on the path.
    prelude: String,
}

impl Reader<'_> {
    async fn run(&self, script: &str) -> Result<String, String> {
        // No pod of the chart runs here, and the members are where the kubeconfig says.
        let script = script.replace(" --wait", "");
        let lines = script.lines().map(|line| line.split(" --server ").next().unwrap());
        self.hub.shell(&format!("{}\n{}", self.prelude, lines.collect::<Vec<_>>().join("\n"))).await
    }

    /// Runs the blocks of one step. A command whose output is shown is repeated until it prints that.
    async fn follow(&self, step: u8) {
        let section = PAGE.split("\n## ").find(|section| section.starts_with(&format!("{step}."))).unwrap();
        for block in section.split("```").skip(1).step_by(2) {
            if let Some(script) = block.strip_prefix("sh\n") {
                self.run(script).await.unwrap();
                continue;
            }
            for entry in block.split("\n$ ").skip(1) {
                let (command, shown) = entry.split_once('\n').unwrap_or((entry, ""));
                let look = async || self.run(command).await;
                until(entry, look, |output| output.as_ref().is_ok_and(|output| prints(output, shown)))
                    .await
                    .unwrap();
            }
        }
    }
}

/// Whether each line that is `shown` is in the output. Spacing does not count, and `...` stands for anything.
fn prints(output: &str, shown: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    shown.lines().all(|wanted| {
        let pieces: Vec<_> = wanted.split("...").map(squeezed).collect();
        output.lines().map(squeezed).any(|line| {
            pieces.iter().try_fold(&*line, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
        })
    })
}

async fn member(lab: &Lab) -> (Cluster, SimulatedMember) {
    let metrics_server =
        Adapter { custom_versions: Vec::new(), resource_versions: vec!["v1beta1"], ..Adapter::default() };
    let (mut cluster, adapter) = Cluster::with_adapter(lab, metrics_server).await;
    cluster.run_only("deployment-controller,replicaset-controller,horizontal-pod-autoscaler-controller");
    cluster.kubectl("create deployment metrics-server -n kube-system --image=none").await;
    (cluster, adapter)
}

/// Pods get ready and use all that they request. While metrics-server has no replicas, nothing is behind its APIService.
async fn play_nodes(cluster: &Cluster, adapter: &SimulatedMember) -> Infallible {
    let (mut ticks, mut was_up) = (tokio::time::interval(Duration::from_millis(200)), true);
    loop {
        ticks.tick().await;
        for pod in
            cluster.get("/api/v1/namespaces/default/pods?fieldSelector=status.phase=Pending").await.items()
        {
            let name = pod["metadata"]["name"].as_str().unwrap();
            let request = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap();
            adapter.edit(|adapter| _ = adapter.cpu.insert(format!("pods/{name}"), request.into()));
            make_ready(&cluster.admin, name).await;
        }
        let metrics_server =
            cluster.get("/apis/apps/v1/namespaces/kube-system/deployments/metrics-server").await;
        let is_up = metrics_server.json()["spec"]["replicas"] != 0;
        match (std::mem::replace(&mut was_up, is_up), is_up) {
            (true, false) => _ = cluster.kubectl("delete service adapter").await,
            (false, true) => {
                _ = cluster.kubectl("create service externalname adapter --external-name=localhost").await;
            }
            _ => {}
        }
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn its_commands_print_what_it_shows() {
    let lab = Lab::new();
    let (mut hub, (east, east_metrics), (west, west_metrics)) =
        tokio::join!(Cluster::start(&lab.pki), member(&lab), member(&lab));
    let _tokens = [&east, &west].map(Cluster::run_token_controller);
    hub.run_only("horizontal-pod-autoscaler-controller");
    let contexts = [("east", &east), ("west", &west), ("hub", &hub)];
    replace(
        &hub.path("all"),
        kubeconfig(&contexts.map(|(name, cluster)| lab.pki.admin_context(name, &cluster.url()))),
    );
    let binaries = Path::new(env!("CARGO_BIN_EXE_fleet-metrics")).parent().unwrap();
    let prelude = format!(
        "set -e; export KUBECONFIG='{}' PATH='{}':$PATH",
        hub.path("all").display(),
        binaries.display()
    );
    let reader = Reader { hub: &hub, prelude };

    reader.follow(2).await;
    let pod = Pod::start(&lab, &hub).await;
    hub.route_to(&pod).await;
    tokio::select! {
        never = play_nodes(&east, &east_metrics) => match never {},
        never = play_nodes(&west, &west_metrics) => match never {},
        () = async { for step in 3..=8 { reader.follow(step).await } } => {}
    }
}
