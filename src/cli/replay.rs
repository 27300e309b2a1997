//! `fleet-metrics replay`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{IsTerminal, Read, Write, stderr, stdout};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::Value;
use tabwriter::TabWriter;

use super::print::safe;
use crate::base::duration;
use crate::base::text::decode;
use crate::model::recorded::{self, Column, MAX_FILE_SIZE};
use crate::sim::replay::{Manifests, Outage, Outcome, Progress, Scenario, report};

pub(super) const EXAMPLES: &str = "\
It needs no cluster. A file may have up to 128 MiB, and days times members may be up to 10,000.

Examples:
  fleet-metrics replay load.csv -f web.yaml --report web.html
  fleet-metrics replay range.json --member-label cluster -f web.yaml --fail east=2026-01-03T12:00:00Z..2026-01-03T18:00:00Z";

const QUIET_FOR: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Flags {
    /// CSV with a column of times and one for each member, in the unit of the HPA's metric; or Prometheus's JSON for a range query
    #[arg(value_name = "LOAD")]
    load: PathBuf,
    /// Manifests with a FleetWorkload, its HPA, and any FleetMetric whose forecast that reads. - is standard input; repeatable
    #[arg(long, short, value_name = "PATH", required = true)]
    filename: Vec<PathBuf>,
    /// The label of series that names their member
    #[arg(long, value_name = "LABEL")]
    member_label: Option<String>,
    /// Which of the HPA's metrics the load is of [default: a forecast, else the first]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// A member's label, for selectors and for spare; repeatable
    #[arg(long, value_name = "MEMBER:KEY=VALUE", value_parser = label)]
    label: Vec<[String; 3]>,
    /// The bounds of a member's own HPA [default: its part of those of the FleetWorkload's]; repeatable
    #[arg(long, value_name = "MEMBER=MIN..MAX", value_parser = bounds)]
    bounds: Vec<(String, (u32, u32))>,
    /// How long a pod takes to get ready
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = up_to_a_day)]
    start_up: Duration,
    /// How late the metric is
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = up_to_a_day)]
    delay: Duration,
    /// What a pod can serve, as a multiple of its target
    #[arg(long, value_name = "NUMBER", default_value = "1.25", value_parser = multiple)]
    capacity: f64,
    /// Lose a member between two times. Its load goes to the others in proportion; repeatable
    #[arg(long, value_name = "MEMBER=FROM..TO", value_parser = outage)]
    fail: Vec<Outage>,
    /// Write a page with plots, which needs no network
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print JSON in place of the table
    #[arg(long, short, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
}

fn label(text: &str) -> Result<[String; 3], &'static str> {
    let parts = text.rsplit_once(':').and_then(|(member, label)| Some((member, label.split_once('=')?)));
    parts.map(|(member, (key, value))| [member, key, value].map(Into::into)).ok_or("write MEMBER:KEY=VALUE")
}

/// From `MEMBER=FROM..TO`.
fn range(text: &str) -> Option<(&str, (&str, &str))> {
    text.rsplit_once('=').and_then(|(member, range)| Some((member, range.split_once("..")?)))
}

fn bounds(text: &str) -> Result<(String, (u32, u32)), &'static str> {
    let parts = range(text)
        .and_then(|(member, (least, most))| Some((member.into(), (least.parse().ok()?, most.parse().ok()?))));
    parts.filter(|(_, (least, most))| least <= most).ok_or("write MEMBER=MIN..MAX, with MIN not above MAX")
}

fn up_to_a_day(text: &str) -> anyhow::Result<Duration> {
    Some(duration::parse(text)?)
        .filter(|length| *length <= Duration::from_hours(24))
        .context("it may be 24h at most")
}

fn multiple(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| (0.01..=1000.0).contains(number))
        .ok_or("write a number from 0.01 to 1000")
}

