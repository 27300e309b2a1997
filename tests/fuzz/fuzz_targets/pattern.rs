//! The quick way through a long list gives the plain parser's values, or leaves the list to it.
#![no_main]

use fleet_metrics::model::answer::custom::differential::Readings;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Spaces after a short list make it long enough for the quick way.
    let padded = format!("{text:1024}");
    // The smaller limit is reached partway through a list.
    for max_weight in [usize::MAX, text.len() / 2] {
        for readings in Readings::of(&padded, max_weight) {
            assert!(readings.agree(), "{readings:#?}");
        }
    }
});
