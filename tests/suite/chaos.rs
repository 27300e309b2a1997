//! Concurrent queries while members hang, drip, reset, send garbage, lose their series, join and leave, and
//! while replicas are killed. Each reply is judged against the members' true values, whatever they have said.
//!
//! `CHAOS_SECONDS` and `CHAOS_SEED` set the length and the order of events.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use fleet_metrics::base::quantity::Quantity;
use fleet_metrics::sim::{Adapter, Fault, Refusal, SimulatedMember};
use futures::future::join_all;
use http::StatusCode;
use tokio::time::{Instant, interval};

use crate::cluster::control_plane::Cluster;
use crate::support::{Lab, Reply, Subject, V2};

const MEMBERS: usize = 6;
/// The members from here on come and go. So does a second entry for member 0.
const FIRST_TRANSIENT: usize = 4;
const WORKERS: u64 = 8;
const TENANTS: u8 = 4;
const TICK: Duration = Duration::from_millis(100);
/// A fresh value may come from a shared call that began earlier, by up to a time-out and some scheduling.
const FRESH_WITHIN_TICKS: i128 = 30;

/// Member N reports 4^N for the pod `total`, so a sum shows how often each was counted. For its own pod it reports the
/// tick, which shows how old its answer is.
struct Model {
    lab: Lab,
    members: Vec<SimulatedMember>,
    tick: Cell<i128>,
    /// For each member and then the second entry: whether it is listed, and how many changes have begun or ended.
    listing: RefCell<[(bool, u32); MEMBERS + 1]>,
    end: Instant,
    /// With one, replicas share what they hold, and are killed in turn.
    hub: Option<Cluster>,
    replicas: RefCell<Vec<Rc<Subject>>>,
}

#[derive(Debug, Default)]
struct Counts {
    whole: Cell<u64>,
    warned: Cell<u64>,
    refused: Cell<u64>,
    absent: Cell<u64>,
    wrong: RefCell<Vec<String>>,
}

fn name(index: usize) -> String {
    format!("m{index}")
}

fn path(policy: &str, tenant: u8) -> String {
    format!(
        "{V2}/namespaces/shop/pods/*/load?metricLabelSelector=fleetmetrics.dev/on-failure={policy},tenant={tenant}"
    )
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().expect(variable))
}

impl Model {
    fn contexts(&self) -> Vec<serde_json::Value> {
        let listed = (0..=MEMBERS).filter(|index| self.listing.borrow()[*index].0);
        listed.map(|index| self.lab.context(&name(index), &self.members[index % MEMBERS])).collect()
    }

    async fn start_replica(&self) -> Subject {
        let members = self.lab.set_members(&self.contexts());
        let flags = [members.as_str(), "--member-timeout=500ms", "--max-member-reply-size=1Mi"];
        match &self.hub {
            Some(hub) => hub.serve(&self.lab, &flags).await,
            None => Subject::start(&self.lab.pki, &flags).await.ready().await,
        }
    }

    /// Nobody can miss a value that was never seen, so each query is first answered whole.
    async fn warm_up(&self) {
        let first = self.start_replica().await;
        for tenant in 0..TENANTS {
            first.until(&path("fail", tenant), |reply| reply.code == 200).await;
        }
        let replicas = if self.hub.is_some() {
            first.stop().await;
            vec![self.start_replica().await, self.start_replica().await]
        } else {
            vec![first]
        };
        self.replicas.replace(replicas.into_iter().map(Rc::new).collect());
    }

    async fn break_things(&self, mut rng: Rng) {
        let mut ticks = interval(TICK);
        while ticks.tick().await < self.end {
            let tick = self.tick.get() + 1;
            for (index, member) in self.members.iter().enumerate() {
                member.edit(|adapter| adapter.set("pods/load", &name(index), &tick.to_string()));
            }
            self.tick.set(tick);
            let member = &self.members[rng.usize(..MEMBERS)];
            let fault = match rng.u8(..44) {
                0 => Fault::Hang,
                1 => Fault::Drip,
                2 => Fault::Reset,
                3 => Fault::Endless,
                4 => Fault::Body(std::iter::repeat_with(|| rng.char(..)).take(40).collect()),
                5 => Fault::Body(
                    r#"{"kind":"MetricValueList","items":[{"describedObject":{"name":"total"},"#.into(),
                ),
                6 => Fault::Status(StatusCode::UNAUTHORIZED, "expired".into()),
                7 => Fault::Delay(Duration::from_millis(rng.u64(..600))),
                lost @ 8..12 => {
                    let (text, fault) = match lost {
                        8 => ("/load", Fault::EmptyList),
                        9 => (
                            "/load",
                            Fault::Refuse(Refusal::NoMetric {
                                metric: "load".into(),
                                resource: "pods".into(),
                            }),
                        ),
                        10 => ("custom.metrics", Fault::Refuse(Refusal::NoApi)),
                        _ => ("", Fault::Refuse(Refusal::TeleportNoCluster)),
                    };
                    member.fail(text, fault);
                    continue;
                }
                _ => {
                    member.heal();
                    continue;
                }
            };
            member.fail(if rng.bool() { "" } else { "/load" }, fault);
        }
    }

