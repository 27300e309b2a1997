use proptest::prelude::*;
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::base::timestamp::Timestamp;
use crate::model::answer::{Failure, Group};
use crate::model::merge::single_value;
use crate::model::query::{Api, MemberQuery, MergeRule, Query, Via};
use crate::scaling::hpa::{Measure, Pod, PodSample, Resource, Tolerance};

fn goal() -> PodGoal {
    PodGoal { each: "50".parse().unwrap(), unit: Unit::Percent, tolerance: Tolerance::default() }
}

/// Pods that request 200m: those that each use `millicores`, unready ones, and ones with no sample.
fn load(counted: i128, millicores: i128, unready: i128, missing: i128) -> Load {
    let group = |pods| Group { pods, requests: 200 * pods };
    Load {
        counted: group(counted),
        usage: counted * millicores,
        unready: group(unready),
        missing: group(missing),
        assumed: 0,
    }
}

fn pooled(outcomes: Vec<Outcome>, status: &Status, goal: Option<PodGoal>) -> Result<Tally, MergeError> {
    let reports = outcomes
        .into_iter()
        .zip(["east", "west"])
        .map(|(outcome, member)| Report { member: member.into(), outcome });
    pool(
        reports.collect(),
        OnFailure::Hold,
        status,
        (Unit::Percent, goal),
        Described::default(),
        Timestamp::now(),
    )
}

fn served(outcomes: Vec<Outcome>, status: &Status, goal: Option<PodGoal>) -> Result<i128, MergeError> {
    Ok(single_value(&pooled(outcomes, status, goal)?, MergeRule::Sum)?.unwrap().nanos() / 1_000_000)
}

fn of(loads: &[Load], total: u32, goal: Option<PodGoal>) -> Result<i128, MergeError> {
    served(
        loads.iter().map(|load| Outcome::Answered(load.measured_at(Timestamp::now()))).collect(),
        &Status { replicas: Some(total), ..Status::default() },
        goal,
    )
}

#[test]
fn with_a_target_it_proposes_what_utilization_would_and_without_it_unsampled_pods_count_at_the_mean() {
    for (load, plain, proposal) in [
        (load(10, 150, 0, 0), 750, 15),
        (load(10, 107, 0, 0), 530, 10),
        (load(10, 40, 0, 0), 200, 4),
        (load(8, 180, 2, 0), 720, 15),
        (load(8, 40, 2, 0), 160, 4),
        (load(5, 160, 5, 0), 400, 10),
        (load(8, 40, 0, 2), 200, 8),
        (load(5, 100, 0, 5), 500, 10),
        (load(12, 100, 0, 0), 600, 10),
        // The HPA's floats make this 15, where 25 × 28 ÷ 50 is 14.
        (load(25, 56, 0, 0), 700, 15),
    ] {
        assert_eq!(of(&[load], 10, None), Ok(plain * 1000));
        assert_eq!(goal().proposal(of(&[load], 10, Some(goal())).unwrap(), 10), proposal, "{load:?}");
    }
}

#[test]
fn members_are_pooled_before_dividing_and_no_pods_are_no_load() {
    let pods = |usage, requests| Load { counted: Group { pods: 2, requests }, usage, ..Load::default() };
    assert_eq!(of(&[pods(180, 200), pods(600, 2000)], 4, None), Ok(140_000));
    assert_eq!(of(&[Load::default(); 2], 0, Some(goal())), Ok(0));
    assert!(matches!(of(&[load(0, 0, 2, 1)], 3, Some(goal())), Err(MergeError::Unavailable(_))));
}

#[test]
fn it_has_no_value_without_pods_and_never_asks_for_none() {
    for goal in [None, Some(goal())] {
        assert!(matches!(of(&[Load::default(); 2], 9, goal), Err(MergeError::Unavailable(_))));
        assert_eq!(of(&[load(3, 0, 0, 0)], 3, goal), Ok(1));
    }
}

#[test]
fn pods_that_a_held_value_does_not_cover_have_no_sample() {
    let members =
        json!([{"name": "west", "state": "Active", "assigned": 8, "replicas": 8, "readyReplicas": 8}]);
    let status = Status::deserialize(&json!({"replicas": 9, "members": members})).unwrap();
    let held = Held { answer: Load::default().measured_at(Timestamp::now()), age: std::time::Duration::ZERO };
    let outcomes = || {
        let east = Outcome::Answered(load(1, 80, 0, 0).measured_at(Timestamp::now()));
        vec![east, Outcome::Failed(Failure::not_reached(), Some(held.clone()))]
    };
    assert_eq!(goal().proposal(served(outcomes(), &status, Some(goal())).unwrap(), 9), 9);
    assert_eq!(served(outcomes(), &status, None), Ok(360_000));
}

#[test]
fn the_running_pods_of_a_member_with_nothing_held_count_as_at_the_target() {
    let members =
        json!([{"name": "west", "state": "Unreachable", "assigned": 9, "replicas": 9, "readyReplicas": 6}]);
    let status = Status::deserialize(&json!({"replicas": 10, "members": members})).unwrap();
    for (millicores, proposal) in [(100, 10), (200, 14), (25, 7)] {
        let outcomes = vec![
            Outcome::Answered(load(4, millicores, 0, 0).measured_at(Timestamp::now())),
            Outcome::Failed(Failure::not_reached(), None),
        ];
        assert_eq!(goal().proposal(served(outcomes, &status, Some(goal())).unwrap(), 10), proposal);
    }
}

