use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::format::{MAX_JSON_SIZE, MAX_PACKED_SIZE};
use super::*;
use crate::fleet::held::cache::AnswerCache;
use crate::fleet::held::cache::tests::{MINUTE, answer, cache, cluster, member_query};
use crate::model::query::{Api, Expect, MemberQuery, MergeRule, OnFailure, Query, Via};

const ROOMY: usize = 256 << 20;

fn pack(from: &AnswerCache, now: Moment) -> fit::Packed {
    fit::pack(from, &Identities::default(), now).unwrap()
}

fn absorb(into: &AnswerCache, data: &Data, now: Moment) -> Result<(), Unusable> {
    let (_, questions) = Document::unpack(data, now)?.unwrap().into_parts(into.retention);
    questions.for_each(|remembered| into.absorb(remembered, now));
    Ok(())
}

fn absorbed(into: AnswerCache, data: &Data, now: Moment) -> Result<AnswerCache, Unusable> {
    absorb(&into, data, now).map(|()| into)
}

/// The `new` one starts from the Secret, some time after the `old` one has stopped.
pub async fn replace_replica(old: &Fleet, new: Arc<Fleet>, after: Duration) -> Arc<Fleet> {
    let data = pack(&old.cache, Moment::now()).data;
    tokio::time::advance(after).await;
    absorb(&new.cache, &data, Moment::now()).unwrap();
    new
}

fn data_of(format: &str, json: &[u8]) -> Data {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(json).unwrap();
    let entries = [("format", format.into()), ("memory.json.gz", encoder.finish().unwrap())];
    entries.map(|(key, bytes): (_, Vec<u8>)| (key.into(), BASE64_STANDARD.encode(bytes).into())).into()
}

/// What a release has written, later ones must read. Here the cluster with the UID `east` has a value for `shop`.
const FORMAT_1: &str = r#"{"writtenAt": 7000001, "uids": {}, "clusters": ["3910cd761ff01dd2af286cccf9969ecc"], "questions": [
    {"group": "custom.metrics.k8s.io", "path": "/namespaces/shop/pods/*/m1", "via": "",
     "histories": [[0, {"askedAt": 7000001, "valueAt": 7000001, "emptyMillis": 0}]],
     "answers": [[0, {"at": 7000001, "coverage": "whole", "warnings": [], "reply": {
        "kind": "MetricValueList", "apiVersion": "custom.metrics.k8s.io/v1beta2",
        "items": [{"describedObject": {"namespace": "shop", "name": "web"}, "value": "40"}]}}]]}]}"#;

#[test]
fn a_stored_secret_is_read_and_one_that_is_unsound_yields_no_value() {
    let now = Moment::EARLIEST + 117 * MINUTE;
    let recalled = |data: Data| {
        Ok(absorbed(cache(ROOMY), &data, now)?.recalls(cluster("east"), &member_query("shop", 1), now))
    };
    let edited = |from: &str, to: &str| data_of("1", FORMAT_1.replace(from, to).as_bytes());
    let mut cut = data_of("1", FORMAT_1.as_bytes());
    cut.entry("memory.json.gz".into()).and_modify(|text| *text = text[..200].into());
    for (data, want) in [
        (data_of("1", FORMAT_1.as_bytes()), Ok((true, Some("web".into())))),
        (data_of("2", FORMAT_1.as_bytes()), Err(Unusable::Later)),
        (data_of("one", FORMAT_1.as_bytes()), Err(Unusable::Damaged)),
        (data_of("1", b"[]"), Err(Unusable::Damaged)),
        (cut, Err(Unusable::Damaged)),
        (Data::from([("other".into(), "eA==".into())]), Err(Unusable::Damaged)),
        (data_of("1", &vec![b' '; 2 * MAX_JSON_SIZE]), Err(Unusable::Huge)),
        (edited("7000001", "8000001"), Err(Unusable::Future)),
        (edited("\"at\": 7000001", "\"at\": 8000001"), Ok((true, None))),
        (edited("\"valueAt\": 7000001", "\"valueAt\": 8000001"), Ok((false, Some("web".into())))),
        (edited("7000001", "1"), Ok((false, None))),
        // That release had given up on the value, and one that expects it for longer has not.
        (edited("\"emptyMillis\": 0", "\"emptyMillis\": 900000"), Ok((false, Some("web".into())))),
        (
            data_of(
                "1",
                FORMAT_1
                    .replace("0}]],", "900000}]],")
                    .replace("\"uids", "\"expectsTotalsLonger\": true, \"uids")
                    .as_bytes(),
            ),
            Ok((true, Some("web".into()))),
        ),
        (edited("[[0, {\"at\"", "[[0, null], [0, {\"at\""), Ok((true, Some("web".into())))),
        (edited("[[0,", "[[1,"), Ok((false, None))),
        (edited("\"namespace\": \"shop\"", "\"namespace\": \"bank\""), Ok((true, None))),
        (edited("/shop/pods", "/bank/../shop/pods"), Ok((false, None))),
    ] {
        assert_eq!(recalled(data), want);
    }
}

