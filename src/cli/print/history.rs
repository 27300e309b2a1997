//! What `query --watch` remembers, and how it shows that.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};

use super::{Colour, NOTHING, safe};
use crate::admin::inspect::Reading;
use crate::admin::inspect::reading::State;
use crate::base::quantity::Quantity;
use crate::base::timestamp::Timestamp;
use crate::cli::print::Printer;

const LENGTH: usize = 20;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A member, or none for the merged value, and an object.
type Row = (Option<String>, String);

/// The latest values of each row. One that has had none for all that time is dropped.
#[derive(Default)]
pub struct History(BTreeMap<Row, VecDeque<Option<Quantity>>>);

impl History {
    pub fn add(&mut self, reading: &Reading) {
        let parts = reading
            .members
            .iter()
            .filter_map(|part| Some(((Some(part.source()), part.object.clone()?), part.value?)));
        let merged = reading.merged.iter().map(|one| ((None, one.object.clone()), one.value));
        for values in self.0.values_mut() {
            values.pop_front();
            values.push_back(None);
        }
        for (row, value) in parts.chain(merged) {
            let values = self.0.entry(row).or_insert_with(|| vec![None; LENGTH].into());
            // A member can have several series of an external metric.
            if let Some(last) = values.back_mut() {
                *last = last.map_or(Some(value), |sum| sum.checked_add(value).ok());
            }
        }
        self.0.retain(|_, values| values.iter().any(Option::is_some));
    }

    /// Bars stand on zero, so that a small wobble looks small. A gap is a time with no value.
    pub(super) fn sparkline(&self, member: Option<&str>, object: Option<&str>) -> String {
        let member = member.map(str::to_owned);
        let of_member =
            || self.0.range((member.clone(), String::new())..).next().filter(|(row, _)| row.0 == member);
        let found = match object {
            Some(object) => self.0.get(&(member.clone(), object.into())),
            None => of_member().map(|(_, values)| values),
        };
        let Some(values) = found else { return NOTHING.into() };
        let known = || values.iter().flatten().map(|value| value.nanos()).chain([0]);
        let (low, high) = (known().min().unwrap_or(0) as f64, known().max().unwrap_or(0) as f64);
        let bar = |value: Quantity| {
            let height = (value.nanos() as f64 - low) / (high - low).max(1.0) * (BARS.len() - 1) as f64;
            BARS[(1..BARS.len()).take_while(|step| height.round() >= *step as f64).count()]
        };
        values.iter().map(|value| value.map_or(' ', bar)).collect()
    }
}

impl<W: Write> Printer<W> {
    /// Draws over the last frame. What does not fit in the terminal's `size`, in columns and rows, is cut off.
    pub fn frame(&mut self, reading: &Reading, history: &History, size: (usize, usize)) -> io::Result<()> {
        let mut draft = Printer { out: Vec::new(), uses_colour: self.uses_colour };
        writeln!(draft.out, "{}\n", Timestamp::now())?;
        draft.tables(reading, Some(history))?;
        draft.remarks("Error", Colour::Red, reading.error.as_slice())?;
        let text = String::from_utf8_lossy(&draft.out);
        let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
        let room = size.1.saturating_sub(1).max(4);
        if lines.len() > room {
            // The total and the warnings are at the end.
            let hidden = lines.len() - room + 1;
            let first = room * 2 / 3;
            lines.splice(first..first + hidden, [format!("({hidden} more lines)")]);
        }
        write!(self.out, "\x1b[H")?;
        for line in lines {
            let reset = if self.uses_colour { "\x1b[0m" } else { "" };
            writeln!(self.out, "{}{reset}\x1b[K", within(&line, size.0.saturating_sub(1)))?;
        }
        write!(self.out, "\x1b[J")?;
        self.out.flush()
    }

