//! From a kubeconfig's `cluster` and `user` to an [`Endpoint`], with client-go's order of precedence.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use http::{HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::ServerName;

use super::{Node, Section};
use crate::base::text::quoted;
use crate::cluster::http::{
    Authorization, Endpoint, ExecPlugin, Identity, Material, Proxy, Secret, Trust, has_terminal,
};

pub const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";

pub(super) fn resolve(cluster: Section<'_>, user: Section<'_>) -> anyhow::Result<Endpoint> {
    let authority = material(cluster.node, "certificate-authority", cluster.directory)?;
    let (cluster, Section { node: user, directory }) = (cluster.node, user);
    let trust = match (authority, cluster.flag("insecure-skip-tls-verify")?) {
        (Some(_), true) => {
            bail!("insecure-skip-tls-verify cannot be set together with a certificate authority")
        }
        (Some(authority), false) => Trust::Authority(authority),
        (None, true) => Trust::Unverified,
        (None, false) => Trust::SystemRoots,
    };
    let identity = identity(user, directory)?;
    let authorization = match fixed_authorization(user, directory)? {
        None if identity.is_none() => plugin(user.section("exec")?, cluster, directory).context("exec")?,
        fixed => fixed,
    };

    let url = cluster.text("server")?.context("the cluster has no server")?;
    let has_secrets = trust != Trust::SystemRoots || identity.is_some() || authorization.is_some();
    let scheme = if url.contains("://") {
        ""
    } else if has_secrets {
        "https://"
    } else {
        "http://"
    };
    let mut endpoint = Endpoint::anonymous(format!("{scheme}{}", url.trim()).parse().context("server")?);
    endpoint.proxy =
        cluster.text("proxy-url")?.map(|url| Proxy { url: Secret(url.into_bytes()), headers: Vec::new() });
    endpoint.impersonation = impersonation(user)?;
    endpoint.disables_compression = cluster.flag("disable-compression")?;
    // Like kubectl, send no credentials in the clear.
    if !endpoint.server.is_tls() {
        return Ok(endpoint);
    }
    let server_name = cluster.text("tls-server-name")?.map(ServerName::try_from).transpose();
    Ok(Endpoint {
        trust,
        server_name: server_name.context("tls-server-name")?,
        identity,
        authorization,
        ..endpoint
    })
}

/// `KEY-data`, else the file that `KEY` names.
fn material(section: Node<'_>, key: &str, directory: &Path) -> anyhow::Result<Option<Material>> {
    let file = section.text(key)?.map(|path| Material::File(directory.join(path)));
    Ok(section.bytes(&format!("{key}-data"))?.map(Material::inline).or(file))
}

fn identity(user: Node<'_>, directory: &Path) -> anyhow::Result<Option<Identity>> {
    let Some(certificate) = material(user, "client-certificate", directory)? else { return Ok(None) };
    let key = material(user, "client-key", directory)?.context("the client certificate has no client-key")?;
    Ok(Some(Identity { certificate, key }))
}

fn fixed_authorization(user: Node<'_>, directory: &Path) -> anyhow::Result<Option<Authorization>> {
    let file = user.text("tokenFile")?.map(|path| directory.join(path));
    let token = match (file, user.text("token")?) {
        (Some(file), Some(token)) if !file.exists() => Some(Material::inline(token)),
        (Some(file), _) => Some(Material::File(file)),
        (None, token) => token.map(Material::inline),
    };
    if let Some(token) = token {
        return Ok(Some(Authorization::Bearer(token)));
    }
    if let Some(name) = user.text("username")? {
        let password = user.text("password")?.unwrap_or_default();
        return Ok(Some(Authorization::Basic(Secret(format!("{name}:{password}").into_bytes()))));
    }
    let provider = user.section("auth-provider")?;
    match (provider.text("name")?, provider.section("config")?.text("id-token")?) {
        (None, _) => Ok(None),
        (Some(name), Some(token)) if name == "oidc" => {
            Ok(Some(Authorization::Bearer(Material::inline(token))))
        }
        (Some(name), _) => bail!("the auth-provider {} is not supported: use its exec plugin", quoted(&name)),
    }
}

fn plugin(exec: Node<'_>, cluster: Node<'_>, directory: &Path) -> anyhow::Result<Option<Authorization>> {
    if !exec.is_set() {
        return Ok(None);
    }
    let api_version =
        exec.text("apiVersion")?.filter(|version| ExecPlugin::API_VERSIONS.contains(&version.as_str()));
    let api_version = api_version
        .with_context(|| format!("apiVersion must be {}", ExecPlugin::API_VERSIONS.join(" or ")))?;
    let mode = exec.text("interactiveMode")?.unwrap_or_default();
    ensure!(
        mode != "Always" || has_terminal(),
        "interactiveMode is Always, but plugins get no terminal here"
    );
    let command = exec.text("command")?.context("no command is set")?;
    let variable = |entry: Node<'_>| {
        Ok((
            entry.text("name")?.context("an env entry has no name")?,
            entry.text("value")?.unwrap_or_default(),
        ))
    };
    let cluster_config = cluster.extension(EXEC_EXTENSION)?.value();
    Ok(Some(Authorization::Exec(Box::new(ExecPlugin {
        api_version,
        command: if command.contains('/') { directory.join(command) } else { command.into() },
        args: exec.texts("args")?,
        env: exec.sections("env")?.into_iter().map(variable).collect::<anyhow::Result<_>>()?,
        may_ask: mode != "Never",
        install_hint: exec.text("installHint")?,
        cluster_config: exec.flag("provideClusterInfo")?.then(|| cluster_config.clone()),
    }))))
}

/// Ignoring `as` would use the credentials with more rights than their owner meant.
fn impersonation(user: Node<'_>) -> anyhow::Result<Vec<(HeaderName, HeaderValue)>> {
    let mut fields = vec![
        ("user".to_owned(), Vec::from_iter(user.text("as")?)),
        ("uid".to_owned(), Vec::from_iter(user.text("as-uid")?)),
        ("group".to_owned(), user.texts("as-groups")?),
    ];
    let extra = user.section("as-user-extra")?;
    for key in extra.keys() {
        fields.push((format!("extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), extra.texts(key)?));
    }
    let pairs = fields.iter().flat_map(|(field, values)| values.iter().map(move |value| (field, value)));
    let headers =
        pairs.map(|(field, value)| Ok((format!("impersonate-{field}").try_into()?, value.try_into()?)));
    headers.collect::<anyhow::Result<_>>().context("the user to impersonate")
}
