//! Times and numbers as spreadsheets write them.

use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::civil::DateTime;
use k8s_openapi::jiff::tz::Offset;

/// From 1989 to 2286. Another number is more likely a row's, a spreadsheet's count of days, or a date in digits.
const LIKELY_SECONDS: std::ops::Range<f64> = 6e8..1e10;

/// In seconds since 1970. One with no zone is in UTC.
pub fn time(text: &str) -> Option<i64> {
    if let Ok(number) = text.replace(',', ".").parse::<f64>() {
        // A spreadsheet that shows an exponent has saved only the first digits.
        let seconds = [number, number / 1000.0].into_iter().find(|seconds| LIKELY_SECONDS.contains(seconds));
        return seconds.filter(|_| !text.contains(['e', 'E'])).and_then(second);
    }
    let civil = || {
        let text = text.trim_end_matches(" UTC").replace('/', "-");
        // Only a year that comes first tells the month from the day.
        let civil = text.get(4..5).filter(|mark| *mark == "-").map(|_| text.parse::<DateTime>())?;
        let lenient = |_| {
            DateTime::strptime("%Y-%m-%d %H:%M:%S", &text)
                .or_else(|_| DateTime::strptime("%Y-%m-%d %H:%M", &text))
        };
        Offset::UTC.to_timestamp(civil.or_else(lenient).ok()?).ok()
    };
    second(text.parse::<Timestamp>().ok().or_else(civil)?.as_second() as f64)
}

#[expect(clippy::cast_possible_truncation, reason = "it is in range")]
pub(super) fn second(number: f64) -> Option<i64> {
    (0.0..LIKELY_SECONDS.end).contains(&number).then_some(number as i64)
}

/// What a file has before the fraction of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Mark {
    /// The only one with which `text` is a number, if there is just one.
    pub fn shown_by(text: &str) -> Option<Self> {
        match (Self::Point.number(text), Self::Comma.number(text)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }

    /// The other mark, a space or an apostrophe may part thousands.
    pub fn number(self, text: &str) -> Option<f64> {
        let (decimal, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
        let groups: Vec<_> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'']).collect();
        let is_grouped = |first: &str| (1..=3).contains(&first.len()) && !first.starts_with('0');
        if groups.len() > 1 && !(is_grouped(groups[0]) && groups[1..].iter().all(|group| group.len() == 3)) {
            return None;
        }
        let point = if fraction.is_empty() { "" } else { "." };
        format!("{}{point}{fraction}", groups.concat()).parse().ok().filter(|number: &f64| number.is_finite())
    }
}

/// What tools write for no value.
pub(super) fn is_blank(text: &str) -> bool {
    ["", "-", "nan", "null", "undefined", "n/a", "#n/a"].iter().any(|word| text.eq_ignore_ascii_case(word))
}
