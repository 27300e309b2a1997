//! The inventories other than Karmada's on a real hub, each under its own role.

use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use fleet_metrics::cluster::pki::Authority;
use fleet_metrics::server::tls::TlsOptions;
use fleet_metrics::sim::{Adapter, LocalPki, SimulatedMember, TOKEN, kubeconfig};
use serde_json::{Value, json};

use super::control_plane::Cluster;
use crate::support::relay::{Greeting, Relay};
use crate::support::{FLEET_MEMBERS, JOBS, Lab, Subject, extended, jobs, queue, replace, run};

pub fn secret(namespace: &str, name: &str, labels: &Value, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": name, "labels": labels}, "stringData": data})
}

impl Lab {
    /// One that refuses every token but this.
    pub fn guarded_member(&self, value: &str, token: &str) -> SimulatedMember {
        self.member(Adapter { token: Some(token.into()), ..queue(value) })
    }

    fn authority_data(&self) -> String {
        BASE64_STANDARD.encode(&self.pki.authority.pair().certificate)
    }

    /// A context that names no file.
    fn inline_context(&self, member: &SimulatedMember, user: &Value) -> Value {
        let mut context = self.context("admin@cluster", member);
        context["cluster"] =
            json!({"server": member.url(), "certificate-authority-data": self.authority_data()});
        context["user"] = user.clone();
        context
    }

