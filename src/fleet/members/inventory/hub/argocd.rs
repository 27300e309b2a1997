//! Argo CD's cluster Secrets.

use anyhow::{Context, anyhow};
use serde_json::{Value, json};

use super::go_json::{ANY, Fields};
use super::secrets::{Format, Secret};
use crate::cluster::http::{Endpoint, Trust};
use crate::cluster::kubeconfig::{self, EXEC_EXTENSION, Guard, Node};
use crate::cluster::objects::Collection;
use crate::fleet::members::inventory::{MemberSpec, member_name};

const OWN_CLUSTER: &str = "https://kubernetes.default.svc";

const CONFIG: Fields = Fields(&[
    ("username", ANY),
    ("password", ANY),
    ("bearerToken", ANY),
    ("proxyUrl", ANY),
    (
        "tlsClientConfig",
        Fields(&[
            ("insecure", ANY),
            ("serverName", ANY),
            ("caData", ANY),
            ("certData", ANY),
            ("keyData", ANY),
        ]),
    ),
    ("awsAuthConfig", Fields(&[("clusterName", ANY), ("roleARN", ANY), ("profile", ANY)])),
    (
        "execProviderConfig",
        Fields(&[
            ("command", ANY),
            ("args", ANY),
            ("env", ANY),
            ("apiVersion", ANY),
            ("installHint", ANY),
            ("provideClusterInfo", ANY),
            ("config", ANY),
        ]),
    ),
]);

pub struct ArgoCd {
    pub guard: Guard,
    /// How we check the hub, which is Argo CD's own cluster.
    pub hub_trust: Trust,
}

/// To Argo CD, that URL with no credentials means its own identity. A Secret may not borrow ours.
#[derive(Debug, thiserror::Error)]
#[error(
    "it is the hub itself with no credentials, and a Secret may not use the server's own; it is never asked"
)]
struct OwnCluster;

impl Format for ArgoCd {
    const SOURCE: &'static str = "argocd";

    fn select(&self, secrets: Collection) -> Collection {
        secrets.with_labels("argocd.argoproj.io/secret-type=cluster")
    }

    fn complete(&self, mut member: MemberSpec, secret: &Secret) -> MemberSpec {
        if let Some(name) = secret.text("name").ok().filter(|name| !name.is_empty()) {
            member.name = member_name(&name);
        }
        let namespaces = secret.bytes("namespaces").unwrap_or_default();
        let namespaces = String::from_utf8_lossy(&namespaces);
        member.namespaces =
            namespaces.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect();
        let endpoint = self.endpoint(secret);
        member.is_set_aside = endpoint.as_ref().is_err_and(anyhow::Error::is::<OwnCluster>);
        member.with_endpoint(endpoint)
    }
}

impl ArgoCd {
    fn endpoint(&self, secret: &Secret) -> anyhow::Result<Endpoint> {
        let server = secret.text("server")?;
        let config = match secret.bytes("config").unwrap_or_default().trim_ascii() {
            b"" => Value::Null,
            // serde's message could quote a token.
            text => CONFIG
                .read(text)
                .ok()
                .filter(Value::is_object)
                .ok_or_else(|| anyhow!("config is no JSON object"))?,
        };
        let (tls, exec) =
            (Node::new(&config).section("tlsClientConfig")?.value(), plugin(Node::new(&config))?);
        let mut user = json!({"client-certificate-data": tls["certData"], "client-key-data": tls["keyData"], "exec": exec});
        if exec.is_null() {
            for (ours, theirs) in
                [("token", "bearerToken"), ("username", "username"), ("password", "password")]
            {
                user[ours] = config[theirs].clone();
            }
        }

        let is_own = server.trim_end_matches('/') == OWN_CLUSTER;
        if is_own && user.as_object().into_iter().flatten().all(|(_, v)| v.is_null() || v == "") {
            return Err(OwnCluster.into());
        }
        let cluster = json!({
            "server": server,
            "certificate-authority-data": tls["caData"],
            "insecure-skip-tls-verify": tls["insecure"],
            "tls-server-name": tls["serverName"],
            "proxy-url": config["proxyUrl"],
            "extensions": [{"name": EXEC_EXTENSION, "extension": config["execProviderConfig"]["config"]}],
        });
        self.guard.check(Node::new(&user))?;
        let mut endpoint = kubeconfig::endpoint_of(&cluster, &user).context("config")?;
        if is_own && endpoint.trust == Trust::SystemRoots && matches!(self.hub_trust, Trust::Authority(_)) {
            endpoint.trust = self.hub_trust.clone();
        }
        Ok(endpoint)
    }
}

/// As a kubeconfig's `exec`, or null.
fn plugin(config: Node<'_>) -> anyhow::Result<Value> {
    let aws = config.section("awsAuthConfig")?;
    if aws.is_set() {
        let mut args = vec!["aws".to_owned()];
        for (flag, field) in
            [("--cluster-name", "clusterName"), ("--role-arn", "roleARN"), ("--profile", "profile")]
        {
            args.extend(aws.text(field)?.into_iter().flat_map(|value| [flag.to_owned(), value]));
        }
        return Ok(
            json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "argocd-k8s-auth", "args": args}),
        );
    }
    let provider = config.section("execProviderConfig")?;
    let (mut exec, env) = (provider.value().clone(), provider.section("env")?);
    if provider.is_set() {
        exec["env"] = env.keys().map(|name| json!({"name": name, "value": env.value()[name]})).collect();
    }
    Ok(exec)
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;
    use crate::cluster::http::{Authorization, Material};

    fn endpoint(server: &str, config: &Value) -> Endpoint {
        let data = json!({"server": BASE64_STANDARD.encode(server), "config": BASE64_STANDARD.encode(config.to_string())});
        let guard = Guard { commands: vec!["argocd-k8s-auth".into()] };
        let argo = ArgoCd { guard, hub_trust: Trust::Authority(Material::inline("hub")) };
        argo.endpoint(&serde_json::from_value(json!({"data": data})).unwrap()).unwrap()
    }

    #[test]
    fn keys_ignore_case() {
        let config = json!({"AWSAuthConfig": {"clustername": "shop", "roleArn": "reader"}, "TLSClientConfig": {"Insecure": true}});
        let Endpoint { authorization: Some(Authorization::Exec(plugin)), trust: Trust::Unverified, .. } =
            endpoint("https://east", &config)
        else {
            panic!("a key was lost")
        };
        assert_eq!(plugin.args.join(" "), "aws --cluster-name shop --role-arn reader");
    }

    #[test]
    fn only_its_own_cluster_without_a_ca_gets_the_hubs() {
        let authority = |name| Trust::Authority(Material::inline(name));
        for (server, tls, wanted) in [
            (OWN_CLUSTER, json!({"insecure": false}), authority("hub")),
            (OWN_CLUSTER, json!({"caData": BASE64_STANDARD.encode("given")}), authority("given")),
            ("https://east", json!({}), Trust::SystemRoots),
        ] {
            assert_eq!(endpoint(server, &json!({"bearerToken": "t", "tlsClientConfig": tls})).trust, wanted);
        }
    }
}