    /// One line for each object, for a pipe or a file.
    pub fn log(&mut self, reading: &Reading) -> io::Result<()> {
        let now = Timestamp::now();
        for merged in &reading.merged {
            let is_in =
                |object: &Option<String>| object.as_ref().is_none_or(|object| *object == merged.object);
            let parts = reading.members.iter().filter(|part| is_in(&part.object)).map(|part| {
                let value = part.value.map_or_else(|| NOTHING.into(), |value| value.to_string());
                let state = match part.state {
                    State::Fresh => "",
                    State::Held => "(held)",
                    State::Missing => "(missing)",
                };
                format!(" {}={value}{state}", safe(&part.source()))
            });
            let rule = reading.rule.unwrap_or("value");
            writeln!(
                self.out,
                "{now} {} {rule}={}{}",
                safe(&merged.object),
                merged.value,
                parts.collect::<String>()
            )?;
        }
        let causes = reading
            .members
            .iter()
            .filter_map(|part| Some(format!("{}: {}", part.member, part.cause.as_ref()?)));
        let mut warnings: Vec<_> = causes.collect();
        warnings.dedup();
        for (label, texts) in
            [("warning", &*warnings), ("warning", &reading.warnings), ("error", reading.error.as_slice())]
        {
            texts.iter().try_for_each(|text| writeln!(self.out, "{now} {label}: {}", safe(text)))?;
        }
        self.out.flush()
    }
}

/// The start of a line, where our colour codes take no room.
fn within(line: &str, columns: usize) -> String {
    let (mut used, mut is_in_code) = (0, false);
    let fits = |c: &char| {
        is_in_code |= *c == '\x1b';
        used += usize::from(!is_in_code);
        is_in_code &= *c != 'm';
        used <= columns
    };
    line.chars().take_while(fits).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admin::inspect::reading::{Merged, Part};

    fn reading(members: usize, value: Option<&str>) -> Reading {
        let value = value.map(|text| text.parse().unwrap());
        let part = |n| Part {
            member: format!("m{n}"),
            origin: None,
            object: value.map(|_| "jobs".into()),
            value,
            share: None,
            age_seconds: None,
            state: if value.is_some() { State::Fresh } else { State::Missing },
            cause: value.is_none().then(|| "\x1b[2J".repeat(99)),
            reason: None,
        };
        let merged = value
            .map(|value| Merged { timestamp: None, window: None, object: "jobs".into(), value })
            .into_iter()
            .collect();
        Reading { members: (0..members).map(part).collect(), merged, rule: Some("sum"), ..Reading::default() }
    }

    #[test]
    fn a_sparkline_stands_on_zero_shows_gaps_and_forgets_what_has_gone() {
        let mut history = History::default();
        for value in [Some("0"), Some("30"), None, Some("70"), None] {
            history.add(&reading(1, value));
        }
        for (member, object) in [(Some("m0"), None), (None, Some("jobs"))] {
            assert_eq!(history.sparkline(member, object).trim_start(), "▁▄ █ ");
        }
        (0..LENGTH).for_each(|_| history.add(&reading(1, None)));
        assert!(history.0.is_empty());
    }

    #[test]
    fn a_frame_fits_the_terminal_and_keeps_the_total() {
        let mut history = History::default();
        for (reading, end) in [(reading(99, Some("7")), "sum"), (reading(99, None), "m98")] {
            history.add(&reading);
            let mut printer = Printer { out: Vec::new(), uses_colour: false };
            printer.frame(&reading, &history, (80, 24)).unwrap();
            let text = String::from_utf8(printer.out).unwrap();
            let text = ["\x1b[H", "\x1b[K", "\x1b[J"].iter().fold(text, |text, code| text.replace(code, ""));
            assert!(
                text.lines().count() < 24 && text.lines().all(|line| line.chars().count() < 80),
                "{text}"
            );
            assert!(text.contains(end) && text.contains('█') && !text.contains('\x1b'), "{text}");
        }
    }
}
