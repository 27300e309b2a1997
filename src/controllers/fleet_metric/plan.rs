//! From a FleetMetric to its plan.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::api::DynamicObject;
use serde::Deserialize;

use super::Permits;
use super::schema::{FleetMetricSpec, ScrapeSource};
use crate::cluster::objects::Key;
use crate::controllers::common::selector::{LabelSelector, selector};
use crate::model::query::{Api, CLUSTER_SCOPED, MergeRule, Options, Params, Query};
use crate::providers::windows::{
    Average, Location, Plan, PromQl, SampleSource, Scheme, Scrape, Served, Span, View,
};
use crate::scaling::forecast::Ahead;

use crate::base::{duration, label};

pub(super) static SERVED: Served = Served {
    resource: "fleetmetrics.fleetmetrics.dev",
    kind: "FleetMetric",
    api_version: "fleetmetrics.dev/v1alpha1",
    views: &[
        View { metric: "stable", series: 0, span: Span::Stable },
        View { metric: "panic", series: 0, span: Span::Panic },
        View { metric: "forecast", series: 0, span: Span::Forecast },
    ],
};

const SECOND: Duration = Duration::from_secs(1);

pub(super) fn plan(object: &DynamicObject, permits: &Permits) -> anyhow::Result<Plan> {
    let spec = FleetMetricSpec::deserialize(&object.data["spec"]).context("spec")?;
    let within = |name: &str, text: Option<&String>, default: Duration, least: Duration, most: Duration| {
        let length =
            text.map_or(Ok(default.max(least)), |text| duration::parse(text)).context(name.to_owned())?;
        ensure!((least..=most).contains(&length), "{name} must be from {least:?} to {most:?}");
        Ok(length)
    };
    let stable_window =
        within("stableWindow", Some(&spec.stable_window), SECOND, 6 * SECOND, Plan::LONGEST_WINDOW)?;
    let panic_window =
        within("panicWindow", spec.panic_window.as_ref(), stable_window / 4, SECOND, stable_window)?;
    let interval = within("interval", spec.interval.as_ref(), panic_window / 3, SECOND, panic_window)?;
    let rule = spec.merge.parse().map_err(anyhow::Error::msg).context("merge")?;
    ensure!(rule != MergeRule::None, "merge cannot be none");
    Ok(Plan {
        forecast: spec.ahead()?,
        source: source(&spec, &Key::of(object).namespace, permits)?,
        members: selector(spec.member_selector.as_ref()).context("memberSelector")?,
        stable_window,
        panic_window,
        interval,
        average: Average::Linear,
        rule,
        on_failure: spec.on_failure.parse().map_err(anyhow::Error::msg).context("onFailure")?,
        expect: spec
            .expect
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(anyhow::Error::msg)
            .context("expect")?,
    })
}

impl FleetMetricSpec {
    /// `None` if it has no forecast.
    pub fn ahead(&self) -> anyhow::Result<Option<Ahead>> {
        let Some(forecast) = &self.forecast else { return Ok(None) };
        ensure!(self.prometheus.is_some(), "forecast needs the source prometheus, which has the history");
        let ahead = duration::parse(&forecast.ahead).context("forecast.ahead")?;
        Ahead::try_from(ahead).map(Some).map_err(anyhow::Error::msg).context("forecast.ahead")
    }
}

/// Whatever the spec says, it reads only the object's own namespace.
fn source(spec: &FleetMetricSpec, namespace: &str, permits: &Permits) -> anyhow::Result<SampleSource> {
    let query = |api: Api,
                 route: &[&str],
                 objects: Option<&LabelSelector>,
                 series: Option<&LabelSelector>| {
        ensure!(permits.apis.contains(&api), "the server's --apis leaves out {} metrics", api.name());
        let series = selector(series).context("metricSelector")?;
        if let Some(reserved) =
            series.requirements().iter().find(|requirement| Options::is_reserved(&requirement.key))
        {
            bail!(
                "metricSelector cannot hold {}: use merge, onFailure, expect and memberSelector",
                reserved.key
            );
        }
        let selectors =
            [(api.options_parameter(), series), ("labelSelector", selector(objects).context("selector")?)];
        let params: Params =
            selectors.into_iter().map(|(name, selector)| (name.to_owned(), selector.to_string())).collect();
        Ok(SampleSource::Query(
            Query::parse(api, &[&["namespaces", namespace], route].concat(), &params)?.into(),
        ))
    };
    match (&spec.object, &spec.pods, &spec.external, &spec.scrape, &spec.prometheus) {
        (Some(of), None, None, None, None) => {
            ensure!(
                !CLUSTER_SCOPED.contains(&of.resource.as_str()) && of.name != "*",
                "object must be one namespaced object"
            );
            query(Api::Custom, &[&of.resource, &of.name, &of.metric], None, of.metric_selector.as_ref())
        }
        (None, Some(of), None, None, None) => {
            query(Api::Custom, &["pods", "*", &of.metric], of.selector.as_ref(), of.metric_selector.as_ref())
        }
        (None, None, Some(of), None, None) => {
            query(Api::External, &[&of.metric], None, of.metric_selector.as_ref())
        }
        (None, None, None, Some(of), None) => {
            ensure!(permits.scrape, "scrape needs the server's --allow-scrape");
            Ok(SampleSource::Scrape { namespace: namespace.into(), scrape: scrape(of.clone())? })
        }
        (None, None, None, None, Some(of)) => {
            let promql =
                PromQl::new(&of.query, namespace, &permits.prometheus).context("prometheus.query")?;
            Ok(SampleSource::Prometheus(promql))
        }
        _ => bail!("give exactly one of object, pods, external, scrape and prometheus"),
    }
}

