//! What a caller asks for: from a URL to a validated [`Query`], and on to the [`MemberQuery`] that members get.

mod api;
mod kind;
mod member_query;
mod options;
mod params;
mod path;
mod target;
mod via;

pub use api::{Api, PerApi};
pub use kind::GroupKind;
pub use member_query::MemberQuery;
pub use options::{
    AS_HPA_PARAMETER, CONTAINER_LABEL, EXPECT_LABEL, Expect, MEMBER_LABEL, MERGE_LABEL, MemberFilter,
    MergeRule, ON_FAILURE_LABEL, ORIGIN_LABEL, OnFailure, Options, STATE_LABEL,
};
pub use params::{FieldSelector, Params};
pub use path::{Segments, encode as encode_path, is_safe_segment};
pub use target::{CLUSTER_SCOPED, CustomTarget, ExternalTarget, Measured, ResourceTarget, Target};
pub use via::{InstallationId, VIA_HEADER, Via, ViaError};

use super::WORKLOAD_RESOURCE;
use crate::base::selector::Selector;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QueryError {
    #[error("the server could not find the requested resource")]
    NoSuchRoute,
    #[error("{0}")]
    Invalid(String),
    #[error("this cannot be watched")]
    NoWatch,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub target: Target,
    /// What came in the API's options parameter, less our reserved labels.
    selector: Selector,
    /// Custom metrics have a second selector, for objects.
    pub objects: Selector,
    pub options: Options,
}

impl Query {
    /// Reads a request to `api`, whose path below the version is `route`.
    pub fn parse(api: Api, route: &[&str], params: &Params) -> Result<Self, QueryError> {
        let target = Target::parse(api, route, params.fields()?)?;
        let mut selector = params.selector(api.options_parameter())?;
        let inherited_expect = params.get(options::EXPECT_PARAMETER).map(str::parse).transpose();
        let inherited_expect = inherited_expect
            .map_err(|why| QueryError::Invalid(format!("{}: {why}", options::EXPECT_PARAMETER)))?;
        let is_added_up = params.get(options::TOTAL_PARAMETER) == Some("true");
        let is_for_hub = params.get(AS_HPA_PARAMETER) == Some("true");
        let options =
            Options { inherited_expect, is_added_up, is_for_hub, ..Options::take_from(&mut selector)? };
        if options.container.is_some()
            && !matches!(&target, Target::Custom(of) if of.resource == WORKLOAD_RESOURCE)
        {
            return Err(QueryError::Invalid(format!(
                "{CONTAINER_LABEL} is only for a FleetWorkload's metrics"
            )));
        }
        let mut objects = Selector::default();
        match &target {
            Target::Custom(custom) => {
                objects = params.selector("labelSelector")?;
                if let Some(reserved) = objects.take(Options::is_reserved).first() {
                    let message =
                        format!("{} belongs in metricLabelSelector, not labelSelector", reserved.key);
                    return Err(QueryError::Invalid(message));
                }
                if custom.name.is_some() {
                    objects = Selector::default();
                }
            }
            Target::Resource(ResourceTarget { name: Some(_), .. }) => selector = Selector::default(),
            Target::Resource(_) | Target::External(_) => params.refuse_watch()?,
        }
        Ok(Self { target, selector, objects, options })
    }

    /// Whether its answer is read as a value for each of many objects, and not as one number.
    pub fn is_list(&self) -> bool {
        match &self.target {
            Target::Custom(target) => target.name.is_none() && !self.options.is_added_up,
            Target::External(_) => false,
            Target::Resource(_) => true,
        }
    }

    /// As it is answered for the hub's HPA controller. That takes every pod in an answer for one of its own, so it gets
    /// no others unless an option says that this is meant.
    #[must_use]
    pub fn asked_by_hpa(mut self) -> Self {
        let is_of_pods = match &self.target {
            Target::Custom(target) => target.resource == "pods" && target.name.is_none(),
            Target::Resource(target) => target.measured == Measured::Pods && target.name.is_none(),
            Target::External(_) => false,
        };
        self.options.is_for_hub |= is_of_pods && self.options == Options::default();
        self
    }

    /// What selects series, without our reserved labels.
    pub fn selector(&self) -> &Selector {
        &self.selector
    }