#[test]
fn a_member_that_is_held_after_its_failover_raises_the_total_no_further_than_the_others_ask() {
    let members = json!([{"name": "west", "state": "FailedOver", "assigned": 0, "readyReplicas": 3}]);
    let status = Status::deserialize(&json!({"replicas": 6, "members": members})).unwrap();
    // East's part stays what its pods measure.
    for (millicores, proposal, parts) in [(90, 6, [270, 30]), (10, 4, [30, 132]), (150, 9, [450, 0])] {
        let held =
            Held { answer: load(3, 90, 0, 0).measured_at(Timestamp::now()), age: std::time::Duration::ZERO };
        let outcomes = vec![
            Outcome::Answered(load(6, millicores, 0, 0).measured_at(Timestamp::now())),
            Outcome::Failed(Failure::not_reached(), Some(held)),
        ];
        let tally = pooled(outcomes, &status, Some(goal())).unwrap();
        let items = tally.contributions().unwrap().iter().flat_map(|part| part.answer.items.custom());
        let served: Vec<_> = items.map(|item| item.sample().value.nanos() / 1_000_000).collect();
        assert_eq!(served, parts.map(|part| part * 1000));
        assert_eq!(goal().proposal(served.iter().sum(), 6), proposal);
    }
}

#[test]
fn pods_are_sorted_as_the_hpa_sorts_them() {
    let at = |ago: u64| Timestamp::ago(std::time::Duration::from_secs(ago));
    let query = Query::from_url(Api::Resource, "namespaces/a/pods/p").unwrap();
    let sample = |usages: &[serde_json::Value]| {
        let containers: Vec<_> = usages.iter().map(|usage| json!({"name": "c", "usage": usage})).collect();
        let json = json!({"kind": "PodMetrics", "apiVersion": "metrics.k8s.io/v1beta1", "metadata": {"name": "p", "namespace": "a"},
                          "timestamp": at(0), "window": "30s", "containers": containers});
        Items::parse(
            &MemberQuery::for_adapter(&query, Via::default()),
            json.to_string().as_bytes(),
            usize::MAX,
        )
        .unwrap()
    };
    let both = json!({"cpu": "99000001n", "memory": "100m"});
    let (whole, partial) = (sample(std::slice::from_ref(&both)), sample(&[both, json!({"memory": "0"})]));
    let running = |started, ready: &str, changed| json!({"phase": "Running", "startTime": at(started), "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": at(changed)}]});
    let (counted, unready, missing) = (load(1, 100, 0, 0), load(0, 0, 1, 0), load(0, 0, 0, 1));
    for (status, sample, cpu, memory) in [
        (json!({"phase": "Failed"}), Some(&whole), Load::default(), Load::default()),
        (json!({"phase": "Pending"}), None, unready, unready),
        (running(900, "True", 800), None, missing, missing),
        (running(900, "True", 800), Some(&partial), missing, counted),
        (json!({"phase": "Running"}), Some(&whole), unready, counted),
        (running(100, "False", 50), Some(&whole), unready, counted),
        (running(100, "True", 10), Some(&whole), unready, counted),
        (running(100, "True", 50), Some(&whole), counted, counted),
        (running(900, "False", 890), Some(&whole), unready, counted),
        (running(900, "False", 50), Some(&whole), counted, counted),
    ] {
        let container = json!({"resources": {"requests": {"cpu": "200m", "memory": "200m"}}});
        let pod = Pod::deserialize(&json!({"spec": {"containers": [container]}, "status": status})).unwrap();
        let sorted = Resource::ALL.map(|resource| {
            let mut load = Load::default();
            let sample = sample.and_then(|items| PodSample::of(&items.resource()[0], resource, None));
            load.add_pod(
                pod.group(sample, resource == Resource::Cpu, Timestamp::now()),
                pod.request(resource, None).unwrap(),
            );
            load
        });
        assert_eq!(sorted, [cpu, memory], "{status}");
    }
}

proptest! {
    #![proptest_config(crate::base::testing::seeded())]

    #[test]
    fn pods_in_doubt_never_make_an_overloaded_workload_smaller(
        (counted, millicores, unready, missing) in (1..30i128, 102..900i128, 0..10i128, 0..10i128),
    ) {
        let total = u32::try_from(counted + unready + missing).unwrap();
        let value = of(&[load(counted, millicores, 0, 0), load(0, 0, unready, missing)], total, Some(goal())).unwrap();
        prop_assert!(goal().proposal(value, total) >= total);
    }
}

#[test]
fn without_a_target_pods_that_crash_do_not_count_at_the_mean() {
    let pod = |ready: &str, usage: Option<i128>| {
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        let spec = json!({"containers": [{"resources": {"requests": {"memory": "200m"}}}]});
        let sample = usage.map(|usage| PodSample { usage, at: None, window: std::time::Duration::ZERO });
        SampledPod {
            name: String::new(),
            pod: Pod::deserialize(&json!({"spec": spec, "status": status})).unwrap(),
            sample,
        }
    };
    let (status, pods) = (Status::default(), [pod("True", Some(100)), pod("True", None), pod("False", None)]);
    let seen = Measurement::new(
        &status,
        &Measure::Utilization(Resource::Memory, None),
        false,
        false,
        Timestamp::now(),
    )
    .member("east", &pods);
    let crate::model::merge::Seen::Value(answer) = seen else { panic!("it has no value") };
    assert_eq!(served(vec![Outcome::Answered(answer)], &status, None), Ok(100_000));
}
