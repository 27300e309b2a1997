//! What is asked of which fleet, and what a right reply is.

use std::collections::HashSet;
use std::time::Duration;

use fleet_metrics::sim::Adapter;
use serde_json::{Value, json};

use crate::reply;
use crate::support::V2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Scenario {
    List,
    /// Like `list`, but each item has a UID.
    Varied,
    /// Each also has its own selector, timestamp and order of keys, and escapes.
    Mixed,
    Total,
    Wan,
    BigList,
    BigFleet,
    TwoTier,
    Idle,
    Discovery,
    /// These four have members and a load of their own.
    Workloads,
    Churn,
    Overload,
    Forecasts,
}

/// Each worker takes turns among this many queries of its own, as that many HPAs would, so no two share a call.
const QUERIES_PER_WORKER: usize = 8;
const METRICS_LISTED: usize = 5000;

impl Scenario {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).unwrap().get_name().into()
    }

    pub fn members(self) -> usize {
        match self {
            Self::List | Self::Varied | Self::Mixed | Self::Wan | Self::BigList | Self::Forecasts => 10,
            Self::Total | Self::Discovery | Self::Workloads | Self::Churn | Self::Overload => 100,
            Self::BigFleet | Self::TwoTier | Self::Idle => 1000,
        }
    }

    /// In each member. With none, the query is for one Service.
    fn pods(self) -> usize {
        match self {
            Self::List | Self::Varied | Self::Mixed | Self::Wan => 100,
            Self::BigList => 1000,
            _ => 0,
        }
    }

    pub fn delay(self) -> Duration {
        Duration::from_millis(if self == Self::Wan { 50 } else { 0 })
    }

    /// Queries in flight.
    pub fn workers(self) -> usize {
        match self {
            Self::Wan
            | Self::Discovery
            | Self::Idle
            | Self::Workloads
            | Self::Churn
            | Self::Overload
            | Self::Forecasts => 1,
            Self::BigFleet | Self::TwoTier => 2,
            Self::List | Self::Varied | Self::Mixed | Self::Total | Self::BigList => 8,
        }
    }

    pub fn adapter(self, member: usize) -> Adapter {
        let adapter = Adapter {
            custom_versions: vec!["v1beta2"],
            has_object_uids: matches!(self, Self::Varied | Self::Mixed),
            ..Adapter::default()
        };
        let mut adapter = adapter.with("services/depth", "jobs", &(member + 1).to_string());
        // A pod's name ends in its value, which no other pod has.
        for pod in member * self.pods()..(member + 1) * self.pods() {
            let value = format!("{}m", 2 * pod + 1);
            adapter.set(
                "pods/rps",
                &format!("web-7d9f8c6b5-{:05x}-{value}", pod * 2_654_435_761 % 0xf_ffff),
                &value,
            );
        }
        if self == Self::Discovery {
            adapter
                .custom
                .extend((1..METRICS_LISTED).map(|n| (format!("pods/http_requests_{n}"), [].into())));
        }
        adapter
    }

    /// How members write a reply.
    pub fn encoding(self) -> fn(&Value) -> String {
        if self == Self::Mixed { mixed } else { Value::to_string }
    }

    pub fn path(self, worker: usize, turn: usize) -> String {
        let run = format!("run%3D{worker}-{}", turn % QUERIES_PER_WORKER);
        match self {
            Self::Discovery => V2.into(),
            _ if self.pods() > 0 => format!("{V2}/namespaces/shop/pods/*/rps?labelSelector={run}"),
            _ => format!("{V2}/namespaces/shop/services/jobs/depth?metricLabelSelector={run}"),
        }
    }

    pub fn is_right(self, body: &[u8]) -> bool {
        let members = self.members();
        reply::has_items(body, |items| match self {
            Self::Discovery => items.len() >= METRICS_LISTED,
            _ if self.pods() > 0 => {
                let right = items.iter().filter(|(name, value)| name.rsplit('-').next() == Some(value));
                right.map(|(_, value)| value).collect::<HashSet<_>>().len() == members * self.pods()
                    && items.len() == members * self.pods()
            }
            _ => matches!(items, [(_, value)] if *value == (members * (members + 1) / 2).to_string()),
        })
    }
}

fn mixed(reply: &Value) -> String {
    fn shuffled(json: &Value, rng: &mut fastrand::Rng) -> String {
        match json {
            Value::Object(fields) => {
                let mut fields: Vec<_> =
                    fields.iter().map(|(key, value)| format!("{key:?}:{}", shuffled(value, rng))).collect();
                rng.shuffle(&mut fields);
                format!("{{{}}}", fields.join(","))
            }
            Value::Array(items) => {
                format!("[{}]", items.iter().map(|item| shuffled(item, rng)).collect::<Vec<_>>().join(","))
            }
            other => other.to_string().replace('/', "\\/").replace('&', "\\u0026"),
        }
    }
    let (mut reply, mut rng) = (reply.clone(), fastrand::Rng::with_seed(1));
    let Some(items) = reply.get_mut("items").and_then(Value::as_array_mut).filter(|items| !items.is_empty())
    else {
        return reply.to_string();
    };
    for (place, item) in items.iter_mut().enumerate() {
        item["metric"]["selector"] = json!({"matchLabels": {"route": format!("a&{place}"), "verb": "GET"}});
        item["timestamp"] = format!("2026-01-01T00:00:{:02}Z", rng.u8(..60)).into();
    }
    shuffled(&reply, &mut rng)
}
