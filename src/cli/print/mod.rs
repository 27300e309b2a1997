//! Readings and explanations as aligned tables.

pub mod history;

use std::io::{self, Write};
use std::time::Duration;

use tabwriter::TabWriter;

use crate::admin::inspect::explain::{Explained, Explanation, Outcome};
use crate::admin::inspect::reading::{Merged, Part, State};
use crate::admin::inspect::workload::{LoadPerPod, Unscaled};
use crate::admin::inspect::{AutoscalerKind, Reading};
use crate::base::duration;
use crate::base::quantity::Quantity;
use crate::base::text::escape;
use crate::cli::print::history::History;
use crate::model::answer::SomeMembers;
use crate::model::condition::Truth;
use crate::scaling::placement::{MemberStatus, State as Standing, Status};

/// kubectl's.
const COLUMN_GAP: usize = 3;
const MAX_TEXT_LENGTH: usize = 8192;
pub(super) const NOTHING: &str = "-";

#[derive(Clone, Copy)]
pub(super) enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

pub struct Printer<W> {
    pub out: W,
    pub uses_colour: bool,
}

/// Names and causes come from members, and must not be able to move the cursor or break a column.
pub(super) fn safe(text: &str) -> String {
    escape(text, MAX_TEXT_LENGTH)
}

fn without_value(SomeMembers { names, count }: &SomeMembers) -> String {
    let more = count.saturating_sub(names.len());
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    format!("these members have no value, and none is expected of them: {}{more}", names.join(", "))
}

