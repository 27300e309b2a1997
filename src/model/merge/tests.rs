use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::base::quantity::Quantity;
use crate::base::testing::seeded;
use crate::model::answer::{Answer, Coverage, Failure, Items};
use crate::model::query::{Api, MemberQuery, OnFailure, Query, Via};

fn member_query() -> MemberQuery {
    MemberQuery::for_adapter(
        &Query::from_url(Api::Custom, "namespaces/shop/pods/*/rps").unwrap(),
        Via::default(),
    )
}

fn answer(items: Vec<Value>) -> Arc<Answer> {
    let list = json!({"kind": "MetricValueList", "apiVersion": "custom.metrics.k8s.io/v1beta1", "items": Value::from(items)});
    let items = Items::parse(&member_query(), list.to_string().as_bytes(), usize::MAX).unwrap();
    Arc::new(Answer { items, ..Answer::default() })
}

fn pod(name: &str, value: &str) -> Value {
    json!({"describedObject": {"name": name}, "value": value})
}

fn answered(member: &str, items: Vec<Value>) -> Report {
    Report { member: member.into(), outcome: Outcome::Answered(answer(items)) }
}

fn failed(member: &str, held: Option<Vec<Value>>) -> Report {
    let held = held.map(|items| Held { answer: answer(items), age: Duration::from_secs(12) });
    Report { member: member.into(), outcome: Outcome::Failed(Failure::timeout(Duration::from_secs(3)), held) }
}

fn items(tally: &Tally, rule: MergeRule, version: &str) -> Result<Vec<Value>, MergeError> {
    let list: Value =
        serde_json::from_slice(&reply(tally, &member_query().target, rule, version)?.to_vec()).unwrap();
    Ok(list["items"].as_array().unwrap().clone())
}

#[test]
fn each_rule_applies_to_the_members_that_have_the_object() {
    let reports = vec![
        answered("west", vec![pod("b", "5"), pod("a", "1024")]),
        answered("east", vec![pod("a", "2Ki")]),
    ];
    let tally = Tally::new(OnFailure::Hold, reports);
    for (rule, want) in [
        (MergeRule::Sum, &["3Ki", "5"][..]),
        (MergeRule::Avg, &["1536", "5"]),
        (MergeRule::Max, &["2Ki", "5"]),
        (MergeRule::Min, &["1024", "5"]),
        (MergeRule::None, &["2Ki", "1024", "5"]),
    ] {
        let values: Vec<_> =
            items(&tally, rule, "v1beta2").unwrap().iter().map(|item| item["value"].clone()).collect();
        assert_eq!(values, want, "{rule:?}");
    }
}

#[test]
fn versions_convert_both_ways_with_the_oldest_timestamp_and_longest_window() {
    let object = json!({"kind": "Pod", "namespace": "shop", "name": "a", "uid": "u", "apiVersion": "/v1"});
    let selector = json!({"matchExpressions": [{"key": "verb", "operator": "In", "values": ["GET"]}]});
    let old = |at: &str, window: u8, value: &str| {
        json!({"describedObject": object, "metricName": "rps", "selector": selector,
               "timestamp": at, "window": window, "value": value})
    };
    let new = |at: &str, window: u8, value: &str| {
        json!({"describedObject": object, "metric": {"name": "rps", "selector": selector},
               "timestamp": at, "windowSeconds": window, "value": value})
    };
    let (early, late) = ("2026-01-01T00:00:00Z", "2026-01-01T00:00:09Z");
    for [first, second] in
        [[old(late, 60, "1"), new(early, 30, "2")], [new(early, 30, "1"), old(late, 60, "2")]]
    {
        let tally =
            Tally::new(OnFailure::Hold, vec![answered("a", vec![first]), answered("b", vec![second])]);
        assert_eq!(items(&tally, MergeRule::Sum, "v1beta1").unwrap(), [old(early, 60, "3")]);
        assert_eq!(items(&tally, MergeRule::Sum, "v1beta2").unwrap(), [new(early, 60, "3")]);
    }
}

