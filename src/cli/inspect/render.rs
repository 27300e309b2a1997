//! Readings and explanations as aligned tables.

use std::io::{self, Write};
use std::time::Duration;

use tabwriter::TabWriter;

use super::explain::{Explained, Explanation};
use super::reading::{Part, State};
use super::{AutoscalerKind, Reading};
use crate::base::duration;
use crate::base::text::escape;
use crate::controllers::common::condition::Truth;
use crate::controllers::fleet_workload::schema::{MemberStatus, Status};

/// kubectl's.
const COLUMN_GAP: usize = 3;
const MAX_TEXT_LENGTH: usize = 8192;
const NOTHING: &str = "-";

#[derive(Clone, Copy)]
enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

pub struct Printer<W> {
    pub out: W,
    pub uses_colour: bool,
}

/// Names and causes come from members, and must not be able to move the cursor or break a column.
fn safe(text: &str) -> String {
    escape(text, MAX_TEXT_LENGTH)
}

impl<W: Write> Printer<W> {
    pub fn explanation(&mut self, explanation: &Explanation) -> io::Result<()> {
        let Explanation { kind, namespace, name, scale_target, metrics, workload } = explanation;
        let kind = if *kind == AutoscalerKind::FederatedHpa { "FederatedHPA" } else { "HPA" };
        writeln!(self.out, "{}", safe(&format!("{kind} {namespace}/{name} scales {scale_target}")))?;
        for Explained { r#type, metric, target, reading, .. } in metrics {
            let heading = format!("{type} metric {metric}, target {} {}", target.r#type, target.value);
            writeln!(self.out, "\n{}\n", safe(&heading))?;
            self.reading(reading)?;
            self.remarks("Error", Colour::Red, reading.error.as_slice())?;
        }
        workload.as_ref().map_or(Ok(()), |status| self.shares(metrics, status))
    }

    /// From the metrics' values to a FleetWorkload's total, and on to each member.
    fn shares(&mut self, metrics: &[Explained], status: &Status) -> io::Result<()> {
        writeln!(self.out)?;
        for Explained { metric, target, replicas, reading, .. } in metrics {
            if let (Some(replicas), Some(merged)) = (replicas, reading.merged.first()) {
                writeln!(
                    self.out,
                    "{}",
                    safe(&format!(
                        "{metric} asks for {replicas} replicas: {} at {} each",
                        merged.value, target.value
                    ))
                )?;
            }
        }
        let count = |count: Option<u32>| count.map_or_else(|| NOTHING.into(), |count| count.to_string());
        let (total, ready) = (count(status.replicas), count(status.ready_replicas));
        writeln!(
            self.out,
            "The total is {total}, after the HPA's tolerance, limits and delays. {ready} pods are ready.\n"
        )?;
        let row = |member: &MemberStatus| {
            let state = format!("{:?}", member.state);
            let [share, replicas, ready] =
                [Some(member.assigned), member.replicas, Some(member.ready_replicas)].map(count);
            [
                safe(&member.name),
                state,
                share,
                replicas,
                ready,
                safe(member.message.as_deref().unwrap_or(NOTHING)),
            ]
        };
        self.table(
            ["MEMBER", "STATE", "SHARE", "REPLICAS", "READY", "WHY"],
            &status.members.iter().map(row).collect::<Vec<_>>(),
        )?;
        let unmet = status.conditions.iter().filter(|condition| condition.status != Truth::True);
        let unmet: Vec<_> = unmet
            .map(|condition| {
                format!("the FleetWorkload is not ready ({}): {}", condition.reason, condition.message)
            })
            .collect();
        self.remarks("Warning", Colour::Yellow, &unmet)
    }

    /// All but its error.
    pub fn reading(&mut self, reading: &Reading) -> io::Result<()> {
        let parts: Vec<_> = reading.members.iter().map(|part| self.row(part)).collect();
        self.table(["OBJECT", "MEMBER", "VALUE", "SHARE", "AGE", "STATE"], &parts)?;
        // Pod metrics are not merged, so a second table would only repeat the first.
        if reading.rule.is_some() || parts.is_empty() {
            let rule = reading.rule.unwrap_or(NOTHING);
            let merged: Vec<_> =
                reading.merged.iter().map(|m| [safe(&m.object), rule.into(), m.value.to_string()]).collect();
            if !parts.is_empty() && !merged.is_empty() {
                writeln!(self.out)?;
            }
            self.table(["OBJECT", "MERGE", "VALUE"], &merged)?;
        }
        if !(parts.is_empty() && reading.merged.is_empty()
            || reading.warnings.is_empty() && reading.notes.is_empty())
        {
            writeln!(self.out)?;
        }
        self.remarks("Note", Colour::Green, &reading.notes)?;
        self.remarks("Warning", Colour::Yellow, &reading.warnings)
    }

    /// Only the last column is coloured, where escape codes cannot upset the alignment.
    fn row(&self, part: &Part) -> [String; 6] {
        let or_nothing = |text: Option<String>| text.map_or_else(|| NOTHING.into(), |text| safe(&text));
        let state = match part.state {
            State::Fresh => self.paint(Colour::Green, "fresh"),
            State::Held => self.paint(Colour::Yellow, "held"),
            State::Missing => self.paint(Colour::Red, "missing"),
        };
        [
            or_nothing(part.object.clone()),
            safe(
                &part
                    .origin
                    .as_ref()
                    .map_or_else(|| part.member.clone(), |origin| format!("{}/{origin}", part.member)),
            ),
            or_nothing(part.value.map(|value| value.to_string())),
            or_nothing(part.share.map(|share| format!("{:.0}%", share * 100.0))),
            or_nothing(part.age_seconds.map(|seconds| duration::age(Duration::from_secs(seconds)))),
            part.cause.as_ref().map_or_else(|| state.clone(), |cause| format!("{state}: {}", safe(cause))),
        ]
    }

    fn table<const N: usize>(&mut self, heading: [&str; N], rows: &[[String; N]]) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut table = TabWriter::new(&mut self.out).padding(COLUMN_GAP);
        writeln!(table, "{}", heading.join("\t"))?;
        rows.iter().try_for_each(|row| writeln!(table, "{}", row.join("\t")))?;
        table.flush()
    }

    fn remarks(&mut self, label: &str, colour: Colour, texts: &[String]) -> io::Result<()> {
        let label = self.paint(colour, label);
        texts.iter().try_for_each(|text| writeln!(self.out, "{label}: {}", safe(text)))
    }

    fn paint(&self, colour: Colour, text: &str) -> String {
        if self.uses_colour { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.into() }
    }
}
