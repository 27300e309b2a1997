//! What pods expose: Prometheus text, and the protobuf of Knative's queue-proxy. Errors never quote it.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use prost::Message;

const MAX_SERIES: usize = 10_000;

/// One metric's values, by a hash of each series' labels.
#[derive(Debug, Default)]
pub(super) struct Series(HashMap<u64, f64>);

impl Series {
    /// Every line must be well formed, so that some other page is not taken for one that lacks the metric.
    pub fn parse(body: &[u8], metric: &str) -> Result<Self, &'static str> {
        let (text, mut series) = (String::from_utf8_lossy(body), HashMap::new());
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (name, labels, value) = split_sample(line).ok_or("it is not Prometheus text")?;
            if name != metric {
                continue;
            }
            if !value.is_finite() {
                return Err("the metric is NaN or infinite");
            }
            if series.len() == MAX_SERIES {
                return Err("the metric has more than 10,000 series");
            }
            *series.entry(BuildHasherDefault::<DefaultHasher>::new().hash_one(labels)).or_default() += value;
        }
        Ok(Self(series))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn total(&self) -> f64 {
        self.0.values().sum()
    }

    /// How much counters have grown. One that has gone down began again from zero. One that was not there counts only
    /// from now, since it may just have been missing from a page.
    pub fn increase_since(&self, earlier: &Self) -> f64 {
        let increase = |(key, now): (&u64, &f64)| {
            earlier.0.get(key).map(|then| if then <= now { now - then } else { *now })
        };
        self.0.iter().filter_map(increase).sum()
    }
}

fn split_sample(line: &str) -> Option<(&str, &str, f64)> {
    let (name, rest) = line.split_at(line.find(|c: char| c == '{' || c.is_whitespace())?);
    let rest = rest.trim_start();
    let (labels, rest) = rest.split_at(if rest.starts_with('{') { labels_length(rest)? } else { 0 });
    Some((name, labels, rest.split_whitespace().next()?.parse().ok()?))
}

/// Up to and including the closing brace, which may also stand inside a quoted value.
fn labels_length(text: &str) -> Option<usize> {
    let (mut bytes, mut is_quoted) = (text.bytes().enumerate(), false);
    loop {
        match bytes.next()? {
            (_, b'\\') if is_quoted => _ = bytes.next(),
            (_, b'"') => is_quoted = !is_quoted,
            (place, b'}') if !is_quoted => return Some(place + 1),
            _ => {}
        }
    }
}

/// Its proxied counts are not subtracted, as Knative does: the activator's own report of them never reaches a hub.
#[derive(Message)]
struct Stat {
    #[prost(double, tag = "2")]
    average_concurrent_requests: f64,
    /// Already per second.
    #[prost(double, tag = "4")]
    request_count: f64,
}

/// Concurrency, and requests per second.
pub(super) fn queue_proxy_stat(body: &[u8]) -> Result<[f64; 2], &'static str> {
    let stat = Stat::decode(body).map_err(|_| "it is not a queue-proxy's Stat")?;
    let values = [stat.average_concurrent_requests, stat.request_count];
    if values.iter().all(|value| value.is_finite()) { Ok(values) } else { Err("its Stat is NaN or infinite") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(text: &str) -> Series {
        Series::parse(text.as_bytes(), "hits").unwrap()
    }

    #[test]
    fn the_series_of_exactly_that_metric_add_up() {
        let text = "# HELP hits x\r\nhits 1\nhits_total 99\nother NaN\n\nhits {a=\"} 5, \\\"\",b=\"\\\\\"} 2.5e1 17000\n{\"a.b\"} 1\n# EOF";
        assert_eq!(series(text).total().to_string(), "26");
        assert!(series("").is_empty());
        for bad in ["<html>sign in</html>", "hits NaN", "hits +Inf", "hits{a=\"1} 2", "hits"] {
            assert!(Series::parse(bad.as_bytes(), "hits").is_err(), "{bad}");
        }
    }

    #[test]
    fn each_series_resets_on_its_own() {
        let earlier = series("hits{s=\"grows\"} 10\nhits{s=\"resets\"} 500\nhits{s=\"goes\"} 70");
        let now = series("hits{s=\"resets\"} 3\nhits{s=\"grows\"} 1010\nhits{s=\"new\"} 20");
        assert_eq!(now.increase_since(&earlier).to_string(), "1003");
    }
}
