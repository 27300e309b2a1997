//! The kubeconfig by which a hub reaches a member. Of the administrator's own, it takes only the way there.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Uri};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::account;
use super::account::{Prometheus, Token};
use crate::cluster::http::{Client, Endpoint, Server, Trust};
use crate::cluster::pki::Roots;

const PROBE_TIME: Duration = Duration::from_secs(3);

pub struct Entry {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub prometheus: Option<Prometheus>,
    pub is_drained: bool,
    pub route: Route,
}

pub struct Route {
    pub server: Server,
    /// The CA that the administrator verifies the member with, in PEM.
    authority: Option<String>,
    /// For an address that the administrator has not verified, either CA may be the one.
    adds_clusters_authority: bool,
    server_name: Option<String>,
    proxy: Option<String>,
}

impl Route {
    /// The administrator's TLS name and proxy go with their address, and not with `other`.
    pub fn new(yours: &Endpoint, other: Option<&Server>) -> anyhow::Result<Self> {
        let authority = match &yours.trust {
            Trust::Authority(material) => Some(only_certificates(&material.read()?)?),
            Trust::SystemRoots | Trust::Unverified => None,
        };
        let own = other.is_none().then_some(yours);
        let proxy = own.and_then(|own| own.proxy.as_ref());
        let route = Self {
            server: other.unwrap_or(&yours.server).clone(),
            authority,
            adds_clusters_authority: other.is_some_and(|other| *other != yours.server)
                || yours.trust == Trust::Unverified,
            server_name: own.and_then(|own| own.server_name.as_ref()).map(|name| name.to_str().into_owned()),
            proxy: proxy.map(|proxy| String::from_utf8_lossy(&proxy.url.0).into_owned()),
        };
        ensure!(
            route.server.is_tls(),
            "a token is never sent to {}: give an https URL with --server",
            route.server
        );
        ensure!(
            route.proxy.as_ref().is_none_or(|url| !url.contains('@')),
            "the member's proxy-url holds your password, which is never stored: give the hub an address with --server"
        );
        Ok(route)
    }

    /// An address that a public CA signs must not be tied to the cluster's own. If we cannot reach it, it is no public one.
    pub async fn try_system_roots(&mut self) {
        if self.adds_clusters_authority {
            let (client, mut request) =
                (Client::new(Endpoint::anonymous(self.server.clone()).into()), Request::default());
            *request.uri_mut() = Uri::from_static("/version");
            let is_public = matches!(timeout(PROBE_TIME, client.send(&request)).await, Ok(Ok(_)));
            self.adds_clusters_authority = !is_public;
            self.authority.take_if(|_| is_public);
        }
    }

    pub fn is_loopback(&self) -> bool {
        let uri = self.server.to_string().parse::<Uri>().unwrap_or_default();
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }
}

/// One file can hold a CA and a private key.
fn only_certificates(pem: &[u8]) -> anyhow::Result<String> {
    let mut kept = Vec::new();
    for certificate in Roots::from_pem(pem)?.certificates() {
        kept.push("-----BEGIN CERTIFICATE-----".to_owned());
        kept.extend(certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line)));
        kept.push("-----END CERTIFICATE-----".to_owned());
    }
    Ok(kept.join("\n") + "\n")
}

impl Entry {
    pub fn kubeconfig(&self, token: &Token) -> anyhow::Result<String> {
        let Self { name, labels, prometheus, is_drained, route } = self;
        let clusters = token.authority.as_deref().filter(|_| route.adds_clusters_authority);
        let clusters = clusters.map(only_certificates).transpose().context("the member's own CA")?;
        let authority = match (route.authority.clone(), clusters) {
            (Some(yours), Some(its)) if !yours.contains(&its) => Some(yours + &its),
            (yours, its) => yours.or(its),
        };
        let cluster = without_nulls(json!({
            "server": route.server.to_string(),
            "certificate-authority-data": authority.map(|pem| BASE64_STANDARD.encode(pem)),
            "tls-server-name": route.server_name,
            "proxy-url": route.proxy,
        }));
        let prometheus = prometheus.as_ref().map(|service| &service.0);
        let extension = without_nulls(
            json!({"name": name, "labels": labels, "prometheus": prometheus, "drain": is_drained.then_some(true)}),
        );
        let context = json!({"cluster": name, "user": name, "namespace": account::NAMESPACE,
                             "extensions": [{"name": "fleetmetrics.dev", "extension": extension}]});
        // As JSON, in which no reader takes a name such as `no` or `1e3` for anything but text.
        let document = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token.bearer}}],
            "contexts": [{"name": name, "context": context}],
        });
        Ok(serde_json::to_string_pretty(&document)? + "\n")
    }
}

fn without_nulls(mut map: Value) -> Value {
    if let Some(fields) = map.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    map
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kubeconfig::endpoint_of;
    use crate::cluster::pki::Authority;

    fn written(cluster: &Value, other: Option<&str>, own: &str) -> anyhow::Result<Value> {
        let yours = endpoint_of(cluster, &json!({"token": "admins", "as": "root"}))?;
        let route = Route::new(&yours, other.map(|url| url.parse().unwrap()).as_ref())?;
        let entry = Entry {
            name: "east".into(),
            labels: BTreeMap::new(),
            prometheus: None,
            is_drained: false,
            route,
        };
        let kubeconfig = entry.kubeconfig(&Token { bearer: "hubs".into(), authority: Some(own.into()) })?;
        let document: Value = serde_json::from_str(&kubeconfig)?;
        assert_eq!(document["users"][0]["user"], json!({"token": "hubs"}));
        Ok(document["clusters"][0]["cluster"].clone())
    }

    #[test]
    fn it_takes_the_way_to_the_member_and_no_secret() {
        let pair = Authority::new("CA", Duration::from_hours(1)).unwrap().pair().clone();
        let own = Authority::new("own CA", Duration::from_hours(1)).unwrap().pair().certificate.clone();
        let written = |cluster: &Value, other| written(cluster, other, &own);
        let mut yours = json!({"server": "https://a", "tls-server-name": "b", "proxy-url": "http://c",
                               "certificate-authority-data": BASE64_STANDARD.encode(&pair.certificate)});
        let wanted = yours.clone();
        yours["certificate-authority-data"] =
            BASE64_STANDARD.encode(pair.key.clone() + &pair.certificate).into();
        assert_eq!(written(&yours, None).unwrap(), wanted);

        yours["proxy-url"] = "http://me:secret@c".into();
        assert!(written(&yours, None).unwrap_err().to_string().contains("your password"));
        let by = |pem: &str| json!({"server": "https://d", "certificate-authority-data": BASE64_STANDARD.encode(pem)});
        assert_eq!(written(&yours, Some("https://d")).unwrap(), by(&(pair.certificate + &own)));
        let unverified = json!({"server": "https://d", "insecure-skip-tls-verify": true});
        assert_eq!(written(&unverified, None).unwrap(), by(&own));
        assert!(written(&json!({"server": "http://d"}), None).unwrap_err().to_string().contains("https"));
    }
}
