//! Whatever the reader of custom metrics accepts, serde_json reads alike.
#![no_main]

use fleet_metrics::model::answer::custom::differential::Readings;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let readings = Readings::of(text);
    assert!(readings.agree(), "{readings:#?}");
});