fn scrape(
    ScrapeSource { service, scheme, port, path, metric, rate }: ScrapeSource,
) -> anyhow::Result<Scrape> {
    ensure!(label::is_namespace(&service), "scrape.service is no Service's name");
    let path = Location::parse(&path).context("scrape.path must be a plain path that begins with /")?;
    let scheme = match scheme.as_deref() {
        None | Some("http") => Scheme::Http,
        Some("https") => Scheme::Https,
        Some(_) => bail!("scrape.scheme must be http or https"),
    };
    let port =
        u16::try_from(port).ok().filter(|port| *port > 0).context("scrape.port must be from 1 to 65535")?;
    Ok(Scrape::Text { service, scheme, port, path, metric, rate })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::query::{MemberQuery, Via};
    use crate::providers::windows::PrometheusSettings;

    fn plan_of(spec: &Value, scrape: bool) -> anyhow::Result<Plan> {
        let object =
            serde_json::from_value(json!({"metadata": {"name": "m", "namespace": "shop"}, "spec": spec}))
                .unwrap();
        let prometheus = PrometheusSettings::default();
        plan(&object, &Permits { scrape, apis: vec![Api::Custom], prometheus })
    }

    #[test]
    fn defaults_follow_the_stable_window_and_the_query_stays_in_the_namespace() {
        let pods = json!({"metric": "rps", "selector": {"matchLabels": {"app": "web"}}});
        for (stable, want) in [("60s", [60_000, 15_000, 5000]), ("6s", [6000, 1500, 1000])] {
            let plan = plan_of(&json!({"stableWindow": stable, "pods": pods}), false).unwrap();
            assert_eq!(
                [plan.stable_window, plan.panic_window, plan.interval].map(|length| length.as_millis()),
                want
            );
            let SampleSource::Query(query) = plan.source else { panic!("no query") };
            assert_eq!(
                MemberQuery::for_adapter(&query, Via::default()).tail(),
                "/namespaces/shop/pods/*/rps?labelSelector=app%3Dweb"
            );
        }
    }

    #[test]
    fn what_the_schema_would_refuse_is_refused_here_too() {
        let scrape =
            |path: &str| json!({"scrape": {"service": "web", "port": 80, "path": path, "metric": "m"}});
        let selected =
            |key: &str| json!({"pods": {"metric": "m", "metricSelector": {"matchLabels": {key: "max"}}}});
        for (spec, cause) in [
            (json!({}), "exactly one"),
            (json!({"pods": {"metric": "m"}, "forecast": {"ahead": "5m"}}), "needs the source prometheus"),
            (json!({"prometheus": {"query": "a"}, "forecast": {"ahead": "2h"}}), "from 1m to 1h"),
            (json!({"pods": {"metric": "m"}, "interval": "0s"}), "interval"),
            (json!({"pods": {"metric": "../../x"}}), "cannot be a name"),
            (json!({"external": {"metric": "m"}}), "--apis"),
            (json!({"object": {"resource": "nodes", "name": "n", "metric": "m"}}), "namespaced"),
            (selected("fleetmetrics.dev/merge"), "use merge"),
            (selected("a=b,c"), "not a valid label key"),
            (scrape("/../../../secrets"), "scrape.path"),
            (scrape("/%2e%2e/x"), "scrape.path"),
            (scrape("metrics"), "scrape.path"),
            (json!({"prometheus": {"query": "a b"}}), "prometheus.query: this is not PromQL's syntax"),
        ] {
            let message = format!("{:#}", plan_of(&spec, true).unwrap_err());
            assert!(message.contains(cause), "{message}");
        }
        assert!(plan_of(&scrape("/"), true).is_ok());
        assert!(plan_of(&scrape("/"), false).unwrap_err().to_string().contains("--allow-scrape"));
    }
}