    /// Returns how many replicas it has killed.
    async fn churn(&self, mut rng: Rng) -> u32 {
        let mut killed = 0;
        while Instant::now() < self.end {
            let index = rng.usize(FIRST_TRANSIENT..=MEMBERS);
            let (was_listed, changes) = self.listing.borrow()[index];
            self.listing.borrow_mut()[index] = (!was_listed, changes + 1);
            self.lab.set_members(&self.contexts());
            let series = format!("fleet_metrics_member_up{{member=\"{}\"}}", name(index));
            let replicas = self.replicas.borrow().clone();
            for replica in replicas {
                let is_applied = |up: &Option<f64>| up.is_some() != was_listed;
                crate::support::until(&series, async || replica.metric(&series).await, is_applied).await;
            }
            self.listing.borrow_mut()[index].1 += 1;
            if self.hub.is_some() {
                let successor = Rc::new(self.start_replica().await);
                self.replicas.borrow_mut()[rng.usize(..2)] = successor;
                killed += 1;
            }
        }
        killed
    }

    async fn query(&self, mut rng: Rng, counts: &Counts) {
        while Instant::now() < self.end {
            let policy = rng.choice(["hold", "skip", "fail"]).unwrap();
            let server = Rc::clone(rng.choice(self.replicas.borrow().iter()).unwrap());
            let (tick, before) = (self.tick.get(), *self.listing.borrow());
            let reply = server.get(&path(policy, rng.u8(..TENANTS))).await;
            let after = *self.listing.borrow();
            let listed = |index: usize| {
                (before[index] == after[index] && after[index].1.is_multiple_of(2)).then_some(after[index].0)
            };
            if let Err(why) = check(&reply, policy, tick, listed) {
                counts.wrong.borrow_mut().push(format!("{why}, under {policy}: {reply:?}"));
            }
            counts.absent.update(|count| count + u64::from(reply.warnings().contains("absent")));
            let count = match reply.code {
                200 if reply.warnings().is_empty() => &counts.whole,
                200 => &counts.warned,
                _ => &counts.refused,
            };
            count.update(|count| count + 1);
        }
    }
}

/// `listed` is `None` for a member that was joining or leaving meanwhile.
fn check(
    reply: &Reply,
    policy: &str,
    tick: i128,
    listed: impl Fn(usize) -> Option<bool>,
) -> Result<(), String> {
    if reply.code != 200 {
        let names_a_member = reply.code == 503 && reply.text.contains("member m");
        return if names_a_member { Ok(()) } else { Err("an error that names no member".into()) };
    }
    let (items, warnings) = (reply.items(), reply.warnings());
    let value = |pod: &str| {
        let item = items.iter().find(|item| item["describedObject"]["name"] == pod)?;
        Some(item["value"].as_str()?.parse::<Quantity>().ok()?.nanos() / 1_000_000_000)
    };
    let total = value("total").filter(|total| total >> (2 * MEMBERS) == 0).ok_or("no possible total")?;
    for index in 0..MEMBERS {
        let (member, times) = (name(index), total >> (2 * index) & 3);
        let said = |state: &str| warnings.contains(&format!("member {member} is {state}"));
        let is_right = match (times, value(&member)) {
            (0, None) if said("left out") => policy != "fail",
            (0, None) => !said("held") && listed(index) != Some(true),
            (1, Some(_)) if said("left out") || listed(index) == Some(false) => false,
            (1, Some(_)) if said("held") => policy == "hold",
            (1, Some(measured)) => measured >= tick - FRESH_WITHIN_TICKS,
            _ => false,
        };
        if !is_right {
            return Err(format!("{member} is counted {times} times"));
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn every_reply_is_exact_or_names_what_it_lacks_or_is_an_error() {
    run(Lab::new(), None).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn so_is_every_reply_of_replicas_that_are_killed_in_turn() {
    let lab = Lab::new();
    let hub = Cluster::hub(&lab).await;
    assert!(run(lab, Some(hub)).await > 0, "no replica was killed");
}

/// Returns how many replicas were killed.
async fn run(lab: Lab, hub: Option<Cluster>) -> u32 {
    let (seed, length) = (setting("CHAOS_SEED", 1), Duration::from_secs(setting("CHAOS_SECONDS", 12)));
    let adapter =
        |index: usize| Adapter::default().with("pods/load", "total", &(1u32 << (2 * index)).to_string());
    let members =
        (0..MEMBERS).map(|index| lab.member(adapter(index).with("pods/load", &name(index), "0"))).collect();
    let listing = RefCell::new([(true, 0); _]);
    let mut model = Model {
        lab,
        members,
        tick: Cell::new(0),
        listing,
        end: Instant::now(),
        hub,
        replicas: RefCell::default(),
    };
    model.warm_up().await;
    let (counts, mut rng) = (Counts::default(), Rng::with_seed(seed));
    model.end = Instant::now() + length;

    let memory = async {
        let (mut readings, mut every) = (Vec::new(), interval(length / 5));
        for _ in 0..=5 {
            every.tick().await;
            let server = Rc::clone(&model.replicas.borrow()[0]);
            let resident = server.metric("process_resident_memory_bytes").await.unwrap_or(f64::NAN);
            readings.push(format!("{:.1}", resident / 1024.0 / 1024.0));
        }
        readings.join(", ")
    };
    let workers = join_all((0..WORKERS).map(|_| model.query(rng.fork(), &counts)));
    let (memory, .., killed) =
        tokio::join!(memory, workers, model.break_things(rng.fork()), model.churn(rng.fork()));

    let [whole, warned, refused] = [counts.whole, counts.warned, counts.refused].map(Cell::into_inner);
    let wrong = counts.wrong.into_inner();
    let queries = whole + warned + refused;
    println!(
        "seed {seed}: {queries} queries, {whole} whole, {warned} warned, {refused} refused, {} wrong",
        wrong.len()
    );
    println!("resident MiB from start to end: {memory}");
    assert_eq!(wrong.first(), None);
    assert!(
        whole > 0 && warned > 0 && refused > 0 && counts.absent.get() > 0,
        "the run did not reach every kind of reply"
    );
    killed
}
