//! What a route points at.

use super::path::{self, is_safe_segment};
use super::{Api, QueryError};
use crate::syntax::label;
use crate::syntax::text::quoted;

const EVERY: &str = "*";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Custom(CustomTarget),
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

impl Target {
    pub(super) fn parse(api: Api, route: &[&str]) -> Result<Self, QueryError> {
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
            && *namespace != EVERY
            && !label::is_namespace(namespace)
        {
            return Err(QueryError::Invalid(format!("{} is not a valid namespace", quoted(namespace))));
        }
        match api {
            Api::Custom => CustomTarget::parse(route).map(Self::Custom),
        }
    }

    pub fn api(&self) -> Api {
        match self {
            Self::Custom(_) => Api::Custom,
        }
    }

    /// What patterns are matched against.
    pub fn subject(&self) -> String {
        match self {
            Self::Custom(CustomTarget { resource, metric, .. }) => format!("{resource}/{metric}"),
        }
    }

    pub fn not_found_message(&self) -> String {
        match self {
            Self::Custom(CustomTarget { resource, metric, .. }) => {
                format!("the server could not find the metric {metric} for {resource}")
            }
        }
    }

    /// The path below the API's version, encoded afresh from the validated parts.
    pub(super) fn path(&self) -> String {
        match self {
            Self::Custom(target) => target.path(),
        }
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