#[test]
fn unmerged_items_name_their_member_and_state() {
    let reports = vec![answered("east", vec![pod("a", "1")]), failed("west", Some(vec![pod("a", "2")]))];
    let tally = Tally::new(OnFailure::Hold, reports);
    let labels =
        items(&tally, MergeRule::None, "v1beta1").unwrap().into_iter().map(|i| i["selector"].clone());
    let want = [("east", "fresh"), ("west", "held")].map(
        |(m, state)| json!({"matchLabels": {"fleetmetrics.dev/member": m, "fleetmetrics.dev/state": state}}),
    );
    assert_eq!(labels.collect::<Vec<_>>(), want);
    assert_eq!(
        tally.details().warnings().collect::<Vec<_>>(),
        ["member west is held (12s old): timed out after 3s"]
    );
}

#[test]
fn a_sum_that_overflows_is_an_error() {
    let tally =
        Tally::new(OnFailure::Hold, ["a", "b"].map(|member| answered(member, vec![pod("a", "1e29")])).into());
    assert!(matches!(items(&tally, MergeRule::Sum, "v1beta2"), Err(MergeError::Arithmetic(_))));
}

#[test]
fn warnings_stay_small_when_a_large_fleet_fails() {
    let reports = (0..1000).map(|n| failed(&format!("member-{n:04}"), (n % 2 == 0).then(Vec::new))).collect();
    let warnings: Vec<_> = Tally::new(OnFailure::Hold, reports).details().warnings().collect();
    assert!(warnings.concat().len() < 4096);
    assert!(warnings.iter().any(|text| text.starts_with("more members are left out: member-")));
    assert!(warnings.last().unwrap().ends_with(" more"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn external_items_add_up_to_the_rule_applied_to_members_totals(
        fleet in prop::collection::vec(prop::collection::vec(("[ab]?", any::<i32>()), 0..4), 1..5),
        rule in prop::sample::select(&MergeRule::ALL),
    ) {
        let query = Query::from_url(Api::External, "namespaces/shop/queue").unwrap();
        let reports = fleet.iter().enumerate().map(|(index, series)| {
            let items = series.iter().map(|(shard, value)| {
                json!({"metricLabels": (!shard.is_empty()).then(|| json!({"shard": shard})), "value": format!("{value}n")})
            });
            let list = json!({"kind": "ExternalMetricValueList", "apiVersion": "external.metrics.k8s.io/v1beta1",
                              "items": items.collect::<Value>()});
            let member_query = MemberQuery::for_adapter(&query, Via::default());
            let items = Items::parse(&member_query, list.to_string().as_bytes(), usize::MAX).unwrap();
            let outcome = Outcome::Answered(Arc::new(Answer { items, ..Answer::default() }));
            Report { member: format!("m{index}").into(), outcome }
        });
        let json = reply(&Tally::new(OnFailure::Hold, reports.collect()), &query.target, rule, "v1beta1").unwrap();
        let items = serde_json::from_slice::<Value>(&json.to_vec()).unwrap()["items"].as_array().unwrap().clone();
        let got: i128 = items.iter().map(|i| i["value"].as_str().unwrap().parse::<Quantity>().unwrap().nanos()).sum();

        let with_values = fleet.iter().filter(|series| !series.is_empty());
        let totals: Vec<i128> = with_values.map(|series| series.iter().map(|(_, n)| i128::from(*n)).sum()).collect();
        let sum: i128 = totals.iter().sum();
        let shards: std::collections::BTreeSet<_> = fleet.iter().flatten().map(|(shard, _)| shard).collect();
        let (want, count) = match rule {
            _ if totals.is_empty() => (0, 0),
            MergeRule::Sum => (sum, shards.len()),
            MergeRule::None => (sum, totals.len()),
            MergeRule::Max => (*totals.iter().max().unwrap(), 1),
            MergeRule::Min => (*totals.iter().min().unwrap(), 1),
            MergeRule::Avg => (sum.signum() * sum.unsigned_abs().div_ceil(totals.len() as u128).cast_signed(), 1),
        };
        prop_assert_eq!((got, items.len()), (want, count));
    }
}

/// Thousandths by object.
type Values = BTreeMap<String, i32>;

#[derive(Clone, Debug)]
enum Fate {
    Answers(Values),
    Fails { last_answer: Option<Values> },
}

fn fleets() -> impl Strategy<Value = Vec<(String, Fate)>> {
    let values = || prop::collection::btree_map("[a-c]", any::<i32>(), 0..3);
    let fate = prop_oneof![
        2 => values().prop_map(Fate::Answers),
        1 => prop::option::of(values()).prop_map(|last_answer| Fate::Fails { last_answer }),
    ];
    prop::collection::btree_map("m[0-9]", fate, 0..6).prop_map(Vec::from_iter).prop_shuffle()
}

fn tally(policy: OnFailure, fleet: &[(String, Fate)]) -> Tally {
    // The family of a sum depends on the order of its terms, so the terms differ in family.
    let spelled = |value: &i32| format!("{value}{}", if value % 2 == 0 { "m" } else { "e-3" });
    let pods = |values: &Values| values.iter().map(|(name, value)| pod(name, &spelled(value))).collect();
    let reports = fleet.iter().map(|(member, fate)| match fate {
        Fate::Answers(values) => answered(member, pods(values)),
        Fate::Fails { last_answer } => failed(member, last_answer.as_ref().map(pods)),
    });
    Tally::new(policy, reports.collect())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_result_does_not_depend_on_arrival_order(
        fleet in fleets(),
        policy in prop::sample::select(&OnFailure::ALL),
        rule in prop::sample::select(&MergeRule::ALL),
    ) {
        let mut in_order = fleet.clone();
        in_order.sort_by(|a, b| a.0.cmp(&b.0));
        let (shuffled, sorted) = (tally(policy, &fleet), tally(policy, &in_order));
        prop_assert_eq!(items(&shuffled, rule, "v1beta2"), items(&sorted, rule, "v1beta2"));
        prop_assert_eq!(shuffled.details(), sorted.details());
    }

    #[test]
    fn a_reply_is_exact_and_names_every_failed_member(
        fleet in fleets(),
        policy in prop::sample::select(&OnFailure::ALL),
    ) {
        let (mut want, mut failures, mut coverage) = (BTreeMap::new(), Vec::new(), Coverage::Whole);
        for (member, fate) in &fleet {
            let counted = match fate {
                Fate::Answers(values) => Some(values),
                Fate::Fails { last_answer } => {
                    let held = last_answer.as_ref().filter(|_| policy == OnFailure::Hold);
                    coverage = coverage.max(held.map_or(Coverage::Short, |_| Coverage::Held));
                    failures.push(member);
                    held
                }
            };
            for (name, value) in counted.into_iter().flatten() {
                *want.entry(name.clone()).or_insert(0) += i128::from(*value) * 1_000_000;
            }
        }
        let tally = tally(policy, &fleet);
        let must_fail = !failures.is_empty() && (policy == OnFailure::Fail || want.is_empty());
        let said = match items(&tally, MergeRule::Sum, "v1beta2") {
            Ok(items) => {
                let got = items.iter().map(|item| {
                    let value: Quantity = item["value"].as_str().unwrap().parse().unwrap();
                    (item["describedObject"]["name"].as_str().unwrap().to_owned(), value.nanos())
                });
                prop_assert!(!must_fail && !want.is_empty());
                prop_assert_eq!(got.collect::<Vec<_>>(), Vec::from_iter(want));
                prop_assert_eq!(tally.coverage(), coverage);
                tally.details().warnings().collect()
            }
            Err(MergeError::Unavailable(message)) if must_fail => message,
            Err(MergeError::NotFound(_)) if want.is_empty() && !must_fail => String::new(),
            Err(error) => panic!("{error}"),
        };
        prop_assert_eq!(said.is_empty(), failures.is_empty());
        prop_assert!(failures.iter().all(|member| said.contains(*member)), "{}", said);
    }
}
