//! The quick parser against the plain one, from the seeds of the `pattern` fuzz target.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::model::answer::custom::differential::Readings;

const SEEDS: [&str; 4] = [
    include_str!("../../../../../tests/fuzz/seeds/pattern/bare.json"),
    include_str!("../../../../../tests/fuzz/seeds/pattern/one-pod.json"),
    include_str!("../../../../../tests/fuzz/seeds/pattern/v1beta1.json"),
    include_str!("../../../../../tests/fuzz/seeds/pattern/v1beta2.json"),
];

const INSERTS: &str = r#"["\\,:{}\[\] \n\x00\x1f0-9a-zé-]{0,2}|\\u0031|\\"|null|"uid":"v",|"items":\[\],"#;

#[test]
fn every_seed_takes_the_quick_way() {
    for seed in SEEDS {
        let [readings, ..] = Readings::of(seed, usize::MAX);
        assert!(readings.quick.is_some() && readings.agree(), "{seed}");
    }
}

#[test]
fn an_inner_list_is_not_taken_for_the_items() {
    let nested = SEEDS[0].replace(r#"{},"items""#, r#"{"items""#).replace("],", "]},");
    let [readings, ..] = Readings::of(&nested, usize::MAX);
    assert_eq!((readings.quick, readings.plain.map(|list| list.len())), (None, Ok(0)));
}

#[test]
fn both_refuse_the_same_lists_for_their_weight() {
    let [readings, ..] = Readings::of(SEEDS[0], usize::MAX);
    let weight = readings.plain.unwrap().weight();
    for (limit, fits) in [(weight, true), (weight - 1, false)] {
        let [readings, ..] = Readings::of(SEEDS[0], limit);
        assert_eq!((readings.quick.is_some(), readings.plain.is_ok()), (fits, fits));
    }
}

#[test]
fn both_agree_on_where_every_string_ends() {
    for (place, _) in SEEDS[0].match_indices('"') {
        for new in ["\"", "\\", "\\\"", "\\u0031", "\n", "\x1f", " ", "0"] {
            let mut text = SEEDS[0].to_owned();
            text.insert_str(place, new);
            assert!(Readings::of(&text, usize::MAX).iter().all(Readings::agree), "{text}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, ..crate::base::testing::seeded() })]

    #[test]
    fn whatever_it_accepts_the_plain_parser_reads_alike(
        seed in select(&SEEDS[..]),
        edits in prop::collection::vec((any::<Index>(), 0..3usize, INSERTS), 1..3),
    ) {
        let mut text = seed.to_owned();
        for (place, length, new) in edits {
            let start = place.index(text.len());
            if text.get(start..start + length).is_some() {
                text.replace_range(start..start + length, &new);
            }
        }
        prop_assert!(Readings::of(&text, usize::MAX).iter().all(Readings::agree), "{text}");
    }
}
