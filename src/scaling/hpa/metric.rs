//! One of an HPA's metrics: which query it makes, and what it asks of the answer.

use std::fmt;

use k8s_openapi::api::autoscaling::v2::{MetricIdentifier, MetricSpec, MetricTarget};

use super::Target;
use crate::base::quantity::Quantity;
use crate::base::selector::Selector;
use crate::model::query::{AS_HPA_PARAMETER, Api, Params, Query, QueryError};

#[derive(Clone, Debug, PartialEq)]
pub struct Metric {
    pub source: Source,
    /// `None` if the controller cannot use its target.
    pub goal: Option<Goal>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Object(Target, Series),
    Pods(Series),
    External(Series),
    /// Of one container, or of all.
    Resource {
        name: String,
        container: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub name: String,
    /// Or why it is none.
    pub selector: Result<Selector, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// Of an `Object` or `External` metric.
    Value(Quantity),
    /// Likewise, for each replica.
    ValuePerReplica(Quantity),
    /// Of a metric of pods.
    AverageValue(Quantity),
    /// In percent of their requests.
    Utilization(f64),
}

/// A query as a client sends it.
#[derive(Clone)]
pub struct MetricRequest {
    pub api: Api,
    /// The path below the API's version.
    pub route: Vec<String>,
    /// For the API's options parameter.
    pub selector: Selector,
    /// For the `labelSelector` of custom metrics.
    pub objects: Selector,
    /// It is to be answered as the hub's HPA controller would be.
    pub is_for_hub: bool,
}

impl From<&MetricIdentifier> for Series {
    fn from(MetricIdentifier { name, selector }: &MetricIdentifier) -> Self {
        let selector = Selector::from_object(selector.clone().unwrap_or_default());
        Self {
            name: name.clone(),
            selector: selector.map_err(|why| format!("the metric's selector: {why:#}")),
        }
    }
}

impl Metric {
    /// `None` for a type that is unknown here.
    pub fn of(spec: &MetricSpec) -> Option<Self> {
        let (source, target) = match spec {
            MetricSpec { object: Some(of), .. } => {
                (Source::Object((&of.described_object).into(), (&of.metric).into()), &of.target)
            }
            MetricSpec { pods: Some(of), .. } => (Source::Pods((&of.metric).into()), &of.target),
            MetricSpec { external: Some(of), .. } => (Source::External((&of.metric).into()), &of.target),
            MetricSpec { resource: Some(of), .. } => {
                (Source::Resource { name: of.name.clone(), container: None }, &of.target)
            }
            MetricSpec { container_resource: Some(of), .. } => (
                Source::Resource { name: of.name.clone(), container: Some(of.container.clone()) },
                &of.target,
            ),
            _ => return None,
        };
        Some(Self { goal: Goal::of(target, source.is_of_pods()), source })
    }

    /// `resource` is that of an `Object` metric's kind, as `plural.group`, and `pods` selects the scale target's.
    pub fn request(&self, namespace: &str, resource: &str, pods: &Selector) -> Result<MetricRequest, String> {
        let request = |api, route: &[&str], selector| {
            MetricRequest::new(api, &[&["namespaces", namespace], route].concat(), selector)
        };
        Ok(match &self.source {
            // Whichever namespace it names, the controller asks about its own.
            Source::Object(object, Series { name, selector }) if object.kind == "Namespace" => {
                request(Api::Custom, &["metrics", name], selector.clone()?)
            }
            Source::Object(object, Series { name, selector }) => {
                request(Api::Custom, &[resource, &object.name, name], selector.clone()?)
            }
            Source::Pods(Series { name, selector }) => MetricRequest {
                objects: pods.clone(),
                ..request(Api::Custom, &["pods", "*", name], selector.clone()?)
            },
            // client-go puts this part of the path in lower case.
            Source::External(Series { name, selector }) => {
                request(Api::External, &[&name.to_lowercase()], selector.clone()?)
            }
            Source::Resource { .. } => request(Api::Resource, &["pods"], pods.clone()),
        })
    }

    /// Its query as far as its spec fixes that: with no selector of pods, and a stand-in for an object's resource.
    pub fn partial_query(&self, namespace: &str) -> Option<Query> {
        self.request(namespace, "objects", &Selector::default()).ok()?.query().ok().map(Query::asked_by_hpa)
    }

    /// The FleetMetric whose forecast it is.
    pub fn forecast_of(&self) -> Option<&str> {
        self.of_kind("FleetMetric").filter(|(_, metric)| *metric == "forecast").map(|(name, _)| name)
    }

    /// For an `Object` metric of this kind: the object's name and the metric's.
    pub fn of_kind(&self, kind: &str) -> Option<(&str, &str)> {
        match &self.source {
            Source::Object(object, series) if object.is_of_kind(kind) => Some((&object.name, &series.name)),
            _ => None,
        }
    }
}

impl Source {
    /// Otherwise it has a single value.
    pub fn is_of_pods(&self) -> bool {
        matches!(self, Self::Pods(_) | Self::Resource { .. })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(object, series) => write!(f, "{} of {}/{}", series.name, object.kind, object.name),
            Self::Resource { name, container: Some(container) } => {
                write!(f, "{name} of container {container}")
            }
            Self::Pods(Series { name, .. })
            | Self::External(Series { name, .. })
            | Self::Resource { name, .. } => f.write_str(name),
        }
    }
}

impl Goal {
    fn of(target: &MetricTarget, is_of_pods: bool) -> Option<Self> {
        let given = if target.type_ == "Value" { &target.value } else { &target.average_value };
        let quantity = given
            .as_ref()
            .and_then(|given| given.0.parse::<Quantity>().ok())
            .filter(|given| given.nanos() > 0);
        match (&*target.type_, is_of_pods) {
            ("Value", false) => quantity.map(Self::Value),
            ("AverageValue", false) => quantity.map(Self::ValuePerReplica),
            ("AverageValue", true) => quantity.map(Self::AverageValue),
            ("Utilization", true) => target
                .average_utilization
                .filter(|percent| *percent > 0)
                .map(|percent| Self::Utilization(percent.into())),
            _ => None,
        }
    }
}

impl MetricRequest {
    pub fn new(api: Api, route: &[&str], selector: Selector) -> Self {
        Self {
            api,
            route: route.iter().map(|segment| (*segment).to_owned()).collect(),
            selector,
            objects: Selector::default(),
            is_for_hub: false,
        }
    }

    pub fn segments(&self) -> Vec<&str> {
        self.route.iter().map(String::as_str).collect()
    }

    /// Its query string.
    pub fn params(&self) -> String {
        let selectors = [("labelSelector", &self.objects), (self.api.options_parameter(), &self.selector)];
        let given = selectors.into_iter().filter(|(_, selector)| !selector.is_empty());
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given.map(|(name, selector)| (name, selector.to_string())))
            .extend_pairs(self.is_for_hub.then_some((AS_HPA_PARAMETER, "true")))
            .finish()
    }

    /// As the server reads it.
    pub fn query(&self) -> Result<Query, QueryError> {
        Query::parse(self.api, &self.segments(), &Params::decode(&self.params()))
    }
}
