//! A member's state together with the tasks around it, under a paused clock, with a dialer that is only a script.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::call::{Call, Called, Delivery, Form};
use super::connection::Connection;
use super::dialer::Dialer;
use super::single_flight;
use crate::base::fair::{Owner, Tenant};
use crate::cluster::budget::Budget;
use crate::fleet::members::refresh::Refresher;
use crate::fleet::members::state::Serving;
use crate::fleet::*;
use crate::model::answer::absence::Wording;
use crate::model::answer::{Cause, Failure};
use crate::model::query::{MemberQuery, Query, Via};
use crate::runtime::Meters;

const SECOND: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(32);
const SLOW_LIST: Duration = Duration::from_secs(30);
/// The three metrics, and discovery.
const PARTS: [&str; 4] = ["a", "b", "c", "discovery"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Behaviour {
    #[default]
    Quick,
    Slow,
    Fails,
    Throttles,
    Hangs,
}

#[derive(Default)]
struct Script {
    behaviours: Mutex<HashMap<&'static str, Behaviour>>,
    /// Calls in progress, for each of [`PARTS`].
    open: [AtomicUsize; 4],
    most_open: AtomicUsize,
    calls: AtomicUsize,
}

struct Open<'a>(&'a AtomicUsize);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Script {
    async fn act(&self, part: usize) -> Result<(), Failure> {
        let before = self.open[part].fetch_add(1, Ordering::Relaxed);
        let _open = Open(&self.open[part]);
        if PARTS[part] != "discovery" {
            self.calls.fetch_add(1, Ordering::Relaxed);
            self.most_open.fetch_max(before + 1, Ordering::Relaxed);
        }
        let behaviour = self.behaviours.lock().get(PARTS[part]).copied().unwrap_or_default();
        match behaviour {
            Behaviour::Quick => sleep(SECOND / 100).await,
            Behaviour::Slow => sleep(2 * SECOND).await,
            Behaviour::Fails => return Err(Failure::new(Cause::Status, "answered 503")),
            Behaviour::Throttles => {
                return Err(Failure::new(Cause::Status, "answered 429").asking_to_wait(5 * SECOND));
            }
            Behaviour::Hangs => std::future::pending().await,
        }
        Ok(())
    }
}

impl Dialer for Arc<Script> {
    async fn log_in(&self) {}

    async fn call(&self, call: &Call, _: Owner, _: impl Fn() + Send + Sync) -> Result<Delivery, Failure> {
        self.act(PARTS.iter().position(|metric| call.member_query.tail().ends_with(metric)).unwrap()).await?;
        Ok(Delivery { answer: Arc::default(), form: Form::Plain, reservation: Budget::new(0).reserve() })
    }

    async fn discover(&self, _: Api) -> Result<(Service, Option<Wording>), Failure> {
        self.act(3).await?;
        Ok((
            Service::Serving(Serving { version: "v1beta2", is_nested: false, catalog: Arc::default() }),
            None,
        ))
    }

    async fn check_api_server(&self) -> Result<(), Failure> {
        self.act(3).await
    }

    async fn read_uid(&self) -> Result<Option<Arc<str>>, Failure> {
        Ok(Some("uid".into()))
    }

    async fn read_keys(&self) -> Result<Vec<Arc<str>>, Failure> {
        Ok(Vec::new())
    }
}

struct Rig {
    fleet: Arc<Fleet>,
    member: Arc<Member>,
    script: Arc<Script>,
    connection: Arc<Connection<Arc<Script>>>,
}

impl Rig {
    fn new() -> Self {
        let (member, script) = (Arc::new(Member::new("west".into(), TIMEOUT)), Arc::<Script>::default());
        let connection = Connection::new(Arc::clone(&member), Arc::clone(&script), false);
        let mut rig = Self {
            fleet: Fleet::new(Settings::one_off(vec![Api::Custom], TIMEOUT)),
            member,
            script,
            connection,
        };
        rig.reconnect();
        rig
    }

    fn reconnect(&mut self) {
        self.connection.retired.cancel();
        self.member.apply(|locked, _| locked.state.on_reconnect());
        self.connection = Connection::new(Arc::clone(&self.member), Arc::clone(&self.script), false);
        let (fleet, connection) = (Arc::clone(&self.fleet), Arc::clone(&self.connection));
        let refresher = Refresher { fleet, connection, may_be_duplicate: true };
        tokio::spawn(refresher.run(Meters::default().of("test").into()));
    }

    fn set(&self, part: &'static str, behaviour: Behaviour) {
        self.script.behaviours.lock().insert(part, behaviour);
    }

