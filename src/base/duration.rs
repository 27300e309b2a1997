//! Go durations, such as `1m30s`.

use std::time::Duration;

/// Long enough for any setting, and short enough that adding it to an `Instant` cannot overflow.
const LONGEST: Duration = Duration::from_hours(24 * 365);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a duration such as 500ms, 3s or 1m30s, of at most a year")]
pub struct DurationError;

pub fn parse(text: &str) -> Result<Duration, DurationError> {
    let parsed: kube::core::Duration = text.parse().map_err(|_| DurationError)?;
    let is_valid = text.contains(|c: char| c.is_ascii_digit()) && !text.contains('-');
    Some(Duration::from(parsed)).filter(|length| is_valid && *length <= LONGEST).ok_or(DurationError)
}

/// A pause that has doubled so many `times`, for back-offs.
pub fn doubled(first: Duration, times: u32, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(longest)
}

/// An age as kubectl shows it: the largest unit that leaves a useful number.
pub fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_durations_and_refuses_the_rest() {
        assert_eq!(parse("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(parse("0"), Ok(Duration::ZERO));
        for bad in ["", "+", "3", "-1s", "+-1s", "1d", "99999999999h"] {
            assert_eq!(parse(bad), Err(DurationError), "{bad:?}");
        }
    }
}
