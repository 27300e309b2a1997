//! Where a member's Prometheus is.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use super::Confined;
use crate::base::label;
use crate::model::query::{encode_path, is_safe_segment};

/// `[https:]NAMESPACE/NAME:PORT[/PREFIX]`, as the path of its API below an API server's service proxy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrometheusService(String);

impl FromStr for PrometheusService {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write [https:]NAMESPACE/NAME:PORT[/PREFIX], such as monitoring/prometheus:9090";
        let text = text.trim();
        let (scheme, text) = text.strip_prefix("https:").map_or(("", text), |rest| ("https:", rest));
        let segments: Vec<_> = text.split_terminator('/').collect();
        let [namespace, service, prefix @ ..] = &segments[..] else { return Err(FORM) };
        let (name, port) = service.split_once(':').ok_or(FORM)?;
        let is_plain = |segment: &&str| is_safe_segment(segment) && !segment.contains(['?', '#', ' ']);
        if ![namespace, name, port].into_iter().all(label::is_namespace) || !prefix.iter().all(is_plain) {
            return Err(FORM);
        }
        let proxy =
            ["api", "v1", "namespaces", namespace, "services", &format!("{scheme}{service}"), "proxy"];
        Ok(Self(encode_path(&[&proxy, prefix].concat())))
    }
}

impl PrometheusService {
    /// For a GET, since the right to POST would also reach the administrative API. With `timeout` it stops working when
    /// we stop waiting. The next two make Thanos and VictoriaMetrics fail rather than leave data out. Without `nocache`,
    /// VictoriaMetrics answers for 30 s ago and stamps that as now.
    fn url_of(&self, endpoint: &str, asked: &[(&str, &str)], timeout: Duration) -> String {
        let timeout = timeout.as_secs_f64().to_string();
        let usual = [
            ("timeout", &*timeout),
            ("partial_response", "false"),
            ("deny_partial_response", "1"),
            ("nocache", "1"),
        ];
        let params = asked.iter().chain(&usual);
        let params = form_urlencoded::Serializer::new(String::new()).extend_pairs(params).finish();
        format!("{}/api/v1/{endpoint}?{params}", self.0)
    }

    pub fn url(&self, expression: &Confined, timeout: Duration) -> String {
        self.url_of("query", &[("query", expression.as_str())], timeout)
    }

    /// For a value in each of these minutes since 1970.
    pub fn range_url(
        &self,
        expression: &Confined,
        minutes: &RangeInclusive<i64>,
        timeout: Duration,
    ) -> String {
        let [start, end] = [minutes.start(), minutes.end()].map(|minute| (minute * 60).to_string());
        let asked = [("query", &*expression.added_up()), ("start", &start), ("end", &end), ("step", "60")];
        self.url_of("query_range", &asked, timeout)
    }
}
