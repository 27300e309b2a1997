//! What a route points at.

use super::path::{self, is_safe_segment};
use super::{Api, FieldSelector, QueryError};
use crate::base::label;
use crate::base::text::quoted;

const EVERY: &str = "*";
/// The built-in resources that have metrics and no namespace.
pub const CLUSTER_SCOPED: [&str; 3] = ["namespaces", "nodes", "persistentvolumes"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Custom(CustomTarget),
    External(ExternalTarget),
    Resource(ResourceTarget),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CustomTarget {
    pub namespace: Option<String>,
    /// `plural` or `plural.group`. It is `namespaces` for a metric of the namespace itself.
    pub resource: String,
    /// `None` stands for every object that the label selector matches.
    pub name: Option<String>,
    pub metric: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExternalTarget {
    pub namespace: String,
    /// Opaque: providers put pipes, colons and capitals in it.
    pub metric: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceTarget {
    pub measured: Measured,
    pub namespace: Option<String>,
    /// `None` for a list.
    pub name: Option<String>,
    pub fields: FieldSelector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measured {
    Nodes,
    Pods,
}

impl Measured {
    pub fn resource(self) -> &'static str {
        match self {
            Self::Nodes => "nodes",
            Self::Pods => "pods",
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Self::Nodes => "NodeMetrics",
            Self::Pods => "PodMetrics",
        }
    }

    pub fn list_kind(self) -> &'static str {
        match self {
            Self::Nodes => "NodeMetricsList",
            Self::Pods => "PodMetricsList",
        }
    }
}

impl Target {
    pub(super) fn parse(api: Api, route: &[&str], fields: FieldSelector) -> Result<Self, QueryError> {
        // An API server reads these words as verbs, or as parts of a Namespace, and would authorize something else.
        let is_misread =
            matches!(route, ["watch" | "proxy", ..] | ["namespaces", _, "status" | "finalize", ..]);
        if is_misread || route.contains(&"") {
            return Err(QueryError::NoSuchRoute);
        }
        if let Some(name) = route.iter().find(|name| !is_safe_segment(name)) {
            return Err(QueryError::Invalid(format!("{} cannot be a name in a path", quoted(name))));
        }
        if let ["namespaces", namespace, _, ..] = route
            && (*namespace != EVERY || api != Api::Custom)
            && !label::is_namespace(namespace)
        {
            return Err(QueryError::Invalid(format!("{} is not a valid namespace", quoted(namespace))));
        }
        match (api, route) {
            (Api::Custom, _) => {
                let target = CustomTarget::parse(route)?;
                fields.check_against(target.name.as_deref().unwrap_or(EVERY))?;
                Ok(Self::Custom(target))
            }
            (Api::External, &["namespaces", namespace, metric]) => {
                Ok(Self::External(ExternalTarget { namespace: namespace.into(), metric: metric.into() }))
            }
            (Api::External, _) => Err(QueryError::NoSuchRoute),
            (Api::Resource, _) => ResourceTarget::parse(route, fields).map(Self::Resource),
        }
    }

    pub fn api(&self) -> Api {
        match self {
            Self::Custom(_) => Api::Custom,
            Self::External(_) => Api::External,
            Self::Resource(_) => Api::Resource,
        }
    }

    /// The one namespace that it is confined to.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Custom(CustomTarget { namespace: None, resource, name, .. })
                if resource == "namespaces" =>
            {
                name.as_deref()
            }
            Self::Custom(CustomTarget { namespace, .. }) => {
                namespace.as_deref().filter(|name| *name != EVERY)
            }
            Self::External(ExternalTarget { namespace, .. }) => Some(namespace),
            Self::Resource(ResourceTarget { namespace, .. }) => namespace.as_deref(),
        }
    }

    /// What patterns are matched against.
    pub fn subject(&self) -> String {
        match self {
            Self::Custom(CustomTarget { resource, metric, .. }) => format!("{resource}/{metric}"),
            Self::External(ExternalTarget { metric, .. }) => format!("external/{metric}"),
            Self::Resource(ResourceTarget { measured, .. }) => format!("resource/{}", measured.resource()),
        }
    }

    pub fn not_found_message(&self) -> String {
        let missing =
            |metric, resource| format!("the server could not find the metric {metric} for {resource}");
        match self {
            Self::Custom(CustomTarget { resource, metric, .. }) => missing(metric, resource.as_str()),
            Self::External(ExternalTarget { metric, .. }) => missing(metric, Api::External.group()),
            Self::Resource(ResourceTarget { measured, name: Some(name), .. }) => {
                format!("{}.{} {} not found", measured.resource(), Api::Resource.group(), quoted(name))
            }
            Self::Resource(ResourceTarget { measured, .. }) => {
                format!("no member has metrics for {}", measured.resource())
            }
        }
    }

    /// The path below the API's version, encoded afresh from the validated parts.
    pub fn path(&self) -> String {
        match self {
            Self::Custom(target) => target.path(),
            Self::External(ExternalTarget { namespace, metric }) => {
                path::encode(&["namespaces", namespace, metric])
            }
            Self::Resource(ResourceTarget { measured, namespace, name, .. }) => {
                let scope = namespace.iter().flat_map(|namespace| ["namespaces", namespace]);
                path::encode(&scope.chain([measured.resource()]).chain(name.as_deref()).collect::<Vec<_>>())
            }
        }
    }
}