#[test]
fn the_newer_answer_wins_whichever_replica_has_it() {
    let (start, east, asked) = (Moment::now(), cluster("east"), member_query("shop", 1));
    let replica = |pod, at| {
        let replica = cache(ROOMY);
        replica.see(east, &asked, &answer(pod), at);
        replica
    };
    let (old, new, now) = (|| replica("old", start), || replica("new", start + MINUTE), start + 2 * MINUTE);
    for (reader, writer) in [(old(), new()), (new(), old())] {
        let reader = absorbed(reader, &pack(&writer, now).data, now).unwrap();
        assert_eq!(reader.recalls(east, &asked, now), (true, Some("new".into())));
    }
}

#[test]
fn a_question_for_a_nested_hub_is_restored_as_itself() {
    let via = Via::from_text("a/b, c/d").unwrap();
    for (api, url) in [
        (Api::Custom, "namespaces/a/pods/*/m?labelSelector=x%3Dy"),
        (Api::Custom, "nodes/*/m?fleetmetricsTotal=true"),
        (Api::Resource, "nodes/n"),
    ] {
        let query = Query::from_url(api, url).unwrap();
        let nested =
            MemberQuery::for_nested_hub(&query, via.clone(), MergeRule::None, OnFailure::Skip, Expect::All);
        let restored = MemberQuery::restore(api, nested.tail(), via.clone()).unwrap();
        assert_eq!((&restored, restored.nested_rule), (&nested, Some(MergeRule::None)));
    }
}

#[test]
fn when_room_is_short_idle_questions_go_and_then_the_answers_of_the_namespace_that_has_most() {
    let (writer, start, east, mut rng) =
        (cache(ROOMY), Moment::now(), cluster("east"), fastrand::Rng::with_seed(1));
    let mut large =
        || answer(&std::iter::repeat_with(|| rng.alphanumeric()).take(20_000).collect::<String>());
    let now = start + 3 * MINUTE;
    writer.see(east, &member_query("idle", 0), &large(), start);
    writer.see(east, &member_query("idle", 1), &large(), start);
    // The largest, and so the first to go if it were not standing in.
    let failed = answer(&large().items.custom().next().unwrap().name.repeat(2));
    writer.see(east, &member_query("busy", 100), &failed, start);
    writer.recalls(east, &member_query("busy", 100), now);
    writer.see(east, &member_query("quiet", 0), &large(), now);
    for metric in 0..100 {
        writer.see(east, &member_query("busy", metric), &large(), now);
    }
    let packed = pack(&writer, now);
    assert!((MAX_PACKED_SIZE / 2..=MAX_PACKED_SIZE).contains(&packed.size), "{}", packed.size);

    let reader = absorbed(cache(ROOMY), &packed.data, now).unwrap();
    let recalled = |namespace, metric| reader.recalls(east, &member_query(namespace, metric), now);
    let held = (0..100).filter(|metric| recalled("busy", *metric).1.is_some()).count();
    assert!(recalled("quiet", 0).1.is_some() && recalled("idle", 0).1.is_none());
    assert!(matches!(recalled("busy", 100), (true, Some(_))), "what stands in was not the last to go");
    assert!((0..100).all(|metric| recalled("busy", metric).0), "an expectation went before an answer");
    assert_eq!((packed.dropped_answers, held < 100), (100 - held + 2, true));
}

#[test]
fn every_answer_and_history_that_a_release_stored_is_read() {
    let json = include_str!("../../../../tests/data/stored/73e1a74-held.json");
    let stored: serde_json::Value = serde_json::from_str(json).unwrap();
    let now = Moment::EARLIEST + Duration::from_millis(stored["writtenAt"].as_u64().unwrap());
    let document = Document::unpack(&data_of("1", json.as_bytes()), now).unwrap().unwrap();
    let read: Vec<_> = document.into_parts(cache(ROOMY).retention).1.collect();
    let length = |list: &serde_json::Value| list.as_array().unwrap().len();
    let sizes = stored["questions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| (length(&one["histories"]), length(&one["answers"])));
    assert_eq!(
        read.iter().map(|one| (one.histories.len(), one.answers.len())).collect::<Vec<_>>(),
        sizes.collect::<Vec<_>>()
    );

    let of_web = read
        .iter()
        .find(|one| one.member_query.tail().ends_with("cpu") && one.member_query.tail().contains("web"))
        .unwrap();
    let loads = of_web.answers.iter().map(|(_, kept)| kept.answer.items.load().unwrap().0);
    let mut loads: Vec<_> =
        loads.map(|load| (load.counted.pods, load.usage * 100 / load.counted.requests)).collect();
    loads.sort_unstable();
    assert_eq!(loads, [(1, 60), (2, 60), (3, 60)]);
}
