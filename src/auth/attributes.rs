//! What a request asks for, in the terms that RBAC uses.

use http::Method;
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, ResourceAttributes};

use crate::query::{Params, Segments};
use crate::syntax::text::quoted;

#[derive(Clone, Debug, PartialEq)]
pub enum Attributes {
    Resource(Box<ResourceAttributes>),
    NonResource(NonResourceAttributes),
}

impl Attributes {
    /// Go's `RequestInfo`, so that the roles written for any other adapter mean the same here.
    pub fn of(method: &Method, path: &Segments, params: &Params) -> Self {
        let segments = path.as_vec();
        let ["apis", group, version, route @ ..] = segments.as_slice() else {
            return Self::non_resource(method, path);
        };
        let (namespace, route) = match route {
            [] => return Self::non_resource(method, path),
            ["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize", ..] => {
                (Some(namespace), route)
            }
            ["namespaces", namespace, rest @ ..] => (Some(namespace), rest),
            _ => (None, route),
        };
        let part = |index: usize| route.get(index).map(|part| (*part).to_owned());
        let verb = match *method {
            Method::GET | Method::HEAD if route.len() > 1 => "get",
            Method::GET | Method::HEAD if params.wants_watch() => "watch",
            Method::GET | Method::HEAD => "list",
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if route.len() > 1 => "delete",
            Method::DELETE => "deletecollection",
            _ => "",
        };
        Self::Resource(Box::new(ResourceAttributes {
            verb: Some(verb.into()),
            group: Some((*group).into()),
            version: Some((*version).into()),
            namespace: namespace.map(|namespace| (*namespace).into()),
            resource: part(0),
            name: part(1),
            subresource: part(2),
            ..ResourceAttributes::default()
        }))
    }

    fn non_resource(method: &Method, path: &Segments) -> Self {
        let verb = method.as_str().to_ascii_lowercase();
        Self::NonResource(NonResourceAttributes { verb: Some(verb), path: Some(path.as_str().into()) })
    }

    /// Completes "User X cannot ...", in the API server's words.
    pub fn describe(&self) -> String {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        match self {
            Self::NonResource(asked) => format!("{} path {}", text(&asked.verb), quoted(&text(&asked.path))),
            Self::Resource(asked) => {
                let resource = [&asked.resource, &asked.subresource].into_iter().flatten();
                let resource = quoted(&resource.map(String::as_str).collect::<Vec<_>>().join("/"));
                let scope = asked
                    .namespace
                    .as_ref()
                    .map(|namespace| format!("in the namespace {}", quoted(namespace)));
                let scope = scope.unwrap_or_else(|| "at the cluster scope".into());
                format!(
                    "{} resource {resource} in API group {} {scope}",
                    text(&asked.verb),
                    quoted(&text(&asked.group))
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_route_has_the_attributes_that_go_gives_it() {
        for (route, want) in [
            (
                "namespaces/a/pods/%2A/rps",
                json!({"namespace": "a", "resource": "pods", "name": "*", "subresource": "rps"}),
            ),
            ("nodes/n/heat", json!({"resource": "nodes", "name": "n", "subresource": "heat"})),
            ("namespaces/a/metrics/rps", json!({"namespace": "a", "resource": "metrics", "name": "rps"})),
            (
                "namespaces/a%2Fb.c/x/rps",
                json!({"namespace": "a", "resource": "b.c", "name": "x", "subresource": "rps"}),
            ),
        ] {
            let path = Segments::decode(&format!("/apis/g/v/{route}")).unwrap();
            let asked = ResourceAttributes {
                verb: Some("get".into()),
                group: Some("g".into()),
                version: Some("v".into()),
                ..serde_json::from_value(want).unwrap()
            };
            assert_eq!(
                Attributes::of(&Method::GET, &path, &Params::default()),
                Attributes::Resource(asked.into())
            );
        }
    }
}