impl ResourceTarget {
    fn parse(route: &[&str], fields: FieldSelector) -> Result<Self, QueryError> {
        let (measured, namespace, name) = match *route {
            ["nodes"] => (Measured::Nodes, None, None),
            ["nodes", name] => (Measured::Nodes, None, Some(name)),
            ["pods"] => (Measured::Pods, None, None),
            ["namespaces", namespace, "pods"] => (Measured::Pods, Some(namespace), None),
            ["namespaces", namespace, "pods", name] => (Measured::Pods, Some(namespace), Some(name)),
            _ => return Err(QueryError::NoSuchRoute),
        };
        // The name may have to go into a field selector, and no pod or node has such a one.
        if let Some(name) = name.filter(|name| name.contains([',', '=', '\\'])) {
            return Err(QueryError::Invalid(format!("{} cannot be the name of a pod or node", quoted(name))));
        }
        let fields = if name.is_some() { FieldSelector::default() } else { fields };
        Ok(Self { measured, namespace: namespace.map(str::to_owned), name: name.map(str::to_owned), fields })
    }
}

impl CustomTarget {
    fn parse(route: &[&str]) -> Result<Self, QueryError> {
        let (namespace, resource, name, metric) = match *route {
            ["namespaces", name, "metrics", metric] => (None, "namespaces", name, metric),
            ["namespaces", namespace, resource, name, metric] => (Some(namespace), resource, name, metric),
            ["namespaces", _, _] => {
                let forms =
                    "namespaces/NAMESPACE/RESOURCE/NAME/METRIC or namespaces/NAMESPACE/metrics/METRIC";
                return Err(QueryError::Invalid(format!("the path names no object: write {forms}")));
            }
            [resource, name, metric] => (None, resource, name, metric),
            _ => return Err(QueryError::NoSuchRoute),
        };
        Ok(Self {
            namespace: namespace.map(str::to_owned),
            resource: resource.to_owned(),
            name: (name != EVERY).then(|| name.to_owned()),
            metric: metric.to_owned(),
        })
    }

    /// The namespace that every item must be in (empty for objects outside any), unless the query spans several.
    pub fn sole_namespace(&self) -> Option<&str> {
        match self.namespace.as_deref() {
            Some(EVERY) if self.name.is_none() => None,
            None if self.name.is_none() && self.resource != "namespaces" => None,
            namespace => Some(namespace.unwrap_or_default()),
        }
    }

    fn path(&self) -> String {
        let name = self.name.as_deref().unwrap_or(EVERY);
        match (self.namespace.as_deref(), self.resource.as_str()) {
            (None, "namespaces") => path::encode(&["namespaces", name, "metrics", &self.metric]),
            (None, resource) => path::encode(&[resource, name, &self.metric]),
            (Some(namespace), resource) => {
                path::encode(&["namespaces", namespace, resource, name, &self.metric])
            }
        }
    }
}