    /// A plugin whose token is its arguments and `SUFFIX`. It records each run, and what it was told, in `NAME.ran`.
    fn plugin(&self, name: &str) -> Value {
        let (path, version) = (self.pki.path(name), "client.authentication.k8s.io/v1");
        let credential = format!(r#"{{"apiVersion": "{version}", "status": {{"token": "'"$*$SUFFIX"'"}}}}"#);
        replace(
            &path,
            format!("#!/bin/sh\necho \"$KUBERNETES_EXEC_INFO\" >> \"$0.ran\"\necho '{credential}'\n"),
        );
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        json!({"apiVersion": version, "command": path})
    }
}

impl Subject {
    pub async fn until_member_reason(&self, name: &str, text: &str) {
        let has_text =
            |member: Value| member["status"]["reason"].as_str().is_some_and(|reason| reason.contains(text));
        self.until(&format!("{FLEET_MEMBERS}/{name}"), |reply| has_text(reply.json())).await;
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn kubeconfig_secrets_join_change_and_leave_and_gain_nothing_of_the_servers() {
    let lab = Lab::new();
    let (hub, filed) = (Cluster::hub(&lab).await, lab.member(queue("1")));
    let (east, west, spare) =
        (lab.guarded_member("2", "old"), lab.guarded_member("4", "a-b"), lab.member(queue("8")));
    let (allowed, forbidden) = (lab.plugin("allowed"), lab.plugin("forbidden"));
    let relay = Relay::start(hub.address, Greeting::None).await;
    let account = std::fs::read_to_string(hub.path("account")).unwrap();
    replace(&hub.path("account"), account.replace(&hub.address.to_string(), &relay.address.to_string()));
    let allow = format!("--allow-exec-plugin={}", allowed["command"].as_str().unwrap());
    let server = hub
        .serve(&lab, &[&lab.set_members(&[lab.context("filed", &filed)]), "--member-source=secrets", &allow])
        .await;
    server.until_member_reason("source.secrets.fleet-metrics", "403").await;
    server.get(JOBS).await.assert_warned("1", &["the source never loaded"]);
    hub.kubectl("apply -f apiservice/optional/source-secrets.yaml").await;

    let labels = json!({"sigs.k8s.io/multicluster-runtime-kubeconfig": "true"});
    let entry = |name: &str, key: &str, context: Value| {
        secret("fleet-metrics", name, &labels, &json!({key: kubeconfig(&[context])}))
    };
    let exec = |plugin: &Value, variable: &str| {
        let mut exec = plugin.clone();
        (exec["args"], exec["env"]) = (json!(["a"]), json!([{"name": variable, "value": "-b"}]));
        json!({"exec": exec})
    };
    let unused = json!({"kubeconfig": kubeconfig(&[lab.inline_context(&spare, &json!({}))])});
    hub.apply(&[
        entry("east", "kubeconfig", lab.inline_context(&east, &json!({"token": "old"}))),
        entry(
            "renamed",
            "value.yaml",
            extended(lab.inline_context(&west, &exec(&allowed, "SUFFIX")), &json!({"name": "west"})),
        ),
        secret("fleet-metrics", "unlabelled", &json!({}), &unused),
        secret("default", "elsewhere", &labels, &unused),
    ])
    .await;
    server.until_whole(JOBS, "7").await;
    server.get(&jobs("fleetmetrics.dev/member=west")).await.assert_whole("4");

    let connection = || west.seen("queue_depth").pop().unwrap().connection.unwrap();
    let before = connection();
    hub.kubectl("label secret east -n fleet-metrics region=eu").await;
    server.until_whole(&jobs("member.fleetmetrics.dev/region=eu"), "2").await;
    east.edit(|adapter| adapter.token = Some("new".into()));
    hub.apply(&[entry("east", "kubeconfig", lab.inline_context(&east, &json!({"token": "new"})))]).await;
    server.until_whole(JOBS, "7").await;
    assert!(
        std::sync::Arc::ptr_eq(&before, &connection()),
        "another member's change cost west its connection"
    );

    let (file, with_user) = (lab.pki.path("admin.key"), |user: Value| lab.inline_context(&spare, &user));
    for (context, reason) in [
        (with_user(exec(&forbidden, "SUFFIX")), "--allow-exec-plugin"),
        (with_user(exec(&allowed, "LD_PRELOAD")), "LD_PRELOAD"),
        (with_user(exec(&allowed, "PATH")), "\"PATH\""),
        (with_user(json!({"token": "t", "tokenFile": file})), "tokenFile names a file"),
        (with_user(json!({"client-key": file})), "client-key names a file"),
        (with_user(json!({"auth-provider": {"name": "oidc", "config": {"id-token": "t"}}})), "auth-provider"),
        (lab.context("c", &spare), "certificate-authority names a file"),
        (json!({"name": "c", "context": {"cluster": "none"}}), "there is no cluster"),
    ] {
        hub.apply(&[entry("bad", "value", context)]).await;
        server.until_member_reason("bad", reason).await;
        server.get(JOBS).await.assert_warned("7", &["member bad is left out"]);
    }
    assert!(
        server.log().contains("LD_PRELOAD")
            && spare.seen("").is_empty()
            && !lab.pki.path("forbidden.ran").exists()
    );
    hub.kubectl("delete secret bad east -n fleet-metrics").await;
    server.until_whole(JOBS, "5").await;

    // One that goes bad is still known by the name in its extension.
    let renamed = |plugin| {
        entry(
            "renamed",
            "value.yaml",
            extended(lab.inline_context(&west, &exec(plugin, "SUFFIX")), &json!({"name": "west"})),
        )
    };
    hub.apply(&[renamed(&forbidden)]).await;
    server.until_member_reason("west", "--allow-exec-plugin").await;
    server.get(JOBS).await.assert_warned("5", &["member west is held"]);
    hub.apply(&[renamed(&allowed)]).await;
    server.until_whole(JOBS, "5").await;

    drop(relay);
    server.until_logged("cannot read Secrets on the hub: cannot connect").await;
    server.get(JOBS).await.assert_whole("5");
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn cluster_api_argo_cd_ocm_and_cluster_profiles_each_work_under_their_own_role() {
    let lab = Lab::new();
    let hub = Cluster::hub(&lab).await;
    hub.kubectl("create namespace argocd").await;
    cluster_api(&lab, &hub).await;
    cluster_api_labels(&lab, &hub).await;
    argo_cd(&lab, &hub).await;
    ocm(&lab, &hub).await;
    cluster_profiles(&lab, &hub).await;
}

/// A server with this source, whose role is the only one in force.
async fn serve(lab: &Lab, hub: &Cluster, source: &str, flags: &[&str]) -> Subject {
    for other in ["cluster-api", "argocd", "ocm"] {
        hub.kubectl(&format!("delete --ignore-not-found -f apiservice/optional/source-{other}.yaml")).await;
    }
    hub.kubectl(&format!("apply -f apiservice/optional/source-{source}.yaml")).await;
    hub.serve(lab, &[&[format!("--member-source={source}").as_str()], flags].concat()).await
}

async fn cluster_api(lab: &Lab, hub: &Cluster) {
    let (east, other) = (lab.member(queue("30")), lab.member(queue("1")));
    let entry = |name: &str, member| {
        let data = json!({"value": kubeconfig(&[lab.inline_context(member, &json!({"token": TOKEN}))])});
        let mut secret = secret("default", name, &json!({"cluster.x-k8s.io/cluster-name": "east"}), &data);
        secret["type"] = "cluster.x-k8s.io/secret".into();
        secret
    };
    hub.apply(&[
        entry("east-kubeconfig", &east),
        entry("east-ca", &other),
        entry("east-user-kubeconfig", &other),
    ])
    .await;
    let reads =
        async || hub.metric(&["apiserver_request_total{", "resource=\"secrets\"", "verb=\"GET\""]).await;
    let before = reads().await;
    let server = serve(lab, hub, "cluster-api", &["--member-namespace=default"]).await;
    server.until_whole(&jobs("fleetmetrics.dev/member=east"), "30").await;
    assert_eq!((server.get(FLEET_MEMBERS).await.items().len(), reads().await - before), (1, 1));
}

/// The Secrets are Opaque as for AKS, and one is the twin that EKS and GKE write for people.
async fn cluster_api_labels(lab: &Lab, hub: &Cluster) {
    hub.kubectl("delete secret east-kubeconfig").await;
    let members = ["1", "2", "4", "8"].map(|value| lab.member(queue(value)));
    let entry = |name: &str, member, owner: &str| {
        let data = json!({"value": kubeconfig(&[lab.inline_context(member, &json!({"token": TOKEN}))])});
        let labels = json!({"cluster.x-k8s.io/cluster-name": name});
        let mut secret = secret("default", &format!("{name}-kubeconfig"), &labels, &data);
        secret["metadata"]["ownerReferences"] = json!([{"apiVersion": "controlplane.cluster.x-k8s.io/v1beta2",
            "kind": "AWSManagedControlPlane", "name": owner, "uid": owner, "controller": true}]);
        secret
    };
    let [eks, real, test, phantom] = &members;
    hub.apply(&[
        entry("eks", eks, "1"),
        entry("eks-user", phantom, "1"),
        entry("end-user", real, "2"),
        entry("test", test, "3"),
    ])
    .await;
    hub.install_crd("cluster.x-k8s.io_clusters.yaml", "clusters.cluster.x-k8s.io", "v1beta2", "Cluster")
        .await;
    let clusters = [("eks", "prod"), ("end-user", "prod"), ("test", "test")].map(|(name, env)| {
        json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": name, "labels": {"env": env}}})
    });
    hub.apply(&clusters).await;

    // Without its labels, no Cluster can be told from one that is excluded.
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch"]}]);
    hub.patch("role fleet-metrics-cluster-api", &json!({"rules": rules})).await;
    let flags = ["--member-source=cluster-api", "--member-namespace=default", "--member-selector=env=prod"];
    let server = hub.serve(lab, &flags).await;
    server.until_logged("clusters.cluster.x-k8s.io is forbidden").await;
    server.get(JOBS).await.assert_status(503, "cluster-api");
    hub.kubectl("apply -f apiservice/optional/source-cluster-api.yaml").await;
    server.until_whole(JOBS, "3").await;
    server.get(&jobs("member.fleetmetrics.dev/env=prod")).await.assert_whole("3");

    hub.kubectl("label clusters.cluster.x-k8s.io test env=prod --overwrite").await;
    server.until_whole(JOBS, "7").await;
    hub.kubectl("annotate clusters.cluster.x-k8s.io eks fleetmetrics.dev/exclude=true").await;
    server.until_whole(JOBS, "6").await;
    hub.kubectl("label secret test-kubeconfig fleetmetrics.dev/exclude=ture").await;
    server.until_member_reason("test", "fleetmetrics.dev/exclude must be true or false").await;
    hub.kubectl("label secret test-kubeconfig fleetmetrics.dev/exclude=true --overwrite").await;
    server.until_whole(JOBS, "2").await;
    assert!(phantom.seen("").is_empty());
}

async fn ocm(lab: &Lab, hub: &Cluster) {
    const CRD: &str = "managedclusters.cluster.open-cluster-management.io";
    // The proxy has the cluster's name in its path, and a CA other than the member's.
    let proxy = lab.member(Adapter { prefix: "/edge".into(), token: Some("one".into()), ..queue("30") });
    let authority = Authority::new("edge", LocalPki::LIFETIME).unwrap();
    let serving = authority.server(&["127.0.0.1"], LocalPki::LIFETIME).unwrap();
    let direct = Adapter { token: Some("two".into()), ..queue("40") };
    let direct = SimulatedMember::start_with(&serving, &TlsOptions::default(), direct).unwrap();
    let (url, ca) = (
        format!("--ocm-proxy-url={}/", proxy.url()),
        format!("--ocm-proxy-ca-file={}", lab.pki.path("ca.crt").display()),
    );
    let server = serve(lab, hub, "ocm", &[&url, &ca]).await;
    server.until_member_reason("source.ocm", "waiting for it").await;

    hub.install_crd("cluster.open-cluster-management.io_managedclusters.yaml", CRD, "v1", "ManagedCluster")
        .await;
    for (name, joined) in [("edge", "True"), ("joining", "False")] {
        let spec = json!({"hubAcceptsClient": true, "managedClusterClientConfigs": [{"url": direct.url()}]});
        hub.apply(&[json!({"apiVersion": "cluster.open-cluster-management.io/v1", "kind": "ManagedCluster", "metadata": {"name": name}, "spec": spec})]).await;
        let conditions = [
            ("HubAcceptedManagedCluster", "True"),
            ("ManagedClusterJoined", joined),
            ("ManagedClusterConditionAvailable", "Unknown"),
        ];
        let conditions = conditions.map(|(kind, status)| {
            json!({"type": kind, "status": status, "reason": "Set", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
        });
        hub.patch(
            &format!("{CRD}/{name} --subresource=status"),
            &json!({"status": {"conditions": conditions}}),
        )
        .await;
    }
    server.until_member_reason("edge", "create a ManagedServiceAccount").await;
    hub.kubectl("create namespace edge").await;
    let issue = async |token| {
        let data = json!({"token": token, "ca.crt": authority.pair().certificate});
        hub.apply(&[secret("edge", "fleet-metrics", &json!({}), &data)]).await;
    };
    issue("one").await;
    server.until_whole(JOBS, "30").await;
    proxy.edit(|adapter| adapter.token = Some("two".into()));
    server.get(JOBS).await.assert_warned("30", &["member edge is held"]);
    issue("two").await;
    server.until_whole(JOBS, "30").await;
    assert!(direct.seen("").is_empty());
    hub.serve(lab, &["--member-source=ocm"]).await.until_whole(JOBS, "40").await;

    let others = ["get", "secrets", "-n", "edge", "--as=system:serviceaccount:fleet-metrics:fleet-metrics"];
    assert!(hub.kubectl_with(&others, "").await.unwrap_err().contains("forbidden"));
    hub.patch(&format!("{CRD}/edge"), &json!({"spec": {"hubAcceptsClient": false}})).await;
    server.until(FLEET_MEMBERS, |reply| reply.items().is_empty()).await;
}

async fn argo_cd(lab: &Lab, hub: &Cluster) {
    let (east, west, shop) =
        (lab.guarded_member("1", "t"), lab.guarded_member("2", "a-b"), lab.member(queue("4")));
    let (proxy, mut plugin) = (Relay::start(east.address, Greeting::Connect).await, lab.plugin("argo"));
    let allow = format!("--allow-exec-plugin={}", plugin["command"].as_str().unwrap());
    (plugin["args"], plugin["env"]) = (json!(["a"]), json!({"SUFFIX": "-b"}));
    let (tls, proxy_url) = (json!({"caData": lab.authority_data()}), format!("http://{}", proxy.address));
    let entry = |name: &str, server: &str, namespaces: &str, config: Value| {
        let data =
            json!({"name": name, "server": server, "namespaces": namespaces, "config": config.to_string()});
        secret(
            "argocd",
            &format!("cluster-{name}"),
            &json!({"argocd.argoproj.io/secret-type": "cluster"}),
            &data,
        )
    };
    hub.apply(&[
        entry("east", &east.url(), "", json!({"bearerToken": "t", "tlsClientConfig": tls, "proxyUrl": proxy_url})),
        entry("west", &west.url(), "", json!({"execProviderConfig": plugin, "bearerToken": "loses", "tlsClientConfig": {"insecure": true}})),
        entry("shop", &shop.url(), "shop, other", json!({"tlsClientConfig": tls})),
        entry("eks", &shop.url(), "eks", json!({"awsAuthConfig": {"clusterName": "eks"}})),
        entry("own", "https://kubernetes.default.svc", "", json!({"proxyUrl": proxy_url})),
    ])
    .await;
    let server = serve(lab, hub, "argocd", &["--member-namespace=argocd", &allow]).await;
    server.until_whole(JOBS, "3").await;
    assert!(shop.seen("queue_depth").is_empty());
    server.get(&JOBS.replace("default", "shop")).await.assert_whole("7");
    server.until_member_reason("eks", "argocd-k8s-auth").await;
    server.until_member_reason("own", "may not use the server's own").await;
    // Its name and server are taken by an entry that is not asked about this namespace.
    let mut clash = entry("shop", &shop.url(), "default", json!({"tlsClientConfig": tls}));
    clash["metadata"]["name"] = "again".into();
    hub.apply(&[clash]).await;
    server.until(JOBS, |reply| reply.warnings().contains("its name is taken")).await;
    let heard = proxy.heard.lock().clone();
    assert!(
        heard.contains(&east.address.to_string()) && !heard.contains(&hub.address.to_string()),
        "{heard}"
    );
}

async fn cluster_profiles(lab: &Lab, hub: &Cluster) {
    let (east, west) = (lab.guarded_member("30", "a-ours"), lab.guarded_member("40", "a-theirs"));
    let mut plugin = lab.plugin("provider");
    (plugin["args"], plugin["env"]) = (json!(["a"]), json!([{"name": "SUFFIX", "value": "-ours"}]));
    plugin["provideClusterInfo"] = true.into();
    let open = json!({"name": "open", "execConfig": plugin, "profileSourcedCLIArgsPolicy": "Append", "profileSourcedEnvVarsPolicy": "Replace"});
    replace(
        &lab.pki.path("providers"),
        json!({"providers": [{"name": "closed", "execConfig": plugin}, open]}).to_string(),
    );
    let file = format!("--clusterprofile-provider-file={}", lab.pki.path("providers").display());
    let server = serve(lab, hub, "cluster-profile", &[&file]).await;
    server.until_member_reason("source.cluster-profile.fleet-metrics", "waiting for it").await;
    let crd = "clusterprofiles.multicluster.x-k8s.io";
    hub.install_crd("multicluster.x-k8s.io_clusterprofiles.yaml", crd, "v1alpha1", "ClusterProfile").await;

    let offer = |provider: &str, member: &SimulatedMember, variable: &str| {
        let extensions = json!([
            {"name": "client.authentication.k8s.io/exec", "extension": {"clusterName": provider}},
            {"name": "clusterprofiles.multicluster.x-k8s.io/exec/additional-envs", "extension": {variable: "-theirs"}},
        ]);
        json!([{"name": provider, "cluster": {"server": member.url(), "certificate-authority-data": lab.authority_data(),
                                              "certificate-authority": "/no/such/file", "extensions": extensions}}])
    };
    for (name, status) in [
        ("east", json!({"credentialProviders": offer("closed", &east, "SUFFIX")})),
        (
            "west",
            json!({"accessProviders": offer("open", &west, "SUFFIX"), "credentialProviders": offer("open", &east, "SUFFIX")}),
        ),
        ("path", json!({"accessProviders": offer("open", &west, "PATH")})),
        ("stranger", json!({"accessProviders": offer("other", &west, "SUFFIX")})),
    ] {
        hub.apply(&[json!({"apiVersion": "multicluster.x-k8s.io/v1alpha1", "kind": "ClusterProfile",
            "metadata": {"name": name, "namespace": "fleet-metrics"}, "spec": {"clusterManager": {"name": "test"}}})]).await;
        hub.patch(&format!("{crd}/{name} -n fleet-metrics --subresource=status"), &json!({"status": status}))
            .await;
    }
    server.until_member_reason("path", "\"PATH\"").await;
    server.until_member_reason("stranger", "no access provider").await;
    hub.kubectl(&format!("delete {crd} path stranger -n fleet-metrics")).await;
    server.until_whole(JOBS, "70").await;
    assert!(
        std::fs::read_to_string(lab.pki.path("provider.ran"))
            .unwrap()
            .contains(r#""config":{"clusterName":"open"}"#)
    );

    // The hub moves to another version.
    let mut version = hub
        .get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd}"))
        .await
        .json()["spec"]["versions"][0]
        .take();
    let mut old = version.clone();
    (version["name"], old["served"], old["storage"]) = ("v1alpha2".into(), false.into(), false.into());
    hub.patch(&format!("crd/{crd}"), &json!({"spec": {"versions": [old, version]}})).await;
    hub.until("/apis/multicluster.x-k8s.io/v1alpha2", |reply| reply.code == 200).await;
    hub.kubectl(
        "delete --raw /apis/multicluster.x-k8s.io/v1alpha2/namespaces/fleet-metrics/clusterprofiles/west",
    )
    .await;
    server.until_whole(JOBS, "30").await;
}

#[tokio::test]
async fn a_source_that_cannot_work_is_refused_at_the_start() {
    let lab = Lab::new();
    replace(&lab.pki.path("providers"), r#"{"providers": [{"name": "p", "execConfig": {"command": "c"}}]}"#);
    let file = format!("--clusterprofile-provider-file={}", lab.pki.path("providers").display());
    for (flags, cause) in [
        (&["--member-source=karmada"][..], "needs a hub"),
        (&["--member-source=cluster-profile"], "needs --clusterprofile-provider-file"),
        (&["--member-source=cluster-profile", &file], "apiVersion must be"),
        (&["--member-secret-selector="], "every Secret"),
        (&["--member-namespace=A"], "not a namespace"),
        (&["--member-selector=a=b=c"], "--member-selector"),
        (&["--member-source=ocm", "--ocm-proxy-url=http://localhost"], "must be https"),
        (&["--member-source=ocm", "--ocm-proxy-ca-file=/dev/null"], "needs --ocm-proxy-url"),
        (
            &["--member-source=ocm", "--ocm-proxy-url=https://localhost", "--ocm-proxy-ca-file=/dev/null"],
            "no valid PEM",
        ),
        (&["--ocm-service-account=a,b=c"], "not an account's name"),
        (&["--prometheus-service=http://prometheus:9090"], "NAMESPACE/NAME:PORT"),
        (&["--prometheus-namespace-label="], "not a label's name"),
    ] {
        let all =
            [vec!["serve".into()], lab.pki.serving_flags(), flags.iter().map(ToString::to_string).collect()]
                .concat();
        let refusal = run(&all).await.unwrap_err();
        assert!(refusal.contains(cause), "{flags:?}: {refusal}");
    }
}
