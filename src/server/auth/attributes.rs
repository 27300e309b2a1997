//! What a request asks for, in the terms that RBAC uses.

use http::Method;
use k8s_openapi::api::authorization::v1::{
    FieldSelectorAttributes, LabelSelectorAttributes, NonResourceAttributes, ResourceAttributes,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldSelectorRequirement, LabelSelectorRequirement};

use crate::base::selector::{Operator, Requirement, Selector};
use crate::base::text::quoted;
use crate::model::query::{Params, Segments, is_safe_segment};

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
        let mut asked = ResourceAttributes {
            verb: Some(verb.into()),
            group: Some((*group).into()),
            version: Some((*version).into()),
            namespace: namespace.map(|namespace| (*namespace).into()),
            resource: part(0),
            name: part(1),
            subresource: part(2),
            ..ResourceAttributes::default()
        };
        if matches!(verb, "list" | "watch") {
            add_selectors(&mut asked, params);
        }
        Self::Resource(Box::new(asked))
    }

    fn non_resource(method: &Method, path: &Segments) -> Self {
        let verb = method.as_str().to_ascii_lowercase();
        Self::NonResource(NonResourceAttributes { verb: Some(verb), path: Some(path.as_str().into()) })
    }

    /// Empty at the cluster scope.
    pub fn namespace(&self) -> &str {
        match self {
            Self::Resource(asked) => asked.namespace.as_deref().unwrap_or_default(),
            Self::NonResource(_) => "",
        }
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

/// An authorizer may allow a list only with certain selectors. One that does not parse is refused later.
fn add_selectors(asked: &mut ResourceAttributes, params: &Params) {
    let fields = params.fields().unwrap_or_default();
    asked.name = fields.exact_name().filter(|name| is_safe_segment(name)).map(str::to_owned);
    let fields =
        requirements(&fields.0, |key, operator, values| FieldSelectorRequirement { key, operator, values });
    asked.field_selector =
        fields.map(|all| FieldSelectorAttributes { raw_selector: None, requirements: Some(all) });
    let labels = params.selector("labelSelector").unwrap_or_default();
    let labels =
        requirements(&labels, |key, operator, values| LabelSelectorRequirement { key, operator, values });
    asked.label_selector =
        labels.map(|all| LabelSelectorAttributes { raw_selector: None, requirements: Some(all) });
}

/// A review cannot express `<` and `>`. Leaving them out only widens what is asked for.
fn requirements<T>(selector: &Selector, new: fn(String, String, Option<Vec<String>>) -> T) -> Option<Vec<T>> {
    let expressible = selector.requirements().iter().filter_map(|Requirement { key, operator, values }| {
        let operator = match operator {
            Operator::Equals | Operator::DoubleEquals | Operator::In => "In",
            Operator::NotEquals | Operator::NotIn => "NotIn",
            Operator::Exists => "Exists",
            Operator::DoesNotExist => "DoesNotExist",
            Operator::GreaterThan | Operator::LessThan => return None,
        };
        Some(new(
            key.clone(),
            operator.into(),
            (!values.is_empty()).then(|| values.iter().cloned().collect()),
        ))
    });
    Some(expressible.collect::<Vec<_>>()).filter(|all| !all.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_carries_its_selectors_and_the_one_name_that_they_allow() {
        let params = Params::decode("labelSelector=a%3Db,c>1&fieldSelector=metadata.name%3Dweb");
        let got = Attributes::of(&Method::GET, &Segments::decode("/apis/g/v/pods").unwrap(), &params);
        let want = json!({"verb": "list", "group": "g", "version": "v", "resource": "pods", "name": "web",
            "labelSelector": {"requirements": [{"key": "a", "operator": "In", "values": ["b"]}]},
            "fieldSelector": {"requirements": [{"key": "metadata.name", "operator": "In", "values": ["web"]}]}});
        assert_eq!(got, Attributes::Resource(serde_json::from_value(want).unwrap()));
    }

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