    /// Reads a path and query string below an API's version, such as `nodes/*/heat?labelSelector=gpu`.
    pub fn from_url(api: Api, url: &str) -> Result<Self, QueryError> {
        let (path, params) = url.split_once('?').unwrap_or((url, ""));
        Self::parse(api, &Segments::decode(path)?.as_vec(), &Params::decode(params))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::seeded;

    fn forwarded(url: &str) -> Result<String, QueryError> {
        Query::from_url(Api::Custom, url)
            .map(|query| MemberQuery::for_adapter(&query, Via::default()).tail().into())
    }

    #[test]
    fn every_route_is_forwarded_in_one_canonical_form() {
        for (url, want) in [
            ("namespaces/a/pods/%2A/rps/", "/namespaces/a/pods/*/rps"),
            (
                "namespaces/a/pods/*/rps?labelSelector=b%3D2,+a&limit=5",
                "/namespaces/a/pods/*/rps?labelSelector=a%2Cb%3D2",
            ),
            ("namespaces/a/pods/web/rps?labelSelector=ignored", "/namespaces/a/pods/web/rps"),
            (
                "namespaces/a/ingresses.networking.k8s.io/x/a|b:c",
                "/namespaces/a/ingresses.networking.k8s.io/x/a%7Cb:c",
            ),
            ("namespaces/*/metrics/sessions", "/namespaces/*/metrics/sessions"),
            ("nodes/x%3Fy%23z/heat?fieldSelector=metadata.name%3Dx?y%23z", "/nodes/x%3Fy%23z/heat"),
            (
                "nodes/n/heat?metricLabelSelector=fleetmetrics.dev/merge%3Dmax,a",
                "/nodes/n/heat?metricLabelSelector=a",
            ),
        ] {
            assert_eq!(forwarded(url).as_deref(), Ok(want));
        }
    }

    #[test]
    fn the_other_apis_take_options_from_the_label_selector_and_forward_the_rest() {
        let option = "labelSelector=a,fleetmetrics.dev/member%3Deast";
        for (api, path, params, want) in [
            (
                Api::External,
                "/namespaces/a/Q%7Cb:c@d",
                "&fieldSelector=metadata.name%3Dx",
                "?labelSelector=a",
            ),
            (
                Api::Resource,
                "/pods",
                "&fieldSelector=metadata.name!%3Dx",
                "?labelSelector=a&fieldSelector=metadata.name%21%3Dx",
            ),
            (Api::Resource, "/namespaces/a/pods", "", "?labelSelector=a"),
            (Api::Resource, "/namespaces/a/pods/web", "", ""),
            (Api::Resource, "/nodes/n", "", ""),
        ] {
            let query = Query::from_url(api, &format!("{path}?{option}{params}")).unwrap();
            assert_eq!(MemberQuery::for_adapter(&query, Via::default()).tail(), format!("{path}{want}"));
        }
        for (api, url, want) in [
            (Api::External, "queue", QueryError::NoSuchRoute),
            (Api::Resource, "pods/web", QueryError::NoSuchRoute),
            (Api::Resource, "namespaces/a/nodes", QueryError::NoSuchRoute),
            (Api::Resource, "nodes?watch=true", QueryError::NoWatch),
        ] {
            assert_eq!(Query::from_url(api, url).unwrap_err(), want, "{url}");
        }
    }

    #[test]
    fn bad_requests_name_their_cause() {
        for (url, cause) in [
            ("namespaces/a/rps", "names no object"),
            ("namespaces/A/pods/x/rps", "namespace"),
            ("nodes/%2e%2e/heat", "\"..\""),
            ("nodes/%252e/heat", "%2e"),
            ("nodes/a%0Ab/heat", "a\\nb"),
            ("nodes/%ff/heat", "UTF-8"),
            ("nodes/*/heat?labelSelector=a%3D%3D%3Db", "labelSelector"),
            ("nodes/*/heat?metricLabelSelector=(", "metricLabelSelector"),
            ("nodes/*/heat?labelSelector=fleetmetrics.dev/member%3Da", "belongs in metricLabelSelector"),
            ("nodes/*/heat?metricLabelSelector=fleetmetrics.dev/merge%3Dmedian", "sum, avg, max, min, none"),
            ("nodes/*/heat?metricLabelSelector=fleetmetrics.dev/merge!%3Dsum", "exactly one value"),
            (
                "nodes/*/heat?metricLabelSelector=fleetmetrics.dev/merge%3Dsum,fleetmetrics.dev/merge%3Dmax",
                "twice",
            ),
            ("nodes/*/heat?metricLabelSelector=fleetmetrics.dev/mrege%3Dsum", "mrege"),
            ("nodes/*/heat?fieldSelector=spec.x%3Dy", "spec.x"),
            ("nodes/n/heat?fieldSelector=metadata.name%3Dm", "must match"),
        ] {
            assert!(matches!(forwarded(url), Err(QueryError::Invalid(m)) if m.contains(cause)), "{url}");
        }
    }

    #[test]
    fn paths_that_a_member_would_read_as_another_request_are_no_route() {
        for url in
            ["nodes", "watch/pods/x", "proxy/pods/x", "namespaces/a/status/x/y", "nodes/a/b/c", "nodes//heat"]
        {
            assert_eq!(forwarded(url), Err(QueryError::NoSuchRoute), "{url}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_member_reads_the_name_that_the_caller_wrote(name in "(\\PC|[./?#%;\\\\ ]){1,6}") {
            let encoded = percent_encoding::utf8_percent_encode(&name, percent_encoding::NON_ALPHANUMERIC);
            if let Ok(tail) = forwarded(&format!("namespaces/a/pods/{encoded}/rps")) {
                let uri: http::Uri = tail.parse().unwrap();
                let decoded = Segments::decode(uri.path()).unwrap();
                prop_assert_eq!(decoded.as_vec(), ["namespaces", "a", "pods", &name, "rps"]);
                prop_assert_eq!(uri.query(), None);
            }
        }
    }
}