    fn ask(&self, metric: &str) -> impl Future<Output = Called> + use<> {
        let query = Query::from_url(Api::Custom, &format!("nodes/n/{metric}")).unwrap();
        let call =
            Arc::new(Call::new(MemberQuery::for_adapter(&query, Via::default()).into(), "v1beta2", None));
        let (fleet, connection) = (Arc::clone(&self.fleet), Arc::clone(&self.connection));
        let permit = fleet.permit(&Tenant::objects_in(""), 1).unwrap();
        async move { single_flight::ask(&fleet, None, &connection, &call, &permit).await }
    }
}

#[tokio::test(start_paused = true)]
async fn a_query_that_is_never_answered_counts_against_the_member_for_as_long_as_it_is_asked() {
    let rig = Rig::new();
    rig.set("a", Behaviour::Hangs);
    for period in 0..40 {
        let start = Instant::now();
        assert!(rig.ask("a").await.is_err_and(|failure| failure.is_timeout()));
        assert!(start.elapsed() <= if period < 2 { TIMEOUT } else { TIMEOUT / 10 }, "in period {period}");
        assert!(rig.ask("b").await.is_ok());
        sleep(15 * SECOND).await;
        assert_eq!(rig.member.summary().condition, Condition::Degraded, "in period {period}");
    }
    rig.set("a", Behaviour::Quick);
    sleep(LONGEST_PAUSE).await;
    assert!(rig.ask("a").await.is_ok());
    assert_eq!(rig.member.summary().condition, Condition::Ready);
}

#[tokio::test(start_paused = true)]
async fn a_member_under_strain_gets_few_calls_however_often_it_is_asked() {
    for behaviour in [Behaviour::Hangs, Behaviour::Throttles] {
        let rig = Rig::new();
        rig.set("a", behaviour);
        for _ in 0..1200 {
            tokio::spawn(rig.ask("a"));
            sleep(SECOND / 10).await;
        }
        let calls = rig.script.calls.load(Ordering::Relaxed);
        assert!((5..=12).contains(&calls), "{calls} calls when it {behaviour:?}");
    }
}

/// Queries come, some from callers who leave, while behaviours and credentials change.
async fn run_events(seed: u64) {
    let (mut rig, mut rng, mut callers) = (Rig::new(), Rng::with_seed(seed), tokio::task::JoinSet::new());
    fastrand::seed(seed);
    let mut queries = 0;
    for _ in 0..150 {
        let metric = PARTS[rng.usize(..3)];
        let event = rng.u8(..16);
        queries += usize::from(event >= 5);
        match event {
            0..3 => {
                let behaviours = [
                    Behaviour::Quick,
                    Behaviour::Slow,
                    Behaviour::Fails,
                    Behaviour::Throttles,
                    Behaviour::Hangs,
                ];
                rig.set(rng.choice(PARTS).unwrap(), rng.choice(behaviours).unwrap());
            }
            3 => rig.reconnect(),
            4 => sleep(SECOND * rng.u32(..90)).await,
            5..8 => _ = timeout(SECOND / 200, rig.ask(metric)).await,
            _ => _ = callers.spawn(timeout(TIMEOUT + SECOND / 100, rig.ask(metric))),
        }
        sleep(Duration::from_millis(rng.u64(..1500))).await;
    }
    assert!(
        callers.join_all().await.iter().all(Result::is_ok),
        "seed {seed}: a caller waited past the time-out"
    );
    assert_eq!(rig.script.most_open.load(Ordering::Relaxed), 1, "seed {seed}: equal calls overlapped");

    assert!(rig.script.calls.load(Ordering::Relaxed) <= queries, "seed {seed}: more calls than queries");

    rig.script.behaviours.lock().clear();
    sleep(SLOW_LIST + LONGEST_PAUSE).await;
    for metric in &PARTS[..3] {
        assert!(rig.ask(metric).await.is_ok(), "seed {seed}: {metric} has not recovered");
    }
    assert_eq!(rig.member.summary().condition, Condition::Ready, "seed {seed}");

    rig.set("a", Behaviour::Hangs);
    assert!(rig.ask("a").await.is_err());
    sleep(TIMEOUT).await;
    assert_eq!(rig.script.open[0].load(Ordering::Relaxed), 0, "seed {seed}: a call outlived its time-out");
    assert_eq!(rig.fleet.limits.calls.used(), 0, "seed {seed}: a permit was kept");
    assert!(rig.member.apply(|locked, _| locked.joined.is_empty()), "seed {seed}: a caller was left behind");
    rig.connection.retired.cancel();
}

#[tokio::test(start_paused = true)]
async fn in_any_order_of_events_waits_are_bounded_calls_are_shared_and_the_member_comes_back() {
    for seed in 0..100 {
        run_events(seed).await;
    }
}
