//! `fleet-metrics forecast`.

use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use k8s_openapi::jiff::Timestamp;

use super::replay::read_load;
use crate::base::duration;
use crate::model::recorded::Column;
use crate::scaling::forecast::Ahead;
use crate::sim::replay::forecast_by_minute;

pub(super) const EXAMPLE: &str = "\
It prints timestamp,value for each minute. Each row uses only the input up to its own time.

Example:
  fleet-metrics forecast requests.csv --ahead 5m";

const MAX_DAYS: i64 = 3660;

#[derive(clap::Args)]
pub(super) struct Flags {
    /// A CSV of times and values, or Prometheus's JSON for one series
    file: PathBuf,
    /// How long a pod takes to start, from 1m to 1h
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = ahead)]
    ahead: Ahead,
}

fn ahead(text: &str) -> anyhow::Result<Ahead> {
    duration::parse(text)?.try_into().map_err(anyhow::Error::msg)
}

pub(super) fn run(flags: &Flags) -> anyhow::Result<()> {
    let columns = read_load(&flags.file, None)?;
    let [Column { points, .. }] = &columns[..] else {
        bail!("{} has {} columns of values, and a forecast is of one", flags.file.display(), columns.len());
    };
    let days = points.first().zip(points.last()).map_or(0, |(first, last)| (last.0 - first.0) / 86_400);
    ensure!(days <= MAX_DAYS, "{} spans {days} days, and may span {MAX_DAYS} at most", flags.file.display());
    let mut out = BufWriter::new(stdout().lock());
    writeln!(out, "timestamp,value")?;
    for (second, value) in forecast_by_minute(points, flags.ahead) {
        writeln!(out, "{},{value}", Timestamp::from_second(second)?)?;
    }
    Ok(out.flush()?)
}
