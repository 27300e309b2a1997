//! Replies in the `Table` form that `kubectl get` asks for.

use http::StatusCode;
use serde_json::{Value, json};

use super::accept::{negotiate, parameter};
use super::admitted::Admitted;
use super::{ApiError, JSON};
use crate::base::table::{Row, Table};
use crate::base::text::printable;

const CONTENT_TYPES: [&str; 2] =
    ["application/json;as=Table;v=v1;g=meta.k8s.io", "application/json;as=Table;v=v1beta1;g=meta.k8s.io"];

#[derive(Clone, Copy)]
pub(super) struct TableRequest {
    pub content_type: &'static str,
    include: Include,
}

/// How much of its object each row carries.
#[derive(Clone, Copy)]
enum Include {
    Nothing,
    Metadata,
    Object,
}

impl TableRequest {
    /// `None` if the caller is to get plain JSON.
    pub fn negotiate(request: &Admitted<'_>, is_offered: bool) -> Result<Option<Self>, ApiError> {
        let content_type = negotiate(request.headers, if is_offered { &CONTENT_TYPES } else { &[] })?;
        let include = match request.params.get("includeObject") {
            _ if content_type == JSON => return Ok(None),
            Some("None") => Include::Nothing,
            Some("Metadata" | "") | None => Include::Metadata,
            Some("Object") => Include::Object,
            Some(_) => {
                return Err(ApiError::new(
                    StatusCode::BAD_REQUEST,
                    "includeObject must be None, Metadata or Object",
                ));
            }
        };
        Ok(Some(Self { content_type, include }))
    }

    pub fn encode(self, table: Table) -> Vec<u8> {
        let api_version = format!("meta.k8s.io/{}", parameter(self.content_type, "v").unwrap_or_default());
        let rows = table.rows.into_iter().map(|Row { cells, object }| {
            let object = match self.include {
                Include::Nothing => Value::Null,
                Include::Metadata => {
                    json!({"kind": "PartialObjectMetadata", "apiVersion": api_version, "metadata": object["metadata"]})
                }
                Include::Object => object,
            };
            // Cells go straight to a terminal.
            json!({"cells": cells.iter().map(|cell| printable(cell)).collect::<Value>(), "object": object})
        });
        let mut reply = json!({"kind": "Table", "apiVersion": api_version, "metadata": {}, "columnDefinitions": table.columns});
        reply["rows"] = rows.collect();
        reply.to_string().into_bytes()
    }
}
