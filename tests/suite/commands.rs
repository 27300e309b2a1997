//! The command line.

use fleet_metrics::sim::kubeconfig;

use crate::support::{Lab, Pair, Subject, replace, run};

#[tokio::test]
async fn the_demo_shows_a_merge_and_a_member_being_held() {
    let shown = run(&["demo", "--once"]).await.unwrap();
    for line in [
        "sum    82500m\n",
        "hold   82500m   Warning: member west is held",
        "skip   42500m   Warning: member west",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
}

#[tokio::test]
async fn serve_refuses_to_start_and_names_the_cause() {
    let lab = Lab::new();
    let path = |name: &str| lab.pki.path(name).display().to_string();
    replace(&lab.pki.path("broken"), "clusters: [");
    replace(&lab.pki.path("unusable"), kubeconfig(&[lab.pki.context("east", "ftp://127.0.0.1")]));
    for (flag, causes) in [
        (format!("--member-kubeconfig={}", path("absent")), ["absent", "No such file"]),
        (format!("--member-kubeconfig={}", path("broken")), ["broken", "invalid YAML"]),
        (format!("--member-kubeconfig={}", path("unusable")), ["unusable", "scheme"]),
        (format!("--kubeconfig={}", path("broken")), ["--kubeconfig", "invalid YAML"]),
        (format!("--tls-private-key-file={}", path("admin.key")), ["admin.key", "does not belong"]),
        (format!("--client-ca-file={}", path("broken")), ["--client-ca-file", "no valid PEM"]),
        ("--tls-cert-file=".into(), ["--tls-cert-file", "together"]),
        ("--audit-policy-file=policy.yaml".into(), ["--audit-policy-file", "not supported"]),
        ("--tls-cipher-suites=TLS_RSA_WITH_RC4_128_SHA".into(), ["--tls-cipher-suites", "ECDHE"]),
        ("--merge=pods/*=median".into(), ["median", "sum, avg"]),
        ("--controllers=knative-metric".into(), ["knative-metric", "--allow-scrape"]),
        ("--leader-elect-renew-deadline=20s".into(), ["--leader-elect-lease-duration", "20s"]),
        ("--member-timeout=0s".into(), ["--member-timeout", "more than zero"]),
        ("--max-buffered-replies-size=1Mi".into(), ["--max-member-reply-size", "twice"]),
    ] {
        let said =
            run(&[&["serve".into()], &lab.pki.serving_flags()[..], &[flag]].concat()).await.unwrap_err();
        assert!(causes.iter().all(|cause| said.contains(cause)), "{said}");
    }
    assert!(run(&["serve"]).await.unwrap_err().contains("--cert-dir"));
}

#[tokio::test]
async fn go_flags_that_cannot_matter_are_logged_once() {
    let flags = [
        "--logtostderr",
        "--profiling=false",
        "--audit-log-path=-",
        "--log-dir",
        "/x",
        "--audit-policy-file=",
        "--v=0",
    ];
    let tls = ["--tls-min-version=VersionTLS13", "--disable-http2-serving=true"];
    let Pair { server, .. } = &Pair::start(&[&flags[..], &tls].concat()).await;
    assert_eq!(server.log().matches("--log_dir --audit-log-path --logtostderr --profiling").count(), 1);
}

#[tokio::test]
async fn cert_dir_self_signs_a_certificate_that_verifies_against_its_own_file() {
    let lab = Lab::new();
    let directory = lab.pki.path("self-signed");
    let flags = ["--tls-cert-file=", "--tls-private-key-file=", "--cert-dir", directory.to_str().unwrap()];
    let inner = Subject::start(&lab.pki, &flags).await;
    let mut context = lab.pki.admin_context("inner", &inner.url());
    context["cluster"]["certificate-authority"] = "self-signed/apiserver.crt".into();
    let outer = lab.serve(&[context], &[]).await;
    outer.until_metric("fleet_metrics_member_up{member=\"inner\"}", Some(1.0)).await;
}

#[tokio::test]
async fn certs_never_overwrites_unasked_and_renews_under_the_same_ca() {
    let directory = tempfile::tempdir().unwrap();
    let args = ["certs", "--out-dir", directory.path().to_str().unwrap(), "--namespace=monitoring"];
    let read = || ["ca.crt", "tls.crt"].map(|name| std::fs::read(directory.path().join(name)).unwrap());
    assert!(run(&args).await.unwrap().contains("fleet-metrics.monitoring.svc"));
    let before = read();
    assert!(run(&args).await.unwrap_err().contains("--renew"));
    assert_eq!(read(), before);
    run(&[&args[..], &["--renew"]].concat()).await.unwrap();
    assert!(read()[0] == before[0] && read()[1] != before[1]);
}
