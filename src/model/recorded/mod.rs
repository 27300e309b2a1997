//! Load that was recorded, as people have it: a table in CSV, or Prometheus's JSON for a range query.

mod cell;
mod table;

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};

pub use cell::time;

use super::promql::{self, Labelled};
use crate::base::text::{decode, quoted};

pub const MAX_FILE_SIZE: u64 = 128 << 20;
const MAX_COLUMNS: usize = 1000;

/// One member's load.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// By seconds since 1970, which rise. There is at least one.
    pub points: Vec<(i64, f64)>,
}

/// In name order. `member_label` is the label of series that names their member.
pub fn read(bytes: &[u8], member_label: Option<&str>) -> anyhow::Result<Vec<Column>> {
    let (text, is_malformed) = decode(bytes);
    ensure!(!is_malformed, "it is not UTF-8: save it as CSV UTF-8");
    let mut columns = if text.trim_start().starts_with('{') {
        series(&text, member_label)?
    } else {
        table::read(&text, member_label)?
    };
    ensure!(!columns.is_empty(), "it has no values");
    ensure!(columns.len() <= MAX_COLUMNS, "it has more than {MAX_COLUMNS} members");
    columns.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(columns)
}

/// A member's series are added up.
fn series(json: &str, member_label: Option<&str>) -> anyhow::Result<Vec<Column>> {
    let all =
        promql::matrix(json.as_bytes()).map_err(|why| anyhow::anyhow!("as Prometheus's JSON, {why}"))?;
    let (mut members, is_alone) = (BTreeMap::<_, BTreeMap<_, f64>>::new(), all.len() == 1);
    for Labelled { labels, points } in all {
        let keys = || quoted(&labels.keys().cloned().collect::<Vec<_>>().join(", "));
        let name = match member_label {
            Some(label) => labels
                .get(label)
                .with_context(|| format!("a series has no label {}, only {}", quoted(label), keys()))?,
            None if is_alone => table::UNNAMED,
            None => bail!("say with --member-label which of these labels names the member: {}", keys()),
        };
        for (at, value) in points {
            let at = cell::second(at).with_context(|| format!("{at} is no time"))?;
            ensure!(value >= 0.0, "{} has the value {value}, and load cannot be negative", quoted(name));
            *members.entry(name.to_owned()).or_default().entry(at).or_default() += value;
        }
    }
    Ok(members
        .into_iter()
        .map(|(name, points)| Column { name, points: points.into_iter().collect() })
        .collect())
}

#[cfg(test)]
mod tests;
