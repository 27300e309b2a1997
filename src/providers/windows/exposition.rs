//! What pods expose: Prometheus text, and the protobuf of Knative's queue-proxy. Errors never quote it.

use std::collections::HashMap;

use prost::Message;

use super::line::{Line, Malformed};
use crate::base::text::decode;

const MAX_SERIES: usize = 10_000;

/// One metric's values, by a hash of each series' labels.
#[derive(Debug, Default)]
pub(super) struct Series(HashMap<u64, f64>);

impl Series {
    /// Every line must be well formed, so that some other page is not taken for one that lacks the metric. As in
    /// Prometheus, of a series that is printed twice the first counts.
    pub fn parse(body: &[u8], metric: &str) -> Result<Self, &'static str> {
        const MALFORMED: &str = "it is not Prometheus text";
        let ((text, _), mut series) = (decode(body), HashMap::new());
        let lines = text.lines().map(str::trim);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let sample = Line::split(line).ok_or(MALFORMED)?;
            let Some(id) = sample.id_in(metric).map_err(|Malformed| MALFORMED)? else { continue };
            if series.contains_key(&id) {
                continue;
            }
            if !sample.value.is_finite() {
                return Err("the metric is NaN or infinite");
            }
            if series.len() == MAX_SERIES {
                return Err("the metric has more than 10,000 series");
            }
            series.insert(id, sample.value);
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
    fn a_series_counts_once_however_it_is_spelt() {
        for page in [
            "hits{a=\"1\"} 3\n{\"hits\",\"http.route\"=\"/\"} 4",
            "hits 3\n{a=\"1\", \"hits\"} 4\n{\"hits.total\"} 9\n{a=\"hits\",\"other\"} 9",
            "\u{feff}hits{a=\"1\"} 3\nhits{a=\"2\"} 4",
            "\u{feff}# TYPE hits gauge\nhits 7 1700000000 # {trace=\"a\"} 1",
            "hits{a=\"1\"} 3\nhits{a=\"2\"} 4\nhits{a=\"1\"} NaN",
            "hits{a=\"1\",b=\"2\"} 7\n{\"hits\", \"b\" = \"2\", a=\"1\", c=\"\",} 9",
            "hits 7\nhits{} 9",
            "hits{a=\"1\",b=\"2\"} 3\nhits{a=\"1\\\",b=\\\"2\"} 4",
        ] {
            assert_eq!(series(page).total().to_string(), "7", "{page}");
        }
        for bad in ["hits{a=1} 2", "hits{a=\"1\" b} 2", "hits 3\rhits 4", "{a=\"1\"} 2", "{\"hits\",\"b\"} 2"]
        {
            assert!(Series::parse(bad.as_bytes(), "hits").is_err(), "{bad}");
        }
    }

    #[test]
    fn a_rate_does_not_depend_on_the_order_of_labels() {
        let (earlier, now) = (series("hits{a=\"1\",b=\"2\"} 10"), series("hits{b=\"2\",a=\"1\"} 17"));
        assert_eq!(now.increase_since(&earlier).to_string(), "7");
    }

    #[test]
    fn each_series_resets_on_its_own() {
        let earlier = series("hits{s=\"grows\"} 10\nhits{s=\"resets\"} 500\nhits{s=\"goes\"} 70");
        let now = series("hits{s=\"resets\"} 3\nhits{s=\"grows\"} 1010\nhits{s=\"new\"} 20");
        assert_eq!(now.increase_since(&earlier).to_string(), "1003");
    }
}
