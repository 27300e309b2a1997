//! OpenAPI v2 and v3, both written from one description of each API.

mod describe;

use std::collections::HashMap;

use axum::response::Response;
use http::HeaderMap;
use serde_json::{Map, Value, json};

use super::accept::negotiate;
use super::discovery::Document;
use super::{ApiError, JSON};
use crate::model::query::Api;
use describe::{Description, Operation};

/// By the path below `/openapi`.
pub(super) struct Documents(HashMap<String, Document>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    V2,
    V3,
}

impl Documents {
    pub fn new(apis: &[Api]) -> Self {
        let all = describe::all(apis);
        let info = json!({"title": "fleet-metrics", "version": concat!("v", env!("CARGO_PKG_VERSION"))});
        let (mut documents, mut index) = (HashMap::new(), Map::new());
        for api in &all {
            let (paths, schemas): (Value, Value) =
                (paths(api, Dialect::V3).collect(), schemas(api).collect());
            let v3 =
                json!({"openapi": "3.0.0", "info": info, "paths": paths, "components": {"schemas": schemas}});
            let (path, document) = (format!("apis/{}/{}", api.group, api.version), Document::new(&v3));
            index.insert(
                path.clone(),
                json!({"serverRelativeURL": format!("/openapi/v3/{path}?hash={}", document.hash)}),
            );
            documents.insert(format!("v3/{path}"), document);
        }
        documents.insert("v3".into(), Document::new(&json!({"paths": index})));
        let paths: Value = all.iter().flat_map(|api| paths(api, Dialect::V2)).collect();
        let definitions: Value = all.iter().flat_map(schemas).collect();
        let v2 = json!({"swagger": "2.0", "info": info, "paths": paths, "definitions": definitions});
        documents.insert("v2".into(), Document::new(&v2));
        Self(documents)
    }

    pub fn serve(&self, path: &[&str], request: &HeaderMap) -> Result<Response, ApiError> {
        let document = self.0.get(&path.join("/")).ok_or_else(ApiError::no_such_route)?;
        Ok(document.serve(negotiate(request, &[])?, request))
    }
}

/// Schemas refer to nothing else, so that ours cannot clash with the hub's when it merges them.
fn schemas(api: &Description) -> impl Iterator<Item = (String, Value)> {
    api.kinds.iter().map(|(kind, schema)| {
        let mut schema = schema.clone();
        schema["x-kubernetes-group-version-kind"] =
            json!([{"group": api.group, "version": api.version, "kind": kind}]);
        (api.schema_name(kind), schema)
    })
}

fn paths(api: &Description, dialect: Dialect) -> impl Iterator<Item = (String, Value)> {
    api.operations.iter().map(move |operation| {
        let Operation { path, id, action, kind, returns, selectors } = operation;
        let in_path = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let in_query = selectors.iter().map(|name| parameter(name, "query", dialect));
        let schema = api.schema_name(returns);
        let success = match dialect {
            Dialect::V2 => json!({"description": "OK", "schema": {"$ref": format!("#/definitions/{schema}")}}),
            Dialect::V3 => {
                json!({"description": "OK", "content": {JSON: {"schema": {"$ref": format!("#/components/schemas/{schema}")}}}})
            }
        };
        let mut get = json!({
            "operationId": format!("{id}_{}", api.version),
            "parameters": in_path.map(|name| parameter(name, "path", dialect)).chain(in_query).collect::<Value>(),
            "responses": {"200": success},
            "x-kubernetes-action": action,
            "x-kubernetes-group-version-kind": {"group": api.group, "version": api.version, "kind": kind},
        });
        if dialect == Dialect::V2 {
            get["produces"] = json!([JSON]);
        }
        (format!("/apis/{}/{}/{path}", api.group, api.version), json!({"get": get}))
    })
}

fn parameter(name: &str, place: &str, dialect: Dialect) -> Value {
    let (key, value) = if dialect == Dialect::V2 {
        ("type", json!("string"))
    } else {
        ("schema", json!({"type": "string"}))
    };
    json!({"name": name, "in": place, "required": place == "path", key: value})
}