fn outage(text: &str) -> Result<Outage, &'static str> {
    let (member, (from, to)) = range(text).ok_or("write MEMBER=FROM..TO")?;
    let (from, to) =
        recorded::time(from).zip(recorded::time(to)).ok_or("write times such as 2026-01-03T12:00:00Z")?;
    if from < to {
        Ok(Outage { member: member.into(), seconds: from..to })
    } else {
        Err("FROM must be before TO")
    }
}

fn read(path: &Path, limit: u64) -> anyhow::Result<Vec<u8>> {
    let (file, mut bytes) =
        (File::open(if path == "-" { Path::new("/dev/stdin") } else { path })?, Vec::new());
    let fits =
        file.metadata()?.len() <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
    ensure!(fits, "it is larger than {} MiB", limit >> 20);
    Ok(bytes)
}

pub(super) fn read_load(path: &Path, member_label: Option<&str>) -> anyhow::Result<Vec<Column>> {
    let columns = read(path, MAX_FILE_SIZE).and_then(|bytes| recorded::read(&bytes, member_label));
    columns.with_context(|| format!("cannot read {}", path.display()))
}

fn read_manifests(path: &Path) -> anyhow::Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&decode(&read(path, 4 << 20)?).0)?)
}

/// On a terminal it is one line that changes. Elsewhere there is a line for each tenth.
fn progress() -> impl FnMut(Progress<'_>) {
    let (began, is_terminal, mut next) = (Instant::now(), stderr().is_terminal(), 0.0);
    move |Progress { done, .. }| {
        if done >= next {
            next += if is_terminal { 0.01 } else { 0.1 };
            if began.elapsed() > QUIET_FOR {
                _ = write!(
                    stderr(),
                    "replayed {:.0}%{}",
                    done * 100.0,
                    if is_terminal { '\r' } else { '\n' }
                );
            }
        }
    }
}

pub(super) fn write_report(path: &Path, scenario: &Scenario, outcome: &Outcome) -> anyhow::Result<()> {
    std::fs::write(path, report(scenario, outcome)?)
        .with_context(|| format!("cannot write {}", path.display()))
}

pub(super) fn run(flags: &Flags) -> anyhow::Result<()> {
    let mut documents = Vec::new();
    for path in &flags.filename {
        documents.extend(read_manifests(path).with_context(|| format!("cannot read {}", path.display()))?);
    }
    let real = |path: &PathBuf| path.canonicalize().ok();
    let is_input = |report: PathBuf| {
        flags.filename.iter().chain([&flags.load]).filter_map(real).any(|input| input == report)
    };
    ensure!(!flags.report.as_ref().and_then(real).is_some_and(is_input), "--report would overwrite an input");
    let mut labels = BTreeMap::<_, BTreeMap<_, _>>::new();
    for [member, key, value] in flags.label.iter().cloned() {
        labels.entry(member).or_default().insert(key, value);
    }
    let scenario = Scenario {
        manifests: Manifests::new(&documents, flags.metric.as_deref())?,
        load: read_load(&flags.load, flags.member_label.as_deref())?,
        labels,
        bounds: flags.bounds.iter().cloned().collect(),
        outages: flags.fail.clone(),
        start_up: flags.start_up,
        delay: flags.delay,
        capacity: flags.capacity,
    };
    let outcome = scenario.run(progress())?;
    if flags.output.is_some() {
        writeln!(stdout(), "{}", serde_json::to_string_pretty(&outcome)?)?;
    } else {
        let mut table = TabWriter::new(stdout()).padding(3);
        writeln!(table, "SCALED BY\tPOD-HOURS\tUNSERVED")?;
        for (side, score) in [
            ("the FleetWorkload", outcome.all.fleet),
            ("an HPA in each member", outcome.all.hpa_in_each_member),
        ] {
            writeln!(table, "{side}\t{}\t{}", score.pod_hours_text(), score.unserved_text())?;
        }
        writeln!(table, "\n{}", outcome.sentence())?;
        for note in &outcome.notes {
            writeln!(table, "Note: {}", safe(note))?;
        }
        table.flush()?;
    }
    flags.report.as_ref().map_or(Ok(()), |path| write_report(path, &scenario, &outcome))
}
