//! Who gets into a server that has no hub. `cluster::access` covers one that has.

use fleet_metrics::cluster::pki::Authority;
use fleet_metrics::sim::LocalPki;

use crate::support::{JOBS, Pair, replace, send, until};

#[tokio::test]
async fn only_masters_from_the_client_ca_get_in_and_that_ca_reloads() {
    let Pair { lab, server, .. } = &Pair::start(&[]).await;
    let foreign = Authority::new("foreign", LocalPki::LIFETIME).unwrap();
    let caller = |authority: &Authority, group| {
        lab.pki
            .client(server.address, Some(&authority.client("ann", Some(group), LocalPki::LIFETIME).unwrap()))
            .unwrap()
    };
    let (anonymous, stranger) =
        (lab.pki.client(server.address, None).unwrap(), caller(&foreign, "system:masters"));
    let forged = [("x-remote-user", "admin"), ("x-remote-group", "system:masters")];
    let ask = async |client, path| send(client, "GET", path, &forged).await.unwrap();
    assert_eq!(ask(&anonymous, "/readyz").await.text, "ok");
    ask(&anonymous, JOBS).await.assert_status(403, "system:anonymous");
    ask(&anonymous, "/metrics").await.assert_status(403, "cannot get path \"/metrics\"");
    let ordinary = caller(&lab.pki.authority, "team");
    ask(&ordinary, JOBS).await.assert_status(403, "cannot get resource \"services/queue_depth\"");
    let serving_only = lab.pki.client(server.address, Some(&lab.pki.serving)).unwrap();
    ask(&serving_only, JOBS).await.assert_status(401, "Unauthorized");
    ask(&stranger, JOBS).await.assert_status(401, "Unauthorized");
    server.send("GET", JOBS, &[("impersonate-user", "bob")]).await.assert_status(403, "impersonation");

    // Both callers stay on the connections that they already have.
    replace(&lab.pki.path("client-ca.crt"), &foreign.pair().certificate);
    until("the new CA", async || ask(&stranger, JOBS).await, |reply| reply.is_whole("70")).await;
    server.get(JOBS).await.assert_status(401, "Unauthorized");
}

#[tokio::test]
async fn the_serving_certificate_reloads_and_a_broken_one_is_passed_over() {
    let Pair { lab, server, .. } = &Pair::start(&[]).await;
    let connect = async || send(&lab.pki.client(server.address, None).unwrap(), "GET", "/livez", &[]).await;
    let renewed = lab.pki.authority.server(&["renewed.test"], LocalPki::LIFETIME).unwrap();
    replace(&lab.pki.path("server.crt"), &renewed.certificate);
    server.until_logged("does not belong to the certificate").await;
    assert_eq!(connect().await.unwrap().code, 200);
    replace(&lab.pki.path("server.key"), &renewed.key);
    let refusal = async || connect().await.err().map(|error| error.to_string()).unwrap_or_default();
    until("the new certificate", refusal, |refusal| refusal.contains("renewed.test")).await;
}