impl<W: Write> Printer<W> {
    pub fn explanation(&mut self, explanation: &Explanation) -> io::Result<()> {
        let Explanation {
            kind,
            namespace,
            name,
            scale_target,
            metrics,
            outcome,
            warnings,
            workload,
            load_per_pod,
        } = explanation;
        let kind = if *kind == AutoscalerKind::FederatedHpa { "FederatedHPA" } else { "HPA" };
        writeln!(self.out, "{}", safe(&format!("{kind} {namespace}/{name} scales {scale_target}")))?;
        for Explained { r#type, metric, target, reading, .. } in metrics {
            let heading = format!("{type} metric {metric}, target {} {}", target.r#type, target.value);
            writeln!(self.out, "\n{}\n", safe(&heading))?;
            self.reading(reading)?;
            if let Some(members) = &reading.without_value {
                if reading.notes.is_empty() && reading.warnings.is_empty() {
                    writeln!(self.out)?;
                }
                self.remarks("Note", Colour::Green, &[without_value(members)])?;
            }
            self.remarks("Error", Colour::Red, reading.error.as_slice())?;
        }
        self.arithmetic(metrics, outcome.as_ref())?;
        if !warnings.is_empty() {
            writeln!(self.out)?;
        }
        self.remarks("Warning", Colour::Yellow, warnings)?;
        workload.as_ref().map_or(Ok(()), |status| self.shares(status, load_per_pod))
    }

    pub fn workload(&mut self, Unscaled { namespace, name, note, workload }: &Unscaled) -> io::Result<()> {
        writeln!(self.out, "{}", safe(&format!("FleetWorkload {namespace}/{name}: {note}.")))?;
        workload.as_ref().map_or(Ok(()), |status| self.shares(status, &[]))
    }

    /// From the metrics' values to the replica count.
    fn arithmetic(&mut self, metrics: &[Explained], outcome: Option<&Outcome>) -> io::Result<()> {
        let of_metrics = metrics.iter().filter_map(|Explained { metric, replicas, arithmetic, .. }| {
            let count = replicas
                .map_or_else(|| "gives no count".into(), |count| format!("asks for {count} replicas"));
            Some(format!("{metric} {count}: {}", arithmetic.as_ref()?))
        });
        let decision = outcome.map(|Outcome { current_replicas: now, desired_replicas: next, reason }| {
            if now == next {
                format!("The HPA stays at {now} replicas: {reason}.")
            } else {
                format!("The HPA goes from {now} to {next} replicas, at the pace that its behavior allows: {reason}.")
            }
        });
        let lines: Vec<_> = of_metrics.chain(decision).map(|line| safe(&line)).collect();
        if lines.is_empty() { Ok(()) } else { writeln!(self.out, "\n{}", lines.join("\n")) }
    }

    /// From a FleetWorkload's total to each member.
    fn shares(&mut self, status: &Status, loads: &[LoadPerPod]) -> io::Result<()> {
        let count = |count: Option<u32>| count.map_or_else(|| NOTHING.into(), |count| count.to_string());
        let (total, ready) = (count(status.replicas), count(status.ready_replicas));
        writeln!(
            self.out,
            "\nThe FleetWorkload divides its total of {total} as follows. {ready} pods are ready in the members that answer.\n"
        )?;
        let row = |member: &MemberStatus| {
            let state = format!("{:?}", member.state);
            let [needed, share, replicas, mut ready] =
                [member.needed, Some(member.assigned), member.replicas, Some(member.ready_replicas)]
                    .map(count);
            if matches!(member.state, Standing::Unreachable | Standing::Refused | Standing::FailedOver) {
                ready.push_str(" (last seen)");
            }
            let per_pod: Vec<_> = loads
                .iter()
                .filter(|load| load.member == member.name)
                .map(|load| load.value.rounded())
                .collect();
            [
                safe(&member.name),
                state,
                needed,
                member.spare.map_or_else(|| share.clone(), |spare| format!("{share}+{spare} spare")),
                replicas,
                ready,
                if per_pod.is_empty() { NOTHING.into() } else { per_pod.join(", ") },
                safe(member.message.as_deref().unwrap_or(NOTHING)),
            ]
        };
        self.table(
            &["MEMBER", "STATE", "NEEDED", "SHARE", "REPLICAS", "READY", "LOAD/POD", "WHY"],
            &status.members.iter().map(row).collect::<Vec<_>>(),
        )?;
        let remarks =
            status.conditions.iter().filter(|ready| ready.status == Truth::True && !ready.message.is_empty());
        self.remarks("Note", Colour::Green, &remarks.map(|ready| ready.message.clone()).collect::<Vec<_>>())?;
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
        self.tables(reading, None)
    }

    /// With a `history`, each row has a sparkline.
    pub(super) fn tables(&mut self, reading: &Reading, history: Option<&History>) -> io::Result<()> {
        let trend = history.map(|_| "TREND");
        let parts: Vec<_> = reading.members.iter().map(|part| self.row(part, history)).collect();
        let heading = ["OBJECT", "MEMBER", "VALUE", "SHARE", "AGE"].into_iter().chain(trend).chain(["STATE"]);
        self.table(&heading.collect::<Vec<_>>(), &parts)?;
        // Pod metrics are not merged, so a second table would only repeat the first.
        if reading.rule.is_some() || parts.is_empty() {
            let rule = reading.rule.unwrap_or(NOTHING);
            let row = |Merged { object, value, .. }: &Merged| {
                let trend = history.map(|history| history.sparkline(None, Some(object)));
                [safe(object), rule.into(), value.rounded()].into_iter().chain(trend).collect::<Vec<_>>()
            };
            let merged: Vec<_> = reading.merged.iter().map(row).collect();
            if !parts.is_empty() && !merged.is_empty() {
                writeln!(self.out)?;
            }
            self.table(&["OBJECT", "MERGE", "VALUE"].into_iter().chain(trend).collect::<Vec<_>>(), &merged)?;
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
    fn row(&self, part: &Part, history: Option<&History>) -> Vec<String> {
        let or_nothing = |text: Option<String>| text.map_or_else(|| NOTHING.into(), |text| safe(&text));
        let state = match part.state {
            State::Fresh => self.paint(Colour::Green, "fresh"),
            State::Held => self.paint(Colour::Yellow, "held"),
            State::Missing => self.paint(Colour::Red, "missing"),
        };
        let mut row = vec![
            or_nothing(part.object.clone()),
            safe(&part.source()),
            or_nothing(part.value.map(Quantity::rounded)),
            or_nothing(part.share.map(|share| format!("{:.0}%", share * 100.0))),
            or_nothing(part.age_seconds.map(|seconds| duration::age(Duration::from_secs(seconds)))),
        ];
        row.extend(history.map(|history| history.sparkline(Some(&part.source()), part.object.as_deref())));
        row.push(
            part.cause.as_ref().map_or_else(|| state.clone(), |cause| format!("{state}: {}", safe(cause))),
        );
        row
    }

    fn table(&mut self, heading: &[&str], rows: &[impl AsRef<[String]>]) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut table = TabWriter::new(&mut self.out).padding(COLUMN_GAP);
        writeln!(table, "{}", heading.join("\t"))?;
        rows.iter().try_for_each(|row| writeln!(table, "{}", row.as_ref().join("\t")))?;
        table.flush()
    }

    pub(super) fn remarks(&mut self, label: &str, colour: Colour, texts: &[String]) -> io::Result<()> {
        let label = self.paint(colour, label);
        texts.iter().try_for_each(|text| writeln!(self.out, "{label}: {}", safe(text)))
    }

    fn paint(&self, colour: Colour, text: &str) -> String {
        if self.uses_colour { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.into() }
    }
}
