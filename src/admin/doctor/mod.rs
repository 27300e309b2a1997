//! Checks of an installation from outside. It changes nothing.

mod api_services;
mod certificate;
mod crds;
mod members;
mod report;
pub mod rights;
mod server;

use super::remote::Remote;
use super::setup::installation::Installation;
pub use report::Report;
use report::{Check, Finding};

/// What is being checked.
struct Subject<'a> {
    hub: &'a Remote,
    /// Where the pods are.
    host: &'a Remote,
    name: &'a str,
    installation: Installation,
}

/// `name` is that of the Deployment of the `unknown` installation, whose pods are in `host`.
pub async fn examine(hub: &Remote, host: &Remote, unknown: Installation, name: &str) -> Vec<Finding> {
    if let Err(error) = tokio::try_join!(hub.reach(), host.reach()) {
        return vec![
            Check::Hub.failed(format!("{error:#}"), "Check --context, and that kubectl can reach it."),
        ];
    }
    let (installation, unread) = match unknown.read(host, name).await {
        Ok(installation) => (installation, None),
        Err(error) => (unknown, Some(error)),
    };
    let subject = Subject { hub, host, name, installation };
    let registered = api_services::list(&subject).await;
    let ours = registered.as_ref().map(|all| api_services::ours(&subject, all)).unwrap_or_default();
    let (apis, certificate, crds, lease, rights, members) = tokio::join!(
        async { Ok(api_services::check(&subject, &registered?).await) },
        certificate::check(&subject, &ours),
        crds::check(&subject),
        server::lease(&subject),
        rights::check(&subject),
        members::check(&subject),
    );
    let is_served = ours.iter().any(api_services::is_available);
    let deployment = unread.map_or_else(|| Ok(vec![server::deployment(&subject, is_served)]), Err);
    let results = [
        (Check::Hub, Ok(vec![Check::Hub.passed(format!("{hub} answers"))])),
        (Check::Deployment, deployment),
        (Check::ApiServices, apis),
        (Check::Certificate, certificate),
        (Check::Crds, crds),
        (Check::Rights, rights),
        (Check::Lease, lease),
        (Check::Members, members),
    ];
    results
        .into_iter()
        .flat_map(|(check, found)| found.unwrap_or_else(|error| vec![check.hindered(&error)]))
        .collect()
}
