//! Members get a selector in its printed form, so that must mean the same.
#![no_main]

use fleet_metrics::base::selector::Selector;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<Selector>() {
        Ok(selector) => assert_eq!(selector.to_string().parse(), Ok(selector)),
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
});
