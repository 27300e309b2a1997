use std::sync::Arc;

use tokio::time::Instant;

use super::calls::{MAX_BACKOFFS, MAX_CALLS};
use super::*;
use crate::fleet::calls::call::Call;
use crate::model::answer::absence::Wording;
use crate::model::answer::{Cause, Failure};
use crate::model::query::{Api, MemberQuery, Query, Via};

const TIMEOUT: Duration = Duration::from_secs(3);
const PACE: Pace =
    Pace { interval: Duration::from_secs(10), until_slot: Duration::from_secs(7), jitter: 0.0 };

/// `METRIC`, or `NAMESPACE/METRIC`.
fn call(metric: &str) -> Arc<Call> {
    let (namespace, metric) = metric.split_once('/').unwrap_or(("shop", metric));
    let query = Query::from_url(Api::Custom, &format!("namespaces/{namespace}/pods/p/{metric}")).unwrap();
    Arc::new(Call::new(MemberQuery::for_adapter(&query, Via::default()).into(), "v1beta2", None))
}

/// A cause, or the seconds of a `Retry-After`.
fn failure(word: &str) -> Failure {
    if let Ok(seconds) = word.parse() {
        return failure("status").asking_to_wait(Duration::from_secs(seconds));
    } else if word == "gateway" {
        let mut failure = failure("status");
        failure.status = Some(504);
        return failure;
    }
    let cause = Cause::ALL.into_iter().find(|cause| cause.name() == word).unwrap();
    Failure::new(cause, word)
}

/// Takes events as words, and gives decisions as words.
struct Machine {
    state: MemberState,
    now: Instant,
}

impl Machine {
    fn new() -> Self {
        Self { state: MemberState::new(TIMEOUT), now: Instant::now() }
    }

    fn step(&mut self, event: &str) -> String {
        let (state, now) = (&mut self.state, self.now);
        let flags = |flags: &[(bool, &str)]| {
            flags.iter().filter(|(is_set, _)| *is_set).map(|(_, word)| *word).collect::<Vec<_>>().join(" ")
        };
        let decision = match event.split(' ').collect::<Vec<_>>()[..] {
            ["wait", seconds] => {
                self.now += Duration::from_secs(seconds.parse().unwrap());
                String::new()
            }
            ["ask", metric] => match state.on_query(&call(metric), now) {
                Admission::Call(Wait::ToTheEnd) => "call".into(),
                Admission::Call(Wait::Until(_)) => "probe".into(),
                Admission::Join(Wait::ToTheEnd) => "join".into(),
                Admission::Join(Wait::Until(_)) => "glance".into(),
                Admission::Refuse(failure) => format!("refuse {}", failure.cause.name()),
            },
            ["end", metric, how] => {
                let failed = (!matches!(how, "ok" | "void")).then(|| failure(how));
                let other = if how == "ok" { CallEnd::Answered { took: TIMEOUT } } else { CallEnd::Void };
                let end = failed.as_ref().map_or(other, |failure| CallEnd::Failed { failure, jitter: 0.0 });
                let after = state.on_call_end(&call(metric), end, now);
                flags(&[(after.check, "check"), (after.reprobe, "reprobe")])
            }
            ["strain", how] => {
                let failed = (how != "none").then(|| failure(how));
                state.on_strain_check(
                    failed.as_ref().map(|failure| Strike { failure, began: now, jitter: 0.0 }),
                    now,
                );
                String::new()
            }
            ["floods?"] => state.floods(now).to_string(),
            ["served?"] => matches!(state.facts().apis[Api::Custom], Service::Serving(_)).to_string(),
            ["patience?"] => format!("{:?}", state.discovery_timeout(Api::Custom)),
            ["refresh", found, ref uid @ ..] => self.refresh(found, uid.first().copied()),
            ["reconnect"] => {
                state.on_reconnect();
                String::new()
            }
            ["believe?", body] => state.believes(Wording::of(body.as_bytes())).to_string(),
            ["apis", how, ref body @ ..] => {
                state.on_api_server_check(how == "ok", body.first().map(|body| Wording::of(body.as_bytes())));
                String::new()
            }
            ["failed", cause] => flags(&[(state.on_failed_request(&failure(cause), now), "check")]),
            ["answers?"] => state.api_server_answers().to_string(),
            ["absent", metric] => {
                flags(&[(state.on_absent(&call(metric).member_query, &failure("absent"), now), "log")])
            }
            ["back", metric] => flags(&[(state.on_no_longer_absent(&call(metric).member_query), "log")]),
            ["condition"] => format!("{:?}", state.summary().condition),
            ["uid"] => state.facts().uid.as_deref().unwrap_or("none").into(),
            _ => panic!("no such event: {event}"),
        };
        let news = match self.state.news(self.now) {
            Some(News::Failing(condition, _)) => format!("!{condition:?}"),
            Some(other) => format!("!{other:?}"),
            None => String::new(),
        };
        format!("{decision} {news}").trim().into()
    }

