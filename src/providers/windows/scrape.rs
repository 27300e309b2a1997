//! One sample from one member: a few of its pods, through its API server's proxy, scaled up to all of them.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::StatusCode;
use tokio::time::Instant;

use super::exposition::{Series, queue_proxy_stat};
use super::location::split_query;
use super::pods::{Pod, ready_pods, sample_size};
use super::window::{Values, nanos_of};
use super::{Location, Scheme, Scrape};
use crate::base::text::quoted;
use crate::cluster::objects::{ApiServer, Visited, within};
use crate::model::answer::{Cause, Failure};
use crate::model::query::encode_path;

/// What is asked for, and the most that is read.
const TEXT: (&str, usize) = ("text/plain;version=0.0.4, */*;q=0.1", 8 << 20);
/// Unless asked so, exporters put underscores in place of a name's dots.
const UNESCAPED_TEXT: (&str, usize) = ("text/plain;version=1.0.0;escaping=allow-utf-8, */*;q=0.1", TEXT.1);
const MAX_REDIRECTS: usize = 3;
const STAT: (&str, usize) = ("application/protobuf", 4096);
const QUEUE_PROXY_PORT: u16 = 9090;
/// A rate takes two readings. Waiting this long for the second beats waiting a whole interval.
const SECOND_READING_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Scraper<'a> {
    namespace: &'a str,
    scrape: &'a Scrape,
    /// For finding the pods, and again for reading them.
    limit: Duration,
    young_for: Duration,
    /// For rates: the last reading of each pod in the sample, by UID and name.
    counters: HashMap<(String, String), (Instant, Series)>,
    /// How many pods shared the load then.
    population: usize,
}

enum Page {
    Text(Instant, Series),
    Stat([f64; 2]),
}

impl<'a> Scraper<'a> {
    pub fn new(namespace: &'a str, scrape: &'a Scrape, limit: Duration, young_for: Duration) -> Self {
        Self { namespace, scrape, limit, young_for, counters: HashMap::new(), population: 0 }
    }

    /// `None` if the member has no such Service, no ready pods, or pods that lack the metric.
    pub async fn sample(&mut self, api: &ApiServer) -> Result<Option<Values>, Failure> {
        match self.estimate(api).await?.map(|totals| totals.map(nanos_of)) {
            Some([Some(first), Some(second)]) => Ok(Some([first, second])),
            Some(_) => Err(Failure::invalid("the pods' total is no usable number")),
            None => Ok(None),
        }
    }

    async fn estimate(&mut self, api: &ApiServer) -> Result<Option<[f64; 2]>, Failure> {
        let pods = within(self.limit, ready_pods(api, self.namespace, self.scrape)).await?;
        let Some(mut pods) = pods.filter(|pods| !pods.is_empty()) else { return Ok(None) };
        fastrand::shuffle(&mut pods);
        // Rates from before the load was shared out anew cannot be scaled up to today's pods.
        if std::mem::replace(&mut self.population, pods.len()) != pods.len() {
            self.counters.clear();
        }
        let mut values = Vec::new();
        for pause in [Duration::ZERO, SECOND_READING_AFTER] {
            if values.is_empty() {
                tokio::time::sleep(pause).await;
                // Pods that have a reading to compare with go first, and young ones, whose load is not yet typical, last.
                let is_young = |pod: &Pod| pod.started.is_some_and(|started| started.age() < self.young_for);
                pods.sort_by_cached_key(|pod| (!self.counters.contains_key(&identity(pod)), is_young(pod)));
                let pages = within(self.limit, self.read_sample(api, &pods)).await?;
                if pages.iter().all(|(_, page)| matches!(page, Page::Text(_, series) if series.is_empty())) {
                    return Ok(None);
                }
                values = self.values(pages);
            }
        }
        let scale = pods.len() as f64 / values.len() as f64;
        Ok(Some([0, 1].map(|series| values.iter().map(|pod| pod[series]).sum::<f64>() * scale)))
    }

