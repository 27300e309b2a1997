//! What is measured of each of a FleetWorkload's pods, by the name of its metric.

use super::{MetricRequest, Pod, Resource};
use crate::base::selector::Selector;
use crate::model::query::{Api, CONTAINER_LABEL, MERGE_LABEL, Query, Target};

const USAGE_SUFFIX: &str = "-usage";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    /// In percent of the request, of one container or of all.
    Utilization(Resource, Option<String>),
    /// In cores or bytes, likewise.
    Usage(Resource, Option<String>),
    /// A custom metric of pods, with the text of its selector of series.
    Custom(String, String),
}

impl Measure {
    /// The names of those that are no custom metrics.
    pub fn own_names() -> impl Iterator<Item = String> {
        let of = |resource| [Self::Utilization(resource, None).name(), Self::Usage(resource, None).name()];
        Resource::ALL.into_iter().flat_map(of)
    }

    /// For a query about a FleetWorkload. What would be ignored in it is refused.
    pub fn of(query: &Query) -> Result<Self, String> {
        let Target::Custom(target) = &query.target else { return Err("it is no custom metric".into()) };
        let (name, series) = (&target.metric, query.selector());
        let container = query.options.container.clone().map(|container| container.0);
        if query.options.merge.is_some_and(|rule| !rule.adds_up()) {
            return Err(format!(
                "a FleetWorkload's {name} is a total, so {MERGE_LABEL} can only be sum or none"
            ));
        }
        let of_usage = name.strip_suffix(USAGE_SUFFIX).and_then(Resource::named);
        match (Resource::named(name), of_usage) {
            (None, None) if container.is_none() => Ok(Self::Custom(name.clone(), series.to_string())),
            (None, None) => {
                Err(format!("{CONTAINER_LABEL} is only for cpu, memory and their {USAGE_SUFFIX}"))
            }
            _ if !series.is_empty() => Err(format!(
                "{name} has no series for the selector {series} to choose among. For one container, use {CONTAINER_LABEL}=NAME"
            )),
            (Some(resource), _) => Ok(Self::Utilization(resource, container)),
            (_, Some(resource)) => Ok(Self::Usage(resource, container)),
        }
    }

    /// Its metric's.
    pub fn name(&self) -> String {
        match self {
            Self::Utilization(resource, _) => resource.name().into(),
            Self::Usage(resource, _) => format!("{}{USAGE_SUFFIX}", resource.name()),
            Self::Custom(name, _) => name.clone(),
        }
    }

    /// What sets it apart from others of that name. It may be empty.
    pub fn qualifier(&self) -> &str {
        match self {
            Self::Utilization(_, container) | Self::Usage(_, container) => {
                container.as_deref().unwrap_or_default()
            }
            Self::Custom(_, series) => series,
        }
    }

    /// With its container, if it is of just one.
    pub fn resource(&self) -> Option<(Resource, Option<&str>)> {
        match self {
            Self::Utilization(resource, container) | Self::Usage(resource, container) => {
                Some((*resource, container.as_deref()))
            }
            Self::Custom(..) => None,
        }
    }

    pub fn is_percent(&self) -> bool {
        matches!(self, Self::Utilization(..))
    }

    /// The HPA sets young pods' samples aside only for this.
    pub fn is_cpu(&self) -> bool {
        matches!(self.resource(), Some((Resource::Cpu, _)))
    }

    /// What a pod's sample is set against. Where that is no request, each pod counts as 1.
    pub fn request(&self, pod: &Pod) -> Result<i64, String> {
        match self.resource() {
            Some((_, Some(container))) if !pod.has_container(container) => {
                Err(format!("no container {container} in"))
            }
            Some((resource, container)) if self.is_percent() => pod
                .request(resource, container)
                .map_err(|container| format!("no {} request in container {container} of", resource.name())),
            _ => Ok(1),
        }
    }

    /// What a member is asked for the samples of these pods.
    pub fn member_request(&self, namespace: &str, pods: &Selector) -> Result<MetricRequest, String> {
        let Self::Custom(name, series) = self else {
            return Ok(MetricRequest::new(Api::Resource, &["namespaces", namespace, "pods"], pods.clone()));
        };
        let series = series.parse::<Selector>().map_err(|why| why.to_string())?;
        let request = MetricRequest::new(Api::Custom, &["namespaces", namespace, "pods", "*", name], series);
        Ok(MetricRequest { objects: pods.clone(), ..request })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_and_a_selector_give_a_measure_or_say_what_would_be_ignored() {
        let of = |name: &str, selector: &str| {
            let url = format!(
                "namespaces/a/{}/web/{name}?metricLabelSelector={selector}",
                crate::model::WORKLOAD_RESOURCE
            );
            Measure::of(&Query::from_url(Api::Custom, &url).unwrap())
        };
        let main = "fleetmetrics.dev/container=main";
        assert_eq!(of("cpu", main), Ok(Measure::Utilization(Resource::Cpu, Some("main".into()))));
        assert_eq!(of("memory-usage", ""), Ok(Measure::Usage(Resource::Memory, None)));
        assert_eq!(of("disk-usage", "verb=GET"), Ok(Measure::Custom("disk-usage".into(), "verb=GET".into())));
        for (name, selector, cause) in [
            ("cpu", "container=main", "use fleetmetrics.dev/container"),
            ("cpu-usage", "a", "no series"),
            ("rps", main, "only for cpu"),
            ("memory", "fleetmetrics.dev/merge=max", "sum or none"),
        ] {
            assert!(of(name, selector).unwrap_err().contains(cause), "{name} {selector}");
        }
        assert!(
            Query::from_url(Api::Custom, &format!("namespaces/a/pods/*/rps?metricLabelSelector={main}"))
                .is_err()
        );
    }
}
