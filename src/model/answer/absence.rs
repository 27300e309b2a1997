//! Replies other than a 200 that may mean "no value".

use super::status_message;
use crate::base::digest::Digest;
use crate::model::query::{Api, MemberQuery};

const SCALED_OBJECT_LABEL: &str = "scaledobject.keda.sh/name";
/// That of `the server could not find the metric`, after which names follow.
const WORDING_LENGTH: usize = 36;

/// How a 404 begins, before any name in it. One server words its 404s in a few ways, and a gateway in others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wording(Digest);

impl Wording {
    pub fn of(body: &[u8]) -> Self {
        let message = status_message(body);
        let words =
            message.as_ref().map_or(body, |text| text.split('"').next().unwrap_or_default().as_bytes());
        Self(Digest::of(words.get(..WORDING_LENGTH).unwrap_or(words)))
    }
}

/// KEDA and Datadog answer 500 both when they are broken and when they lack the metric. Only the message tells which.
pub fn is_absent_despite_500(member_query: &MemberQuery, status: &[u8]) -> bool {
    let message = status_message(status).unwrap_or_default().to_ascii_lowercase();
    let lacks_scaled_object = |kind| {
        let missing = message.split_once(kind).and_then(|(_, rest)| rest.split_once('"'));
        missing.is_some_and(|(name, rest)| {
            rest.starts_with(" not found")
                && member_query.selected(SCALED_OBJECT_LABEL).is_none_or(|asked| asked == name)
        })
    };
    member_query.target.api() == Api::External
        && (message.trim_start_matches("internal error occurred: ").starts_with("datadogmetric not found")
            || message.contains("externalmetric does not follow datadogmetric format")
            || message.ends_with("scaledobject name is not specified")
            || message
                .split_once("no matching metrics found for ")
                .is_some_and(|(_, metric)| !metric.contains(' '))
            || ["scaledobject.keda.sh \"", "scaledobjects.keda.sh \""].into_iter().any(lacks_scaled_object))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::query::{Query, Via};

    fn status(message: &str) -> Vec<u8> {
        serde_json::json!({"message": message}).to_string().into()
    }

    #[test]
    fn only_words_for_a_metric_that_was_never_there_mean_absence() {
        let url = "namespaces/shop/s0-queue?labelSelector=scaledobject.keda.sh/name%3Dw";
        let member_query =
            MemberQuery::for_adapter(&Query::from_url(Api::External, url).unwrap(), Via::default());
        let keda = "rpc error: code = Unknown desc = error when getting metric values";
        for (message, want) in [
            (format!(r#"{keda} error getting scalers ScaledObject.keda.sh "w" not found"#), true),
            (r#"scaledobjects.keda.sh "w" not found"#.into(), true),
            ("scaledObject name is not specified".into(), true),
            (format!("{keda} no matching metrics found for s0-queue"), true),
            ("Internal error occurred: DatadogMetric not found for metric name: queue".into(), true),
            (
                "Internal error occurred: ExternalMetric does not follow DatadogMetric format: queue".into(),
                true,
            ),
            (format!(r#"{keda} error getting scalers ScaledObject.keda.sh "other" not found"#), false),
            (format!(r#"{keda} error getting scalers Deployment.apps "w" not found"#), false),
            (r#"ScaledObject.keda.sh "w" is broken: Secret "s" not found"#.into(), false),
            (format!("{keda} metric:s0-queue encountered error"), false),
            ("Internal error occurred: DatadogMetric is stale, last updated: noon".into(), false),
            ("Internal error occurred: DatadogMetric is invalid, err: DatadogMetric not found".into(), false),
            ("queue not found".into(), false),
        ] {
            assert_eq!(is_absent_despite_500(&member_query, &status(&message)), want, "{message}");
        }
    }

    #[test]
    fn a_wording_ignores_names_and_tells_senders_apart() {
        let of = |message: &str| Wording::of(&status(message));
        assert_eq!(
            of("the server could not find the metric a for pods"),
            of("the server could not find the metric b")
        );
        assert_eq!(of(r#"pods "a" not found"#), of(r#"pods "b" not found"#));
        assert_ne!(of(r#"pods "a" not found"#), of(r#"Kubernetes cluster "a" not found"#));
        assert_ne!(Wording::of(b"404 page not found"), Wording::of(b"default backend - 404"));
    }
}
