//! Many FleetWorkloads over many members: what they cost at rest, and how soon a new total arrives.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use fleet_metrics::sim::LocalPki;
use futures::StreamExt;
use serde_json::{Value, json};

use crate::hub::{Hub, Server};
use crate::placed::{Members, Shape};
use crate::support::V2;

const MEMBERS: usize = 100;
const NAMESPACES: usize = 20;
const WORKLOADS_EACH: usize = 50;
const WORKLOADS: usize = NAMESPACES * WORKLOADS_EACH;
pub const SHAPE: Shape =
    Shape { members: MEMBERS, namespaces: NAMESPACES, workloads: WORKLOADS_EACH, pods: 1 };
const REST: Duration = Duration::from_mins(1);
/// That of an HPA.
const SYNC: Duration = Duration::from_secs(15);
const CHANGES: usize = 5;
const LONGEST_WAIT: Duration = Duration::from_mins(10);

pub async fn wait_for(what: &str, is_done: impl AsyncFn() -> bool, pause: Duration) -> Duration {
    let start = Instant::now();
    while !is_done().await {
        assert!(start.elapsed() < LONGEST_WAIT, "gave up waiting for {what}");
        tokio::time::sleep(pause).await;
    }
    start.elapsed()
}

fn hpa(index: usize) -> Value {
    let (name, namespace) = (format!("web-{}", index / NAMESPACES), format!("team-{}", index % NAMESPACES));
    let workload = json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetWorkload", "name": name});
    let cpu = json!({"describedObject": workload, "metric": {"name": "cpu"}, "target": {"type": "AverageValue", "averageValue": "60"}});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name, "namespace": namespace},
           "spec": {"scaleTargetRef": workload, "maxReplicas": 1000, "metrics": [{"type": "Object", "object": cpu}]}})
}

/// Makes each HPA's query once a sync, for so long. Returns how many it has made.
async fn ask_as_hpas(server: &Server, length: Duration) -> usize {
    let (each, start) = (SYNC / u32::try_from(WORKLOADS).unwrap(), tokio::time::Instant::now());
    let count = u32::try_from(length.as_micros() / each.as_micros()).unwrap();
    let ask = async |turn: u32| {
        tokio::time::sleep_until(start + each * turn).await;
        let index = turn as usize % WORKLOADS;
        let (namespace, name) = (index % NAMESPACES, index / NAMESPACES);
        let path = format!("{V2}/namespaces/team-{namespace}/fleetworkloads.fleetmetrics.dev/web-{name}/cpu");
        let body = server.asker()(path).await.unwrap_or_default();
        assert!(String::from_utf8_lossy(&body).contains(r#""value":"6k""#), "{body:?}");
    };
    // The controller has five workers.
    futures::stream::iter(0..count).for_each_concurrent(5, ask).await;
    count as usize
}

pub async fn run() {
    let pki = LocalPki::new().unwrap();
    let hub = Hub::start(&pki).await;
    let (Members { writes, samples, .. }, cluster) = (&Members::start(&pki, &hub, SHAPE).await, &hub.cluster);
    cluster.apply(&(0..WORKLOADS).map(hpa).collect::<Vec<_>>()).await;
    let server = hub.scaling();
    let are_placed =
        async || cluster.kubectl("get fleetworkloads -A").await.matches("Placed").count() == WORKLOADS;
    let started = wait_for("every workload to be placed", are_placed, Duration::from_secs(3)).await;
    let all_writes = async || {
        let to_hub =
            cluster.metric(&["apiserver_request_total{", "\"fleetworkloads\"", "verb=\"PATCH\""]).await;
        (to_hub, writes.load(Ordering::Relaxed))
    };
    let have_needs = async || {
        cluster
            .kubectl("get fleetworkloads -A -o custom-columns=:.status.followsLoad")
            .await
            .matches("true")
            .count()
            == WORKLOADS
    };
    wait_for("every member's need", have_needs, Duration::from_secs(3)).await;
    let (written, cpu, calls, start) =
        (all_writes().await, server.process.cpu(), samples.load(Ordering::Relaxed), Instant::now());
    let queries = ask_as_hpas(&server, REST).await;
    let share = server.process.cpu().saturating_sub(cpu).div_duration_f64(start.elapsed());
    let factor = (samples.load(Ordering::Relaxed) - calls) as f64 / (queries * MEMBERS) as f64;
    assert_eq!(all_writes().await, written, "something was written at rest");

    let mut delays = Vec::new();
    for change in 0..CHANGES {
        let path =
            format!("/apis/fleetmetrics.dev/v1alpha1/namespaces/team-{change}/fleetworkloads/web-0/scale");
        let request = http::Request::patch(path).header("content-type", "application/merge-patch+json");
        let request = request.body(json!({"spec": {"replicas": 2 * MEMBERS}}).to_string().into()).unwrap();
        let (before, start) = (writes.load(Ordering::Relaxed), Instant::now());
        assert!(cluster.admin.send(&request).await.unwrap().status().is_success());
        wait_for(
            "the writes",
            async || writes.load(Ordering::Relaxed) >= before + MEMBERS,
            Duration::from_millis(2),
        )
        .await;
        delays.push(start.elapsed());
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    delays.sort();
    println!(
        "workloads  all placed after {started:.0?}; at rest {:.1}% of a core, no writes and {factor:.2} times the \
         HPAs' calls; peak {:.0} MiB; a new total reaches {MEMBERS} members in {:.0?} (median of {CHANGES}), at worst {:.0?}",
        100.0 * share,
        server.process.peak_mib(),
        delays[CHANGES / 2],
        delays[CHANGES - 1],
    );
}

/// What it costs to watch 150,000 pods, of which 150 change each second.
pub async fn run_with_churn() {
    const CHANGES_A_SECOND: u32 = 150;
    let (pki, shape) =
        (LocalPki::new().unwrap(), Shape { members: 10, namespaces: 1, workloads: 500, pods: 30 });
    let hub = Hub::start(&pki).await;
    let (members, server) = (Members::start(&pki, &hub, shape).await, hub.scaling());
    let are_placed = async || {
        hub.cluster.kubectl("get fleetworkloads -A").await.matches("Placed").count() == shape.workloads
    };
    wait_for("every workload to be placed", are_placed, Duration::from_secs(3)).await;
    let (mut ticks, mut shares) =
        (tokio::time::interval(Duration::from_secs(1) / CHANGES_A_SECOND), Vec::new());
    for changes_readiness in [false, true] {
        let (cpu, start) = (server.process.cpu(), Instant::now());
        for turn in (0..).take_while(|_| start.elapsed() < REST / 2) {
            ticks.tick().await;
            // Each pod that stops being ready is ready again at the next turn.
            let (member, workload) = (turn / 2 % shape.members, turn / 2 / shape.members % shape.workloads);
            members.change_pod(member, workload, turn, !changes_readiness || turn % 2 == 1);
        }
        shares.push(server.process.cpu().saturating_sub(cpu).div_duration_f64(start.elapsed()));
    }
    println!(
        "churn  {:.3} of a core when labels change, and {:.3} when readiness does; peak {:.0} MiB",
        shares[0],
        shares[1],
        server.process.peak_mib()
    );
}
