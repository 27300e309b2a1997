//! A table whose first column has times, and each other one a member's load.

use anyhow::{Context, bail, ensure};
use csv::{ReaderBuilder, StringRecord};

use super::cell::{Mark, is_blank, time};
use super::{Column, MAX_COLUMNS};
use crate::base::text::quoted;

/// The name of a single series that has none.
pub(super) const UNNAMED: &str = "load";
const SEPARATORS: [u8; 4] = *b",;\t|";
/// Titles, notes and the header must end within so many rows.
const MAX_PREAMBLE: usize = 100;
const TIME_FORMATS: &str = "the first column must have 2026-01-31T12:00:00Z, 2026-01-31 12:00:00, or seconds or milliseconds since 1970";

struct Row {
    line: u64,
    cells: StringRecord,
}

impl Row {
    fn first(&self) -> &str {
        self.cells.get(0).unwrap_or_default().trim()
    }

    fn rest(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().skip(1).map(str::trim)
    }

    fn is_data(&self) -> bool {
        time(self.first()).is_some() && self.rest().any(|cell| !cell.is_empty())
    }

    /// A header's first cell does not begin as a time does.
    fn check_time(&self) -> anyhow::Result<()> {
        let looks_like_data = self.first().starts_with(|c: char| c.is_ascii_digit()) && self.cells.len() > 1;
        if looks_like_data && time(self.first()).is_none() { Err(self.no_time()) } else { Ok(()) }
    }

    fn no_time(&self) -> anyhow::Error {
        anyhow::anyhow!(
            "line {}: {} is no time, or an ambiguous one: {TIME_FORMATS}",
            self.line,
            quoted(self.first())
        )
    }
}

/// Those that are neither empty nor comments.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // The text is valid and rows may differ in length, so reading cannot fail.
    let all = reader.into_records().map_while(Result::ok).map(|cells| {
        // A record begins where the last one ended, which may be before some line ends.
        let (byte, line) = cells.position().map_or((0, 1), |at| (at.byte(), at.line()));
        let rest = usize::try_from(byte).ok().and_then(|byte| text.get(byte..)).unwrap_or_default();
        let skipped =
            rest.bytes().take_while(|byte| b"\r\n".contains(byte)).filter(|byte| *byte == b'\n').count();
        Row { line: line + skipped as u64, cells }
    });
    all.filter(|row| row.cells.iter().any(|cell| !cell.trim().is_empty()) && !row.first().starts_with("# "))
}

/// The separator with which a row of data comes soonest, and how many rows are before that one.
fn layout(text: &str) -> anyhow::Result<(u8, usize)> {
    let first_data = |separator| {
        let (index, row) =
            rows(text, separator).take(MAX_PREAMBLE).enumerate().find(|(_, row)| row.is_data())?;
        Some((row.line, separator, index))
    };
    if let Some((_, separator, index)) =
        SEPARATORS.into_iter().rev().filter_map(first_data).min_by_key(|found| found.0)
    {
        return Ok((separator, index));
    }
    for separator in SEPARATORS.into_iter().rev() {
        rows(text, separator).take(MAX_PREAMBLE).try_for_each(|row| row.check_time())?;
    }
    bail!("no row has a time in its first column and a value after it: {TIME_FORMATS}")
}

/// The last of the rows above the data, apart from times that have no values and from a row of units.
fn header(mut above: Vec<Row>) -> Option<Row> {
    above.retain(|row| time(row.first()).is_none());
    let (last, width) = (above.pop()?, |row: &Row| row.rest().filter(|cell| !cell.is_empty()).count());
    above.pop().filter(|row| last.first().is_empty() && width(row) == width(&last)).or(Some(last))
}

/// Grafana names a column by its series' labels.
fn member(heading: &str, label: Option<&str>) -> String {
    let value = label.and_then(|label| {
        let (_, rest) =
            ["{", ",", " "].iter().find_map(|before| heading.split_once(&format!("{before}{label}=\"")))?;
        rest.split('"').next()
    });
    value.unwrap_or(heading).into()
}