    /// `uid` is what the member says if it is asked.
    fn refresh(&mut self, found: &str, uid: Option<&str>) -> String {
        let (state, now) = (&mut self.state, self.now);
        let found = match found {
            "serving" => Ok(Service::Serving(Serving {
                version: "v1beta2",
                is_nested: false,
                catalog: Arc::default(),
            })),
            "none" => Ok(Service::NotServing),
            cause => Err(failure(cause)),
        };
        let mut words = Vec::new();
        if state.on_discovery(Api::Custom, found.as_ref(), TIMEOUT, now).is_some()
            && state.wants_uid(now, PACE.interval, now)
        {
            let read = match uid {
                Some("withheld") => Ok(None),
                Some("fails") => Err(failure("status")),
                uid => Ok(Some(uid.unwrap_or("A").into())),
            };
            state.on_uid(read, found.as_ref().is_err_and(|why| !is_about_list(why)), now);
            words.push("read-uid".into());
        }
        let after = state.on_refresh_end(Api::Custom, found, PACE);
        words.extend(after.facts_changed.then(|| "changed".into()));
        words.push(format!("{:?}", after.pause));
        words.join(" ")
    }
}

/// Each step is `EVENT > DECISION`. News follows a `!`. The member has had one good refresh, unless it is `new`.
const TRANSITIONS: &[(&str, &str)] = &[
    (
        "a UID is not withheld by a gateway that refuses discovery too",
        "new; refresh status withheld > read-uid changed 2s !Failed; wait 2; refresh serving > read-uid changed 7s !Recovered",
    ),
    (
        "each wording of a 404 is confirmed, until a check fails",
        "believe? x > false; apis ok x; believe? x > true; believe? y > false; apis fails y; believe? x > false",
    ),
    (
        "only a check tells a broken adapter from a broken API server",
        "failed status > check; failed timeout; apis ok; answers? > true; failed unreachable; answers? > false; wait 1; \
         failed timeout > check; apis fails; answers? > false; refresh serving > 7s; answers? > true",
    ),
    (
        "an absent value degrades a member that answers, until it is back or no longer asked for",
        "absent a > log; ask a > call; end a ok; absent a; condition > Degraded; back a > log; condition > Ready; \
         absent b > log; wait 120; refresh serving > 7s; condition > Ready",
    ),
    (
        "equal queries share a call, and others do not",
        "ask a > call; ask a > join; ask b > call; end a ok; ask a > call",
    ),
    (
        "a failure is news once, and so is the recovery",
        "ask a > call; end a status > reprobe !Failed; ask a > call; end a status; ask a > call; end a ok > !Recovered",
    ),
    (
        "one failing query among good ones degrades it",
        "ask a > call; end a status > reprobe !Failed; ask b > call; end b ok; condition > Degraded",
    ),
    ("a void call says nothing of the member", "ask a > call; end a void; condition > Ready; ask a > call"),
    (
        "a query that hangs is hardly waited for again, and spares the others",
        "ask a > call; end a timeout > check !Failed; ask a > probe; ask a > glance; ask b > call; \
         end a ok > !Recovered; ask a > call",
    ),
    (
        "one time-out is forgiven by an HPA's next turn",
        "ask a > call; end a timeout > check !Failed; wait 15; ask a > call",
    ),
    (
        "each further one doubles its pause, and only its own",
        "ask a > call; end a timeout > check !Failed; ask a > probe; end a timeout; ask a > refuse timeout; wait 1; \
         ask a > probe; end a timeout; wait 1; ask a > refuse timeout; ask b > call; wait 1; ask a > probe",
    ),
    (
        "time-outs of one query after another pause their namespace, and those that were underway together count once",
        "ask a > call; ask b > call; wait 3; end a timeout > check !Failed; end b timeout; ask c > call; wait 3; \
         end c timeout; ask d > refuse timeout; ask bank/d > call; wait 1; ask d > call; end d ok; ask e > call",
    ),
    (
        "Retry-After is kept to in that namespace, whatever earlier calls bring",
        "ask a > call; ask b > call; wait 1; end a 8 > check !Failed; end b ok; wait 7; ask b > refuse status; \
         ask bank/a > call; wait 1; ask a > call",
    ),
    (
        "but for 32 s at most",
        "ask a > call; end a 3600 > check !Failed; wait 31; ask a > refuse status; wait 1; ask a > call",
    ),
    (
        "and in all namespaces if its /apis says so too",
        "ask a > call; end a 8 > check !Failed; strain 8; ask bank/a > refuse status; wait 8; ask bank/a > call",
    ),
    (
        "when /apis hangs too no query waits long, and all is asked again once discovery works",
        "ask a > call; end a timeout > check !Failed; strain timeout; ask bank/b > probe; strain timeout; \
         ask bank/c > refuse timeout; refresh serving > 7s; ask bank/c > call; ask a > call",
    ),
    (
        "a query that is never answered never counts as recovered",
        "ask a > call; end a timeout > check !Failed; wait 100; ask a > call; end a timeout > check; wait 100; \
         refresh serving > 7s; condition > Failed",
    ),
    (
        "nor does one that is no longer asked",
        "ask a > call; end a timeout > check !Failed; wait 120; refresh serving > 7s !NoLongerAsked; condition > Ready",
    ),
    (
        "slow discovery stops no query, even beside one that hangs, and is tried ever less often",
        "refresh timeout > read-uid 2s !Failed; ask a > call; end a timeout > check; strain none; ask bank/a > call; \
         refresh timeout > read-uid 4s; refresh 20 > 20s",
    ),
    (
        "a member whose list has never come is asked, and its list gets longer, if it answers otherwise",
        "new; refresh timeout fails > read-uid changed 2s !Failed; served? > false; patience? > 3s; wait 1; \
         refresh timeout withheld > read-uid changed 4s; served? > true; patience? > 30s",
    ),
    (
        "nor is it kept from being asked by a gateway's time-out on its list",
        "new; refresh gateway > read-uid changed 2s !Failed; served? > true",
    ),
    (
        "a member that has lately flooded is to blame when there is no room for its reply",
        "floods? > false; ask a > call; end a too_large > reprobe !Failed; floods? > true; wait 60; floods? > false",
    ),
    (
        "a list that we have no room for is no failure of the member's",
        "new; refresh overloaded > read-uid changed 2s; served? > true; condition > Ready",
    ),
    (
        "a member that flaps is news again only after calm",
        "refresh status > 2s !Failed; refresh serving > 7s !Recovered; wait 1; refresh status > 2s !Failed; \
         refresh serving > 7s; refresh status > 2s; wait 29; refresh serving > 7s; wait 1 > !Recovered",
    ),
    (
        "an API that has gone is looked for ever less often",
        "refresh none > changed 2s; refresh none > 4s; refresh none > 8s; refresh none > 7s; refresh serving > changed 7s",
    ),
    (
        "no try at the UID is spent on a member that cannot be reached",
        "new; refresh unreachable > changed 2s !Failed; uid > none; refresh serving > read-uid changed 7s !Recovered",
    ),
    (
        "a UID that fails is tried again soon, and one that is withheld seldom",
        "new; refresh serving fails > read-uid changed 2s; refresh serving > 2s; wait 2; \
         refresh serving withheld > read-uid 7s; wait 59; refresh serving > 7s; wait 1; refresh serving > read-uid 7s",
    ),
    (
        "a member that comes back may be another cluster",
        "refresh unreachable > 2s !Failed; uid > A; refresh serving B > read-uid 7s; uid > B",
    ),
    (
        "new credentials keep what is known",
        "ask a > call; end a timeout > check !Failed; reconnect; refresh serving A > read-uid changed 7s; \
         condition > Failed; ask a > probe",
    ),
    (
        "unless they lead to another cluster",
        "ask a > call; end a status > reprobe !Failed; reconnect; refresh serving B > read-uid changed 7s; condition > Ready",
    ),
];

