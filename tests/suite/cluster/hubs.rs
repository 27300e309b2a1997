//! Hubs as members, through real aggregators.

use fleet_metrics::sim::{Fault, kubeconfig};

use super::control_plane::Cluster;
use crate::support::{JOBS, Lab, jobs, queue, replace, until};

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn two_replicas_with_the_hub_as_their_own_member_double_nothing() {
    let lab = Lab::new();
    let (east, west, hub) = (lab.member(queue("30")), lab.member(queue("40")), Cluster::hub(&lab).await);
    let contexts =
        [lab.context("east", &east), lab.context("west", &west), lab.pki.admin_context("hub", &hub.url())];
    let members = lab.set_members(&contexts);
    let registered = hub.serve(&lab, &[&members]).await;
    hub.register(&lab, &registered).await;
    let other = hub.serve(&lab, &[&members]).await;
    for replica in [&registered, &other] {
        replica.until(JOBS, |reply| reply.warnings().is_empty()).await.assert_whole("70");
    }
    hub.get(JOBS).await.assert_whole("70");
    let loops =
        async || registered.metric("fleet_metrics_requests_total{api=\"discovery\",code=\"508\"}").await;
    until("both replicas to have been turned back", loops, |count| *count >= Some(2.0)).await;
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn a_cluster_lost_below_an_inner_hub_shows_at_the_top() {
    let lab = Lab::new();
    let [east, west, north] = ["30", "40", "5"].map(|value| lab.member(queue(value)));
    let (inner, outer) = (Cluster::hub(&lab).await, Cluster::hub(&lab).await);
    let below = inner
        .serve(&lab, &[&lab.set_members(&[lab.context("east", &east), lab.context("west", &west)])])
        .await;
    inner.register(&lab, &below).await;
    inner.kubectl("apply -f apiservice/member").await;
    let member = inner.context_as(&lab.pki, "inner", "fleet-metrics-member", "hub").await;
    replace(&outer.path("members"), kubeconfig(&[member, lab.context("north", &north)]));
    let above = outer.serve(&lab, &["--member-kubeconfig", outer.path("members").to_str().unwrap()]).await;
    outer.register(&lab, &above).await;
    outer.until(JOBS, |reply| reply.is_whole("75")).await;

    west.fail("", Fault::Hang);
    let is_named = |reply: &crate::support::Reply| {
        reply.warnings().contains("member inner reports: member west is held")
    };
    outer.until(JOBS, is_named).await.assert_warned("75", &["timed out"]);
    let short = outer.get(&jobs("fleetmetrics.dev/on-failure=skip")).await;
    short.assert_warned("35", &["member inner reports: member west is left out"]);
    outer.get(&jobs("fleetmetrics.dev/on-failure=fail")).await.assert_status(503, "member west: timed out");
}
