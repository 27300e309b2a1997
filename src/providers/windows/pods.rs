//! Finding the ready pods to scrape in one member, and choosing how many.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Scrape;
use crate::base::label::REVISION_LABEL;
use crate::base::timestamp::Timestamp;
use crate::cluster::objects::ApiServer;
use crate::model::answer::{Cause, Failure};
use crate::model::query::{encode_path, is_safe_segment};

/// Knative's: enough for 95% confidence in a mean, given how much it expects pods to differ.
const SAMPLE_SIZE_LIMIT: f64 = 15.3664;

pub(super) struct Pod {
    pub name: String,
    pub uid: String,
    pub started: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Service {
    spec: ServiceSpec,
}

#[derive(Deserialize)]
struct ServiceSpec {
    selector: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct PodList {
    /// Required, so that some other reply is not taken for "no pods".
    #[serde(deserialize_with = "Option::deserialize")]
    items: Option<Vec<WirePod>>,
}

#[derive(Deserialize)]
struct WirePod {
    metadata: PodMetadata,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodMetadata {
    name: String,
    #[serde(default)]
    uid: String,
    deletion_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: String,
    start_time: Option<Timestamp>,
    conditions: Vec<PodCondition>,
}

#[derive(Deserialize)]
struct PodCondition {
    r#type: String,
    status: String,
}

impl WirePod {
    fn is_ready(&self) -> bool {
        self.status.phase == "Running"
            && self.metadata.deletion_timestamp.is_none()
            && self
                .status
                .conditions
                .iter()
                .any(|condition| condition.r#type == "Ready" && condition.status == "True")
    }
}

/// `None` if the member has no such Service.
pub(super) async fn ready_pods(
    api: &ApiServer,
    namespace: &str,
    scrape: &Scrape,
) -> Result<Option<Vec<Pod>>, Failure> {
    let base = encode_path(&["api", "v1", "namespaces", namespace]);
    let selector = match scrape {
        Scrape::QueueProxy { revision } => format!("{REVISION_LABEL}={revision}"),
        Scrape::Text { service, .. } => {
            let path = base.clone() + &encode_path(&["services", service]);
            let Some(Service { spec }) = api.object(path).await? else { return Ok(None) };
            let labels: Vec<_> =
                spec.selector.iter().flatten().map(|(key, value)| format!("{key}={value}")).collect();
            // As a label selector, the empty one would match every pod in the namespace.
            if labels.is_empty() {
                return Err(Failure::new(Cause::Configuration, "the Service there has no selector"));
            }
            labels.join(",")
        }
    };
    // Version 0 is answered from the API server's cache, not from etcd.
    let params = form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("labelSelector", selector.as_str()), ("resourceVersion", "0")])
        .finish();
    let Some(PodList { items }) = api.object(format!("{base}/pods?{params}")).await? else { return Ok(None) };
    let pods = items.into_iter().flatten().filter(WirePod::is_ready).map(|WirePod { metadata, status }| {
        // In the proxy's path, a colon would set another scheme or port.
        if !is_safe_segment(&metadata.name) || metadata.name.contains(':') {
            return Err(Failure::invalid("a pod has an impossible name"));
        }
        Ok(Pod { name: metadata.name, uid: metadata.uid, started: status.start_time })
    });
    pods.collect::<Result<_, _>>().map(Some)
}

pub(super) fn sample_size(population: usize) -> usize {
    let needed = population as f64 * SAMPLE_SIZE_LIMIT / (population as f64 + SAMPLE_SIZE_LIMIT - 1.0);
    (0..population).find(|size| *size as f64 >= needed).unwrap_or(population)
}

#[cfg(test)]
mod tests {
    #[test]
    fn sample_sizes_are_knatives() {
        assert_eq!(
            [0, 1, 2, 3, 4, 5, 10, 20, 50, 100, 1000].map(super::sample_size),
            [0, 1, 2, 3, 4, 4, 7, 9, 12, 14, 16]
        );
    }
}