#[test]
fn an_api_that_a_new_member_lacks_is_soon_looked_for_again_whatever_else_it_serves() {
    for custom in ["none", "timeout", "serving"] {
        let mut machine = Machine::new();
        machine.refresh(custom, None);
        let after = machine.state.on_refresh_end(Api::External, Ok(Service::NotServing), PACE);
        assert_eq!(after.pause, Duration::from_secs(4), "{custom}");
    }
}

#[test]
fn each_event_leads_to_its_decision() {
    for (rule, steps) in TRANSITIONS {
        let mut machine = Machine::new();
        let steps = steps.strip_prefix("new; ").unwrap_or_else(|| {
            assert_eq!(machine.step("refresh serving"), "read-uid changed 7s");
            steps
        });
        for (index, step) in steps.split("; ").enumerate() {
            let (event, wanted) = step.split_once(" > ").unwrap_or((step, ""));
            assert_eq!(machine.step(event), wanted, "{rule}: step {index}, {event}");
        }
    }
}

#[test]
fn calls_are_bounded_for_each_namespace_and_the_latest_back_offs_are_kept() {
    let mut machine = Machine::new();
    for n in 0..MAX_CALLS {
        assert_eq!(machine.step(&format!("ask m{n}")), "call");
    }
    assert_eq!([machine.step("ask more"), machine.step("ask bank/more")], ["refuse overloaded", "call"]);
    for n in 0..MAX_CALLS {
        machine.now += Duration::from_millis(1);
        machine.step(&format!("end m{n} timeout"));
    }
    let doubted = (0..MAX_CALLS).filter(|n| machine.step(&format!("ask m{n}")) != "call").count();
    assert!((MAX_BACKOFFS - 1..=MAX_BACKOFFS).contains(&doubted), "{doubted}");
}
