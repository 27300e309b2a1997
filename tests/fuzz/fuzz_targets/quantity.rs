//! Whatever parses, and any sum or mean of it, prints as text that reads back as the same number.
#![no_main]

use std::num::NonZeroUsize;

use fleet_metrics::base::quantity::Quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (left, right) = text.split_once(' ').unwrap_or((text, "0"));
    let (Ok(left), Ok(right)) = (left.parse::<Quantity>(), right.parse::<Quantity>()) else { return };
    let sum = left.checked_add(right).unwrap_or(left);
    for value in [left, sum, sum.divided_by(NonZeroUsize::new(3).unwrap())] {
        assert_eq!(value.to_string().parse().map(Quantity::nanos), Ok(value.nanos()));
    }
});
