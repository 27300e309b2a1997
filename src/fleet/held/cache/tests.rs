use super::*;
use crate::model::answer::custom::{About, List};
use crate::model::answer::{Items, Sample};
use crate::model::query::{Api, Query, Via};

pub const MINUTE: Duration = Duration::from_mins(1);

pub fn cache(max_held_size: usize) -> AnswerCache {
    let settings = Settings::one_off(Vec::new(), MINUTE);
    AnswerCache::new(&Settings { retention: Retention::default(), max_held_size, ..settings }, Arc::default())
}

pub fn cluster(uid: &str) -> ClusterKey {
    crate::fleet::Cluster::named(uid).key
}

pub fn member_query(namespace: &str, metric: usize) -> Arc<MemberQuery> {
    let query = Query::from_url(Api::Custom, &format!("namespaces/{namespace}/pods/*/m{metric}")).unwrap();
    Arc::new(MemberQuery::for_adapter(&query, Via::default()))
}

/// Its one pod has this name.
pub fn answer(pod: &str) -> Arc<Answer> {
    let sample = Sample { value: "1".parse().unwrap(), timestamp: None, window_seconds: None };
    let items = Items::Custom(List::of_one(About::default(), pod, sample).unwrap());
    Arc::new(Answer { items, ..Answer::default() })
}

impl AnswerCache {
    /// As a query that gets this value does.
    pub fn see(
        &self,
        cluster: ClusterKey,
        member_query: &Arc<MemberQuery>,
        answer: &Arc<Answer>,
        now: Moment,
    ) {
        self.hold(cluster, member_query, answer, None, now);
        self.note(
            member_query,
            [(cluster, &Seen::Value(Arc::clone(answer)), Terms::default())].into_iter(),
            None,
            now,
        );
    }

    /// Whether a query that now gets no value would miss one, and the pod in what it could hold.
    pub fn recalls(
        &self,
        cluster: ClusterKey,
        member_query: &Arc<MemberQuery>,
        now: Moment,
    ) -> (bool, Option<String>) {
        let (history, _) = self.note(
            member_query,
            [(cluster, &Seen::NotServing(None), Terms::default())].into_iter(),
            None,
            now,
        )[0];
        let held = self.held(cluster, std::slice::from_ref(member_query), Terms::default().hold_for(), now);
        (
            history.is_recent(Terms::default().expect_for()),
            held.map(|held| held.answer.items.custom().next().unwrap().name.into()),
        )
    }
}

#[test]
fn a_value_is_held_and_expected_of_its_own_cluster_and_question_until_nobody_has_asked_for_an_hour() {
    let (cache, start, east, asked) =
        (cache(10_000), Moment::now(), cluster("east"), member_query("shop", 1));
    cache.see(east, &asked, &answer("web"), start);
    assert_eq!(cache.recalls(east, &asked, start + MINUTE), (true, Some("web".into())));
    for (cluster, other) in [
        (cluster("west"), member_query("shop", 1)),
        (east, member_query("shop", 2)),
        (east, member_query("bank", 1)),
    ] {
        assert_eq!(cache.recalls(cluster, &other, start + MINUTE), (false, None));
    }
    assert_eq!(cache.recalls(east, &asked, start + 60 * MINUTE), (true, Some("web".into())));
    cache.sweep(start + 120 * MINUTE);
    assert_eq!((cache.held_bytes(), cache.history_bytes()), (0, 0));
}

#[test]
fn an_answer_that_is_too_large_to_keep_replaces_the_old_one_and_is_still_expected() {
    let (cache, now, east, asked) = (cache(10_000), Moment::now(), cluster("east"), member_query("shop", 1));
    cache.see(east, &asked, &answer("web"), now);
    cache.see(east, &asked, &answer(&"x".repeat(20_000)), now);
    assert_eq!((cache.recalls(east, &asked, now), cache.dropped_answers.get()), ((true, None), 1));
}

#[test]
fn what_was_seen_before_the_uid_was_known_still_counts() {
    let (cache, now, east, asked) = (cache(10_000), Moment::now(), cluster("east"), member_query("shop", 1));
    cache.see(ClusterKey { id: east.address, ..east }, &asked, &answer("web"), now);
    assert_eq!(cache.recalls(east, &asked, now), (true, Some("web".into())));
}

#[test]
fn a_clock_that_is_set_back_does_not_keep_an_answer_young() {
    let (cache, now, east, asked) = (cache(10_000), Moment::now(), cluster("east"), member_query("shop", 1));
    cache.see(east, &asked, &answer("web"), now + 60 * MINUTE);
    assert_eq!(cache.recalls(east, &asked, now).1, None);
}

#[test]
fn an_answer_that_keeps_standing_in_is_kept_and_has_its_age_shown() {
    let (cache, start, east, asked) =
        (cache(10_000), Moment::now(), cluster("east"), member_query("shop", 1));
    cache.see(east, &asked, &answer("web"), start);
    assert_eq!(cache.holds(start + MINUTE).age(east), None);
    for age in (1..100).map(|step| step * 59 * MINUTE) {
        assert_eq!(cache.holds(start + age).age(east), None);
        assert!(cache.recalls(east, &asked, start + age).1.is_some());
        assert_eq!(cache.holds(start + age).age(east), Some(age));
    }
    let now = start + 99 * 59 * MINUTE;
    cache.see(east, &asked, &answer("web"), now);
    assert_eq!(cache.holds(now).age(east), None);
}

#[test]
fn a_flood_in_its_own_namespace_pushes_out_neither_an_answer_that_stands_in_nor_its_expectation() {
    let (cache, start, east, asked) =
        (cache(10_000), Moment::now(), cluster("east"), member_query("shop", 0));
    cache.see(east, &asked, &answer("web"), start);
    let now = start + MINUTE;
    cache.recalls(east, &asked, now);
    for flood in (1..20_000).map(|metric| member_query("shop", metric)) {
        (0..2).for_each(|_| cache.see(east, &flood, &answer("other"), now));
    }
    assert!(cache.dropped_answers.get() > 0 && cache.dropped_histories.get() > 0);
    assert_eq!(cache.recalls(east, &asked, now), (true, Some("web".into())));
}
