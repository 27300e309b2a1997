//! Values that an HPA cannot hold. It keeps 64 bits of thousandths, which wrap around without an error.

use serde::Deserialize;

use super::{Json, Tally};
use crate::base::quantity::Quantity;

/// For `reply`, which is what `tally` was merged into. An HPA adds up the items of a list, so their total counts too.
pub fn overflow_warning(tally: &Tally, reply: &Json) -> Option<String> {
    #[derive(Deserialize)]
    struct List {
        items: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Item {
        value: String,
    }

    // No rule gives more than this, so the reply seldom has to be read.
    let samples = tally.contributions().ok()?.iter().flat_map(|from| from.answer.items.samples());
    let bound =
        samples.fold(0, |sum: i128, sample| sum.saturating_add(sample.value.nanos().saturating_abs()));
    if Quantity::from_nanos(bound).fits_hpa() {
        return None;
    }
    let List { items } = serde_json::from_slice(&reply.to_vec()).ok()?;
    let values: Vec<Quantity> = items.iter().filter_map(|item| item.value.parse().ok()).collect();
    let total = values.iter().fold(0, |sum: i128, value| sum.saturating_add(value.nanos()));
    let (what, value) = match values.iter().find(|value| !value.fits_hpa()) {
        Some(value) => ("the value", *value),
        None => ("the items' total", Some(Quantity::from_nanos(total)).filter(|total| !total.fits_hpa())?),
    };
    Some(format!(
        "{what} {value} is beyond the 9.2P that an HPA can hold, so it would wrap around; use a larger unit"
    ))
}
