//! The CAs and header names that the hub publishes for aggregated servers.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::{FrontProxy, IdentityHeaders, TrustStore};
use crate::base::text::printable;
use crate::cluster::http::Client;
use crate::cluster::hub;
use crate::cluster::objects::{ApiServer, Collection, Key, Mirror, Object, State};
use crate::cluster::pki::Roots;

const NAMESPACE: &str = "kube-system";
const NAME: &str = "extension-apiserver-authentication";
const ADVICE: &str = "bind the Role extension-apiserver-authentication-reader in kube-system, or pass \
    --authentication-skip-lookup with --requestheader-client-ca-file";

/// Applies the ConfigMap now, and returns the task that watches it. What a flag has already set is left alone.
pub async fn follow_configmap(
    hub: Client,
    store: Arc<TrustStore>,
    tolerate_failure: bool,
) -> anyhow::Result<impl Future<Output = anyhow::Result<()>>> {
    let from_flags = store.current();
    let mut applier = Applier {
        store,
        sets_clients: from_flags.clients.is_none(),
        sets_front_proxy: from_flags.front_proxy.is_none(),
        applied: BTreeMap::new(),
    };
    let api = kube::Api::<ConfigMap>::namespaced(hub.to_kube(), NAMESPACE);
    match hub::call(|| api.get_opt(NAME)).await {
        Ok(Some(found)) => applier.apply(found.data),
        Ok(None) => warn!("there is no ConfigMap {NAMESPACE}/{NAME} yet"),
        Err(error) if tolerate_failure => warn!(%error, "cannot read the ConfigMap {NAMESPACE}/{NAME}"),
        Err(error) => anyhow::bail!(
            "cannot read the ConfigMap {NAMESPACE}/{NAME}: {error}. If it is forbidden, {ADVICE}"
        ),
    }
    Ok(async move {
        let named = Collection::new("v1", Some(NAMESPACE), "configmaps")
            .with_fields(&format!("metadata.name={NAME}"));
        let mut mirror = Mirror::<Published>::start(ApiServer::hub(hub), named);
        let key = Key { namespace: NAMESPACE.into(), name: NAME.into() };
        loop {
            mirror.read(|state| match state {
                // A deletion keeps the last good values.
                State::Current(all) => {
                    all.get(&key).into_iter().for_each(|found| applier.apply(found.data.clone()));
                }
                State::Failed(error) => warn!(%error, "cannot watch the ConfigMap {NAMESPACE}/{NAME}"),
                State::Loading | State::Absent => {}
            });
            mirror.changed().await;
        }
    })
}

#[derive(PartialEq, Deserialize, Serialize)]
struct Published {
    data: Option<BTreeMap<String, String>>,
}

impl Object for Published {}

struct Applier {
    store: Arc<TrustStore>,
    sets_clients: bool,
    sets_front_proxy: bool,
    applied: BTreeMap<String, String>,
}

impl Applier {
    /// The two halves are applied apart, so that one that is missing or broken does not hold back the other.
    fn apply(&mut self, data: Option<BTreeMap<String, String>>) {
        let data = data.unwrap_or_default();
        if data == self.applied {
            return;
        }
        self.applied = data;
        let clients = self.roots("client-ca-file").filter(|_| self.sets_clients);
        let proxy = self.roots("requestheader-client-ca-file").filter(|_| self.sets_front_proxy);
        let results = [
            clients.map(|roots| roots.map(|roots| self.store.set_clients(roots))),
            proxy.map(|roots| self.front_proxy(roots?).map(|proxy| self.store.set_front_proxy(proxy))),
        ];
        for error in results.into_iter().flatten().filter_map(Result::err) {
            warn!(error = %printable(&format!("{error:#}")), "the ConfigMap {NAME} is broken; the last good values stay");
        }
        let trust = self.store.current();
        info!(
            client_ca = trust.clients.is_some(),
            front_proxy_ca = trust.front_proxy.is_some(),
            "read the ConfigMap {NAME}"
        );
    }

    fn value(&self, key: &str) -> Option<&String> {
        self.applied.get(key).filter(|value| !value.is_empty())
    }

    fn roots(&self, key: &'static str) -> Option<anyhow::Result<Roots>> {
        self.value(key).map(|pem| Roots::from_pem(pem.as_bytes()).context(key))
    }

    fn front_proxy(&self, roots: Roots) -> anyhow::Result<FrontProxy> {
        let list = |key: &'static str| -> anyhow::Result<Vec<String>> {
            let parsed: Option<_> =
                serde_json::from_str(self.value(key).map_or("null", String::as_str)).context(key)?;
            Ok(parsed.unwrap_or_default())
        };
        let headers = IdentityHeaders {
            username: list("requestheader-username-headers")?,
            uid: list("requestheader-uid-headers")?,
            group: list("requestheader-group-headers")?,
            extra_prefixes: list("requestheader-extra-headers-prefix")?,
        };
        Ok(FrontProxy { roots, allowed_names: list("requestheader-allowed-names")?, headers })
    }
}
