//! The steps of a query that do no I/O, for ten members of a hundred pods: `cargo bench --bench steps`.

#![allow(clippy::unwrap_used)]

use std::hint::black_box;
use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fleet_metrics::model::answer::{Answer, Items};
use fleet_metrics::model::merge::{self, Outcome, Report, Tally};
use fleet_metrics::model::query::{Api, MemberQuery, MergeRule, OnFailure, Query, Via};

const MEMBERS: usize = 10;
const PODS: usize = 100;

/// In the order of fields that Go's adapters write. Each item has a UID.
fn reply(suffix: usize) -> String {
    let item = |pod: usize| {
        let name = format!("web-7d9f8c6b5-{:05x}-{suffix}", pod * 2_654_435_761 % 0xf_ffff);
        let object = format!(
            r#"{{"kind":"Pod","namespace":"shop","name":"{name}","uid":"{pod:036}","apiVersion":"/v1"}}"#
        );
        let rest = r#""metric":{"name":"rps","selector":null},"timestamp":"2026-01-01T00:00:00Z""#;
        format!(r#"{{"describedObject":{object},{rest},"value":"{}m"}}"#, 1500 + 7 * pod)
    };
    let items = (0..PODS).map(item).collect::<Vec<_>>().join(",");
    format!(
        r#"{{"kind":"MetricValueList","apiVersion":"custom.metrics.k8s.io/v1beta2","metadata":{{}},"items":[{items}]}}"#
    )
}

fn steps(criterion: &mut Criterion) {
    let query = Query::from_url(Api::Custom, "namespaces/shop/pods/*/rps").unwrap();
    let member_query = MemberQuery::for_adapter(&query, Via::default());
    let parse = |body: &String| Items::parse(&member_query, body.as_bytes(), usize::MAX).unwrap();
    let tally = |bodies: &[String]| {
        let report = |(member, body): (usize, _)| Report {
            member: member.to_string().into(),
            outcome: Outcome::Answered(Arc::new(Answer { items: parse(body), ..Answer::default() })),
        };
        Tally::new(OnFailure::Hold, bodies.iter().enumerate().map(report).collect())
    };
    let distinct: Vec<_> = (0..MEMBERS).map(reply).collect();
    let mut group = criterion.benchmark_group("items");
    group.throughput(Throughput::Elements((MEMBERS * PODS) as u64));
    group.bench_function("parse", |bencher| {
        bencher.iter(|| distinct.iter().map(parse).map(black_box).count());
    });
    // Merging and encoding are one pass. Same-named pods make it mostly the first, and distinct ones mostly the second.
    for (name, tally) in [("merge", tally(&vec![reply(0); MEMBERS])), ("encode", tally(&distinct))] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| merge::reply(&tally, &query.target, MergeRule::Sum, "v1beta2").unwrap());
        });
    }
}

criterion_group!(benches, steps);
criterion_main!(benches);
