//! The manifests and recipes in the manual.

use fleet_metrics::sim::kubeconfig;

use super::ROOT;
use crate::cluster::control_plane::Cluster;
use crate::support::{Lab, Subject, jobs, queue, replace};

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn the_api_server_accepts_every_example() {
    let lab = Lab::new();
    let hub = Cluster::hub(&lab).await;
    hub.define_foreign_kinds().await;
    let pages = std::fs::read_dir(format!("{ROOT}/docs"))
        .unwrap()
        .flat_map(|page| std::fs::read_to_string(page.unwrap().path()));
    let pages: String = pages.collect();
    let blocks = pages.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let manifests: Vec<_> = blocks.filter(|block| block.starts_with("apiVersion")).collect();
    hub.kubectl_with(&["apply", "--dry-run=server", "-f", "-"], &manifests.join("---\n")).await.unwrap();
    let examples: Vec<_> = std::fs::read_dir(format!("{ROOT}/docs/examples")).unwrap().collect();
    assert!(!examples.is_empty());
    for example in examples {
        let path = example.unwrap().path();
        let apply = ["apply", "--dry-run=server", "--validate=strict", "-f", path.to_str().unwrap()];
        hub.kubectl_with(&apply, "").await.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
}

#[tokio::test]
async fn installations_that_have_all_joined_each_other_agree_on_the_mean() {
    let lab = Lab::new();
    let (names, mut clusters) = (["east", "north", "west"], Vec::new());
    for (name, depth) in names.into_iter().zip(["30", "10", "80"]) {
        let (adapter, file) = (lab.member(queue(depth)), lab.pki.path(name));
        replace(&file, kubeconfig(&[lab.context("local", &adapter)]));
        let server = Subject::start(&lab.pki, &["--member-kubeconfig", file.to_str().unwrap()]).await;
        clusters.push((name, adapter, server));
    }
    for (name, adapter, _) in &clusters {
        let others = clusters.iter().filter(|(other, ..)| other != name);
        let others = others.map(|(other, _, server)| lab.pki.admin_context(other, &server.url()));
        let contexts: Vec<_> = others.chain([lab.context("local", adapter)]).collect();
        replace(&lab.pki.path(name), kubeconfig(&contexts));
    }
    let mean = jobs("fleetmetrics.dev/merge=avg");
    for (.., server) in &clusters {
        server.until_whole(&mean, "40").await;
    }
    // A call that was turned back as a loop must not have put its member out of later queries.
    for (.., server) in clusters.iter().cycle().take(9) {
        server.get(&mean).await.assert_whole("40");
    }
}
