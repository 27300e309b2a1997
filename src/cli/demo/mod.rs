//! `fleet-metrics demo`: a simulated fleet being scaled, and then the real server over real TLS.

mod scaling;

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use clap::Parser;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::serve::{self, Running};
use crate::base::file;
use crate::cluster::http::Client;
use crate::model::answer::warning;
use crate::sim::{Adapter, Fault, LocalPki, Refusal, SimulatedMember, kubeconfig};

const QUERY: &str = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/default/services/jobs/queue_depth";
const MEMBERS: [(&str, &str, &str); 3] =
    [("east", "30", "v1beta2"), ("north", "12500m", "v1beta2"), ("west", "40", "v1beta1")];
const TOUR_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(super) struct Flags {
    /// Exit after the tour, rather than serve until Ctrl-C
    #[arg(long)]
    once: bool,
    /// Write the report of its last replay
    #[arg(long, value_name = "FILE.html")]
    report: Option<std::path::PathBuf>,
}

pub(super) async fn run(flags: &Flags) -> anyhow::Result<()> {
    let terminated = super::termination()?;
    scaling::show(stdout(), flags.report.as_deref())?;
    let pki = LocalPki::new()?;
    let (mut members, mut contexts) = (Vec::new(), Vec::new());
    for (name, value, version) in MEMBERS {
        let adapter = Adapter { custom_versions: vec![version], ..Adapter::default() };
        let adapter = adapter.with("services/queue_depth", "jobs", value).with(
            "pods/rps",
            &format!("web-{name}"),
            value,
        );
        contexts.push(pki.context(name, &members.push_mut(SimulatedMember::start(&pki, adapter)?).url()));
    }
    let member_file = pki.path("members.kubeconfig");
    file::write_private(&member_file, &kubeconfig(&contexts))?;
    let args = ["serve".into(), format!("--member-kubeconfig={}", member_file.display())];
    let running =
        Running::start(&serve::Flags::try_parse_from(args.into_iter().chain(pki.serving_flags()))?, None)
            .await?;

    let url = format!("https://{}", running.address);
    file::write_private(&pki.path("kubeconfig"), &kubeconfig(&[pki.admin_context("demo", &url)]))?;
    let client = pki.client(running.address, Some(&pki.admin))?;
    let show = async {
        let west = members.last().context("no members")?;
        timeout(TOUR_TIMEOUT, tour(&client, &url, west)).await.context("the server did not answer")??;
        if flags.once {
            return Ok(writeln!(stdout(), "\nWithout --once it keeps serving, for kubectl and curl.")?);
        }
        invite(&pki, &url)?;
        std::future::pending().await
    };
    tokio::select! {
        shown = show => shown,
        served = running.serve_until(terminated) => served,
    }
}

async fn tour(client: &Client, url: &str, west: &SimulatedMember) -> anyhow::Result<()> {
    while get(client, "/readyz").await?.status() != StatusCode::OK {
        sleep(Duration::from_millis(10)).await;
    }
    let with = |option: &str| format!("{QUERY}?metricLabelSelector=fleetmetrics.dev/{option}");
    writeln!(stdout(), "\nNow the real server is serving on {url}, in front of three simulated members.")?;
    writeln!(stdout(), "\nEach member has a queue_depth for the Service jobs:")?;
    print_answer(client, &with("merge=none"), None).await?;
    writeln!(stdout(), "\nAn HPA gets one exact number:")?;
    print_answer(client, QUERY, Some("sum")).await?;
    print_answer(client, &with("merge=max"), Some("max")).await?;

    west.fail("queue_depth", Fault::Refuse(Refusal::PrometheusDown));
    writeln!(
        stdout(),
        "\nNow west fails. By default its last answer is held, and the query can choose otherwise:"
    )?;
    for policy in ["hold", "skip", "fail"] {
        print_answer(client, &with(&format!("on-failure={policy}")), Some(policy)).await?;
    }

    west.fail("queue_depth", Fault::Refuse(Refusal::no_series("queue_depth", "services", "jobs")));
    writeln!(
        stdout(),
        "\nNow west loses the series, and answers 404 as if it never had it. It is still expected:"
    )?;
    for expect in ["recent", "none"] {
        print_answer(client, &with(&format!("expect={expect}")), Some(expect)).await?;
    }
    west.heal();
    writeln!(stdout(), "\nAnd west is back:")?;
    print_answer(client, QUERY, Some("sum")).await
}

async fn get(client: &Client, path: &str) -> anyhow::Result<http::Response<Bytes>> {
    let (head, body) = client.send(&Request::get(path).body(Bytes::new())?).await?.into_parts();
    Ok(http::Response::from_parts(head, body.collect().await?.to_bytes()))
}

/// Prints what the server really answers: each item under `label`, or else under its member's name.
async fn print_answer(client: &Client, path: &str, label: Option<&str>) -> anyhow::Result<()> {
    let response = get(client, path).await?;
    let (status, body) = (response.status(), serde_json::from_slice::<Value>(response.body())?);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    if !status.is_success() {
        ensure!(label == Some("fail"), "the server answered {status}: {}", text(&body["message"]));
        return Ok(writeln!(stdout(), "  fail   {:<8} Error: {}", "-", text(&body["message"]))?);
    }
    let warnings: Vec<_> =
        warning::from_headers(response.headers()).iter().map(|w| format!("Warning: {w}")).collect();
    for item in body["items"].as_array().into_iter().flatten() {
        let member = text(&item["metric"]["selector"]["matchLabels"][crate::model::query::MEMBER_LABEL]);
        let line =
            format!("  {:<6} {:<8} {}", label.unwrap_or(&member), text(&item["value"]), warnings.join(" "));
        writeln!(stdout(), "{}", line.trim_end())?;
    }
    Ok(())
}

fn invite(pki: &LocalPki, url: &str) -> std::io::Result<()> {
    let [config, ca, certificate, key] =
        ["kubeconfig", "ca.crt", "admin.crt", "admin.key"].map(|name| pki.path(name).display().to_string());
    let pods = QUERY.replace("services/jobs/queue_depth", "pods/*/rps");
    writeln!(
        stdout(),
        "\nTry it from another terminal:\n\
         \x20 kubectl --kubeconfig '{config}' get --raw '{QUERY}'\n\
         \x20 curl --cacert '{ca}' --cert '{certificate}' --key '{key}' '{url}{pods}'\n\
         \nCtrl-C stops it."
    )
}