    /// The first pods that answer. One that fails makes way for the next; too few is the member's failure.
    async fn read_sample<'p>(
        &self,
        api: &ApiServer,
        pods: &'p [Pod],
    ) -> Result<Vec<(&'p Pod, Page)>, Failure> {
        let size = sample_size(pods.len());
        let read = |pod: &'p Pod| async move { (pod, within(self.limit / 2, self.read(api, pod)).await) };
        let mut spares = pods.iter().take(3 * size);
        let (mut reading, mut pages) = (FuturesUnordered::new(), Vec::new());
        for pod in spares.by_ref().take(size) {
            reading.push(read(pod));
        }
        while let Some((pod, page)) = reading.next().await {
            match page {
                Ok(page) => pages.push((pod, page)),
                Err(failure) => {
                    let give_up = || failure.reworded(&format!("pod {}: {failure}", pod.name));
                    reading.push(read(spares.next().ok_or_else(give_up)?));
                }
            }
        }
        Ok(pages)
    }

    async fn read(&self, api: &ApiServer, pod: &Pod) -> Result<Page, Failure> {
        let proxy = |scheme: Scheme, port| {
            let id = format!("{}{}:{port}", scheme.prefix(), pod.name);
            encode_path(&["api", "v1", "namespaces", self.namespace, "pods", &id, "proxy"])
        };
        match self.scrape {
            Scrape::Text { scheme, port, path, metric, .. } => {
                let series = read_text(api, &proxy(*scheme, *port), path.clone(), metric).await?;
                Ok(Page::Text(Instant::now(), series))
            }
            Scrape::QueueProxy { .. } => {
                let page = api.page(
                    proxy(Scheme::Http, QUEUE_PROXY_PORT) + "/metrics",
                    STAT,
                    |body, content_type| {
                        if content_type.is_none_or(|given| given != STAT.0) {
                            Err("it is not protobuf")
                        } else {
                            queue_proxy_stat(body)
                        }
                    },
                );
                match page.await? {
                    Visited::Page(values) => Ok(Page::Stat(values)),
                    Visited::Moved(status, to) => Err(unfollowed(status, &to, "which no queue-proxy does")),
                }
            }
        }
    }

    /// Each pod's values. For a rate, a pod that is read for the first time has none yet.
    fn values(&mut self, pages: Vec<(&Pod, Page)>) -> Vec<[f64; 2]> {
        let earlier = std::mem::take(&mut self.counters);
        let values = pages.into_iter().filter_map(|(pod, page)| match page {
            Page::Stat(values) => Some(values),
            Page::Text(at, series) if matches!(self.scrape, Scrape::Text { rate: true, .. }) => {
                let rate = earlier
                    .get(&identity(pod))
                    .map(|(then, old)| series.increase_since(old) / (at - *then).as_secs_f64());
                self.counters.insert(identity(pod), (at, series));
                rate.map(|rate| [rate, 0.0])
            }
            Page::Text(_, series) => Some([series.total(), 0.0]),
        });
        values.collect()
    }
}

async fn read_text(api: &ApiServer, proxy: &str, mut at: Location, metric: &str) -> Result<Series, Failure> {
    let is_classic = metric.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | ':'));
    let (form, mut redirects) = (if is_classic { TEXT } else { UNESCAPED_TEXT }, 0);
    loop {
        let metric = metric.to_owned();
        match api.page(at.url(proxy), form, move |body, _| Series::parse(body, &metric)).await? {
            Visited::Page(series) => return Ok(series),
            Visited::Moved(status, to) if redirects == MAX_REDIRECTS => {
                return Err(unfollowed(status, &to, "after too many redirects"));
            }
            Visited::Moved(status, to) => {
                at = at
                    .redirected(&to, proxy)
                    .ok_or_else(|| unfollowed(status, &to, "which is outside the pod"))?;
                redirects += 1;
            }
        }
    }
}

/// The location's query is left out, since a login page's holds secrets.
fn unfollowed(status: StatusCode, location: &str, why: &str) -> Failure {
    let location = quoted(split_query(location).0);
    Failure::new(Cause::Status, &format!("answered {} with the location {location}, {why}", status.as_u16()))
}

fn identity(pod: &Pod) -> (String, String) {
    (pod.uid.clone(), pod.name.clone())
}
