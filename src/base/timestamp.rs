//! Points in time as Kubernetes writes them: RFC 3339, in UTC, in whole seconds.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use k8s_openapi::jiff;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::moment::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp {
    second: i64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not an RFC 3339 timestamp")]
pub struct TimestampError;

impl Timestamp {
    /// 0000-01-01. Earlier years have a sign, which clients cannot read.
    const EARLIEST_SECOND: i64 = -62_167_219_200;

    /// 0001-01-01, which a Go program prints for a time that it never set.
    pub const GO_ZERO: Self = Self { second: -62_135_596_800 };

    pub fn now() -> Self {
        Self::truncate(jiff::Timestamp::now())
    }

    pub fn ago(age: Duration) -> Self {
        Self::truncate(jiff::Timestamp::now().saturating_sub(age).unwrap_or(jiff::Timestamp::UNIX_EPOCH))
    }

    fn truncate(exact: jiff::Timestamp) -> Self {
        Self { second: exact.as_second() }
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_secs((self.second - earlier.second).try_into().unwrap_or_default())
    }

    pub fn age(self) -> Duration {
        Self::now().since(self)
    }
}

impl From<Moment> for Timestamp {
    fn from(moment: Moment) -> Self {
        Self { second: moment.since(Moment::EARLIEST).as_secs().cast_signed() }
    }
}

impl From<Timestamp> for Moment {
    fn from(timestamp: Timestamp) -> Self {
        Self::EARLIEST + timestamp.since(Timestamp { second: 0 })
    }
}

impl FromStr for Timestamp {
    type Err = TimestampError;

    fn from_str(text: &str) -> Result<Self, TimestampError> {
        let exact = text.parse::<jiff::Timestamp>().ok();
        exact.filter(|at| at.as_second() >= Self::EARLIEST_SECOND).map(Self::truncate).ok_or(TimestampError)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_second(self.second).unwrap_or(jiff::Timestamp::MAX).fmt(f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = Timestamp;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an RFC 3339 timestamp")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_in_utc_and_whole_seconds() {
        let parsed: Timestamp = "2026-01-01T02:00:00.75+02:00".parse().unwrap();
        assert_eq!(parsed.to_string(), "2026-01-01T00:00:00Z");
        assert_eq!("-000001-01-01T00:00:00Z".parse::<Timestamp>(), Err(TimestampError));
    }
}
