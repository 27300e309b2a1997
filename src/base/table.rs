//! What `kubectl get` prints, before it is encoded as a Kubernetes `Table`.

use serde::Serialize;
use serde_json::Value;

pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Column {
    name: String,
    r#type: &'static str,
    format: &'static str,
    description: &'static str,
    /// Above zero, kubectl shows it only with `-o wide`.
    priority: u8,
}

pub struct Row {
    pub cells: Vec<String>,
    pub object: Value,
}

impl Column {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), r#type: "string", format: "", description: "", priority: 0 }
    }

    pub fn name() -> Self {
        Self { format: "name", ..Self::new("Name") }
    }

    pub fn wide(name: &str) -> Self {
        Self { priority: 1, ..Self::new(name) }
    }
}