pub(super) fn read(text: &str, member_label: Option<&str>) -> anyhow::Result<Vec<Column>> {
    let (separator, skipped) = layout(text)?;
    let (header, data) =
        (header(rows(text, separator).take(skipped).collect()), || rows(text, separator).skip(skipped));
    let mut names: Vec<_> =
        header.iter().flat_map(Row::rest).map(|heading| member(heading, member_label)).collect();
    header.as_ref().map_or(Ok(()), Row::check_time)?;
    ensure!(names.len() <= MAX_COLUMNS, "it has more than {MAX_COLUMNS} columns");
    if names.is_empty() {
        names.push(UNNAMED.into());
    }
    let mark = data().find_map(|row| row.rest().find_map(Mark::shown_by));
    // Where commas do not part cells, a point may well mark thousands.
    let has_whole = || data().any(|row| row.rest().any(|cell| cell.parse::<u64>().is_ok()));
    let unsure: &[_] = if mark.is_none() && (separator == b';' || separator != b',' && has_whole()) {
        &[',', '.']
    } else {
        &[',']
    };
    let mut all_points = vec![Vec::new(); names.len()];
    for row in data().filter(|row| header.as_ref().is_none_or(|header| header.cells != row.cells)) {
        let (line, at) = (row.line, time(row.first()).ok_or_else(|| row.no_time())?);
        for (index, cell) in row.rest().enumerate().filter(|(_, cell)| !is_blank(cell)) {
            let points = all_points.get_mut(index).filter(|_| !names[index].is_empty());
            let points = points.with_context(|| {
                format!("line {line}: column {} has a value, and no name in a header above it", index + 2)
            })?;
            points.push((at, number(cell, mark, unsure).with_context(|| format!("line {line}"))?, line));
        }
    }
    let line = header.map_or(1, |header| header.line);
    let mut columns: Vec<Column> = Vec::new();
    for (name, points) in names.into_iter().zip(all_points).filter(|(name, _)| !name.is_empty()) {
        ensure!(
            columns.iter().all(|other| other.name != name),
            "line {line}: two columns are named {}",
            quoted(&name)
        );
        ensure!(!points.is_empty(), "line {line}: the column {} has no values", quoted(&name));
        columns.push(Column { points: in_order(points, &name)?, name });
    }
    Ok(columns)
}

/// `mark` is the one that the file shows that it has. If it shows none, a cell with any of `unsure` is ambiguous.
fn number(cell: &str, mark: Option<Mark>, unsure: &[char]) -> anyhow::Result<f64> {
    let Some(value) = mark.unwrap_or(Mark::Point).number(cell) else {
        ensure!(
            Mark::shown_by(cell).is_none(),
            "{} has another decimal mark than the numbers above it",
            quoted(cell)
        );
        bail!(
            "{} is no plain number: export one column for each member, with no unit or formatting",
            quoted(cell)
        );
    };
    ensure!(
        mark.is_some() || !cell.contains(unsure),
        "the mark in {} may be for decimals or for thousands, and no other number tells which",
        quoted(cell)
    );
    ensure!(value >= 0.0, "load cannot be negative, as {} is", quoted(cell));
    Ok(value)
}

fn in_order(mut points: Vec<(i64, f64, u64)>, name: &str) -> anyhow::Result<Vec<(i64, f64)>> {
    points.sort_by_key(|(at, ..)| *at);
    points.dedup_by_key(|(at, value, _)| (*at, value.to_bits()));
    if let Some([(.., one), (.., other)]) = points.array_windows().find(|[a, b]| a.0 == b.0) {
        bail!(
            "lines {one} and {other} have the same time and different values for {}. If the clocks went back, export times in UTC",
            quoted(name)
        );
    }
    Ok(points.into_iter().map(|(at, value, _)| (at, value)).collect())
}
