//! A member's reply is refused in printable words, or merges into a reply that a hub above would accept.
#![no_main]

use std::sync::Arc;

use fleet_metrics::model::answer::catalog::Catalog;
use fleet_metrics::model::answer::{Answer, Items, status_message};
use fleet_metrics::model::merge::{self, Outcome, Report, Tally};
use fleet_metrics::model::query::{Api, Expect, MemberQuery, MergeRule, OnFailure, Query, Via};

const QUERIES: [(Api, &str); 7] = [
    (Api::Custom, "namespaces/shop/pods/*/rps"),
    (Api::Custom, "namespaces/shop/pods/a/rps"),
    (Api::Custom, "pods/*/rps"),
    (Api::External, "namespaces/shop/queue"),
    (Api::Resource, "pods"),
    (Api::Resource, "namespaces/shop/pods/a"),
    (Api::Resource, "nodes"),
];

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    drop(status_message(body));
    for (api, url) in QUERIES {
        drop(Catalog::parse(api, body, |_| true));
        let query = Query::from_url(api, url).unwrap();
        match Items::parse(&MemberQuery::for_adapter(&query, Via::default()), body, usize::MAX) {
            Ok(items) => merge_with_itself(&query, items),
            Err(failure) => assert!(failure.to_string().bytes().all(|byte| matches!(byte, b' '..=b'~'))),
        }
    }
});

fn merge_with_itself(query: &Query, items: Items) {
    let outcome = Outcome::Answered(Arc::new(Answer { items, ..Answer::default() }));
    let reports = ["east", "west"].map(|member| Report { member: member.into(), outcome: outcome.clone() });
    let tally = Tally::new(OnFailure::Hold, reports.into());
    drop(merge::rows(&tally, &query.target, "v1"));
    for rule in MergeRule::ALL {
        let Ok(json) = merge::reply(&tally, &query.target, rule, query.target.api().versions()[0]) else {
            continue;
        };
        let member_query =
            MemberQuery::for_nested_hub(query, Via::default(), rule, OnFailure::Hold, Expect::default());
        // A hub is asked for a named pod as a list, which is not what was merged here.
        if member_query.target == query.target
            && let Err(failure) = Items::parse(&member_query, &json.to_vec(), usize::MAX)
        {
            // Two halves of the one value that means NaN add up to it.
            assert!(failure.to_string().contains("NaN"), "{failure}");
        }
    }
}
