//! The cluster that we are registered with.

use std::time::Duration;

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::Namespace;
use tracing::warn;

use crate::base::digest::Digest;
use crate::base::text::{printable, with_causes};
use crate::cluster::http::{Client, Trust};
use crate::model::query::InstallationId;

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct HubError {
    code: Option<u16>,
    message: String,
}

impl HubError {
    pub fn timeout(after: Duration) -> Self {
        Self { code: None, message: format!("the hub did not answer within {after:?}") }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    fn may_pass(&self) -> bool {
        self.code.is_none_or(|code| code == 429 || code >= 500)
    }
}

impl From<kube::Error> for HubError {
    fn from(error: kube::Error) -> Self {
        let (code, message) = match &error {
            kube::Error::Api(status) if status.message.is_empty() => {
                (Some(status.code), format!("answered {}", status.code))
            }
            kube::Error::Api(status) => (Some(status.code), status.message.clone()),
            kube::Error::Service(cause) => (None, with_causes(&**cause)),
            other => (None, with_causes(other)),
        };
        Self { code, message: printable(&message) }
    }
}

/// Makes a call that is safe to repeat: a few attempts, all within one time limit.
pub async fn call<T, F: Future<Output = kube::Result<T>>>(attempt: impl Fn() -> F) -> Result<T, HubError> {
    let attempts = async {
        for retries in 0..ATTEMPTS - 1 {
            match attempt().await.map_err(HubError::from) {
                Err(error) if error.may_pass() => tokio::time::sleep(FIRST_PAUSE * 2u32.pow(retries)).await,
                ended => return ended,
            }
        }
        Ok(attempt().await?)
    };
    within_limit(attempts).await
}

/// Makes a call whose caller does its own retrying.
pub async fn call_once<T>(attempt: impl Future<Output = kube::Result<T>>) -> Result<T, HubError> {
    within_limit(async { Ok(attempt.await?) }).await
}

async fn within_limit<T>(work: impl Future<Output = Result<T, HubError>>) -> Result<T, HubError> {
    tokio::time::timeout(CALL_TIMEOUT, work).await.unwrap_or_else(|_| Err(HubError::timeout(CALL_TIMEOUT)))
}

/// Replicas must agree on the id, or one would count the others' totals as a member's. So a failure that may strike
/// only one of them is an error, unless it is to be tolerated.
pub async fn installation_id(
    hub: Option<&Client>,
    namespace: &str,
    tolerate: bool,
    owns_objects: bool,
) -> anyhow::Result<InstallationId> {
    let Some(hub) = hub else {
        return Ok(InstallationId::random());
    };
    let namespaces = kube::Api::<Namespace>::all(hub.to_kube());
    let uid = match call(|| namespaces.get("kube-system")).await {
        Ok(found) => {
            found.metadata.uid.ok_or_else(|| anyhow!("the hub's kube-system namespace has no UID"))?
        }
        // Under a stand-in, what we made before would be taken for someone else's.
        Err(error) if owns_objects => {
            return Err(error).context("--allow-vpa needs the UID of the hub's kube-system namespace");
        }
        Err(error) if tolerate || matches!(error.code, Some(403 | 404)) => {
            warn!(%error, "cannot read the hub's kube-system UID; its URL and CA identify this installation instead");
            stand_in_for_uid(hub)
        }
        Err(error) => {
            return Err(error).with_context(|| format!("cannot reach the hub at {}", hub.endpoint().server));
        }
    };
    Ok(InstallationId::new(&uid, namespace))
}

/// From inside, most clusters have the same URL, so the CA is needed to tell them apart.
fn stand_in_for_uid(hub: &Client) -> String {
    let authority = match &hub.endpoint().trust {
        Trust::Authority(authority) => authority.read().unwrap_or_default(),
        Trust::SystemRoots | Trust::Unverified => Vec::new(),
    };
    Digest::of([hub.endpoint().server.to_string().into_bytes(), authority].concat()).short(16)
}
