//! The serving certificate in its Secret, against the CA of each APIService.

use std::collections::BTreeMap;
use std::time::Duration;

use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use serde_json::Value;

use super::{Check, Finding, Subject};
use crate::admin::remote::{decoded, text};
use crate::base::duration;
use crate::cluster::pki::{self, Purpose, Roots};

const CHECK: Check = Check::Certificate;
/// As the alert gives.
const NOTICE: Duration = Duration::from_hours(14 * 24);
const RENEW: &str = "If the chart generated it, delete its Secret, run `helm upgrade --reset-then-reuse-values` and restart the pods. \
    If it is your own, run `fleet-metrics certs --renew` and replace the Secret. With cert-manager, read the Certificate's status.";
const SET_BUNDLE: &str = "Put the serving certificate's CA in the APIService's caBundle. \
    `helm upgrade --reset-then-reuse-values` does so, given tls.caBundle for a certificate of your own.";

pub async fn check(subject: &Subject<'_>, api_services: &[Value]) -> anyhow::Result<Vec<Finding>> {
    let Subject { installation, host, name, .. } = subject;
    let (mut findings, now) = (Vec::new(), UnixTime::now());
    let mut files = Vec::new();
    for flag in ["tls-cert-file", "tls-private-key-file"] {
        if let Some((secret, key)) = installation.value(flag).and_then(|path| installation.secret_at(&path)) {
            let found = host.get(&secret).await?.unwrap_or_default();
            files.push((secret, decoded(&found["data"][key]).unwrap_or_default()));
        }
    }
    let mut chain = Vec::new();
    if let [(secret, certificate), (_, key)] = &files[..] {
        match pki::certified_key(certificate, key) {
            Ok(pair) => {
                chain.clone_from(&pair.cert);
                let service = format!("{name}.{}.svc", installation.namespace);
                findings.push(judge(&format!("the certificate in {secret}"), &chain, &service, now));
            }
            Err(error) => findings.push(CHECK.failed(
                format!("{secret} is missing or unusable, so no new pod can start: {error:#}"),
                "Upgrade the chart, which generates one. For one of your own, run `fleet-metrics certs --out-dir pki` \
                 and `kubectl create secret tls`.",
            )),
        }
    } else {
        findings.push(CHECK.skipped("no Secret is known to hold the serving certificate"));
    }

    let mut bundles = BTreeMap::<_, Vec<_>>::new();
    for api in api_services.iter().filter(|api| api["spec"]["insecureSkipTLSVerify"] != true) {
        bundles.entry(decoded(&api["spec"]["caBundle"])).or_default().push(text(&api["metadata"]["name"]));
    }
    for (bundle, names) in bundles {
        let subject = format!("the caBundle of {}", names.join(", "));
        findings.push(match Roots::from_pem(&bundle.unwrap_or_default()) {
            Ok(roots) => judge_bundle(&subject, &roots, &chain, now),
            Err(_) => CHECK.failed(format!("{subject} holds no certificate"), SET_BUNDLE),
        });
    }
    Ok(findings)
}

fn judge(subject: &str, chain: &[CertificateDer<'_>], service: &str, now: UnixTime) -> Finding {
    let leaf = chain.first().and_then(|leaf| ParsedCertificate::try_from(leaf).ok());
    let named = leaf.zip(ServerName::try_from(service).ok());
    if named.is_none_or(|(leaf, name)| verify_server_name(&leaf, &name).is_err()) {
        return CHECK.failed(
            format!("{subject} is not for {service}"),
            "Issue one for that name: `fleet-metrics certs` takes --service and --namespace.",
        );
    }
    lifetime(subject, pki::earliest_expiry(chain), now)
}

fn judge_bundle(subject: &str, roots: &Roots, chain: &[CertificateDer<'_>], now: UnixTime) -> Finding {
    // A bundle keeps its old CA during a rotation, so it is good until its last one expires.
    let expiry = roots.certificates().chunks(1).filter_map(pki::earliest_expiry).max();
    let is_current = |expiry| remaining(expiry, now).is_some();
    if let Some((leaf, rest)) = chain.split_first()
        && is_current(expiry)
        && is_current(pki::earliest_expiry(chain))
        && let Err(error) = roots.verify(Purpose::Server, leaf, rest, now)
    {
        return CHECK
            .failed(format!("{subject} does not vouch for the serving certificate: {error}"), SET_BUNDLE);
    }
    lifetime(subject, expiry, now)
}

fn remaining(expiry: Option<i64>, now: UnixTime) -> Option<Duration> {
    u64::try_from(expiry?).ok()?.checked_sub(now.as_secs()).map(Duration::from_secs)
}

fn lifetime(subject: &str, expiry: Option<i64>, now: UnixTime) -> Finding {
    match remaining(expiry, now) {
        None => CHECK.failed(format!("{subject} has expired"), RENEW),
        Some(left) if left < NOTICE => {
            CHECK.warning(format!("{subject} expires in {}", duration::age(left)), RENEW)
        }
        Some(left) => CHECK.passed(format!("{subject} is valid for {}", duration::age(left))),
    }
}
