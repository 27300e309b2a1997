//! Carrying out an action. Every change names the version that was observed, so none can hit a VPA that has since
//! become someone else's.

use http::Method;
use serde_json::{Value, json};

use super::{
    API_VERSION, APPLIED_ANNOTATION, Action, INSTALLATION_LABEL, Live, MEMBER_ANNOTATION, Vpa, collection,
};
use crate::cluster::objects::{ApiServer, Key, Written};
use crate::model::answer::Failure;

/// Where a VPA of ours is, or is to be.
pub struct Site {
    pub server: ApiServer,
    pub member: String,
    pub key: Key,
    /// Our value of [`INSTALLATION_LABEL`].
    pub owner: String,
}

impl Site {
    /// Returns whether the action was a write.
    pub async fn apply(&self, action: Action, wanted: Option<&Value>, live: &Live) -> Result<bool, Failure> {
        match (action, wanted, live) {
            (Action::Create, Some(wanted), _) => self.create(wanted).await,
            (Action::Update, Some(wanted), Live::Present(vpa)) => self.update(vpa, wanted, "").await,
            (Action::Delete, _, Live::Present(vpa)) => self.delete(vpa).await,
            _ => return Ok(false),
        }
        .map(|_| true)
    }

    /// Whether the member would prune or change an update back into what it has now.
    pub(super) async fn would_undo(&self, vpa: &Vpa, wanted: &Value) -> bool {
        matches!(self.update(vpa, wanted, "?dryRun=All").await, Ok(Written::Done(stored)) if stored["spec"] == vpa.spec)
    }

    fn path(&self, below: &[&str]) -> String {
        collection(Some(&self.key.namespace)).path_of(below)
    }

    async fn create(&self, wanted: &Value) -> Result<Written, Failure> {
        let metadata = json!({"name": self.key.name, "labels": {INSTALLATION_LABEL: self.owner},
                              "annotations": {APPLIED_ANNOTATION: wanted.to_string(), MEMBER_ANNOTATION: self.member}});
        let vpa = json!({"apiVersion": API_VERSION, "kind": "VerticalPodAutoscaler", "metadata": metadata, "spec": wanted});
        self.server.write(Method::POST, self.path(&[]), &vpa).await
    }

    async fn update(&self, vpa: &Vpa, wanted: &Value, query: &str) -> Result<Written, Failure> {
        let mut annotations = vpa.metadata.annotations.clone();
        annotations.insert(APPLIED_ANNOTATION.into(), wanted.to_string());
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": vpa.metadata.resource_version},
            {"op": "add", "path": "/metadata/annotations", "value": annotations},
            {"op": "add", "path": "/spec", "value": vpa.updated_spec(wanted)},
        ]);
        self.server.write(Method::PATCH, self.path(&[&self.key.name]) + query, &patch).await
    }

    async fn delete(&self, vpa: &Vpa) -> Result<Written, Failure> {
        let preconditions =
            json!({"uid": vpa.metadata.uid, "resourceVersion": vpa.metadata.resource_version});
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": preconditions});
        self.server.write(Method::DELETE, self.path(&[&self.key.name]), &options).await
    }
}
