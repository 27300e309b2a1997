//! Where `query` and `explain` get their answers: from a hub, or from the members themselves.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::Ask;
use crate::admin::remote::Remote;
use crate::base::fair::Tenant;
use crate::base::text::list_within;
use crate::fleet::members::inventory::Inventory;
use crate::fleet::{Entry, Fleet, Registry, Service, Settings};
use crate::model::answer::{COVERAGE_HEADER, Details, RULE_HEADER};
use crate::model::merge::{self, MergeError};
use crate::model::query::{Api, MEMBER_LABEL, MergeRule, Via};
use crate::providers::windows::try_promql;
use crate::runtime::Meters;

const NAME_LIST_SIZE: usize = 400;

pub enum Backend {
    Hub(Remote),
    /// The server's own fan-out, in this process.
    Members {
        fleet: Arc<Fleet>,
        _registry: AbortOnDropHandle<anyhow::Result<()>>,
        _inventory: watch::Sender<Inventory>,
    },
}

pub(super) struct Answered {
    /// The list of items, or why there is none.
    pub list: Result<Value, String>,
    pub details: Details,
    pub rule: Option<MergeRule>,
    /// The hub has another provider for this API, which knows nothing of the fleet.
    pub is_foreign: bool,
    /// The hub turned this caller away, which says nothing of what an autoscaler gets.
    pub is_refused: bool,
}

impl Backend {
    /// Returns once each member has had one try.
    pub async fn members(inventory: Inventory, settings: Settings) -> anyhow::Result<Self> {
        let (fleet, (sender, receiver)) = (Fleet::new(settings), watch::channel(inventory));
        let mut registry = AbortOnDropHandle::new(tokio::spawn(Registry::run(
            Arc::clone(&fleet),
            receiver,
            Meters::default(),
        )));
        let mut rosters = fleet.watch_roster();
        tokio::select! {
            ready = rosters.wait_for(|roster| roster.is_ready) => drop(ready?),
            ended = &mut registry => ended?.context("cannot reach the members")?,
        }
        Ok(Self::Members { fleet, _registry: registry, _inventory: sender })
    }

    pub(super) async fn ask(&self, ask: &Ask) -> anyhow::Result<Answered> {
        let (api, query) = (ask.request.api, ask.request.query()?);
        match self {
            Self::Hub(hub) => {
                let reply = hub
                    .fetch(&format!("/apis/{}/{}{}", api.group(), hub.version(api).await?, ask.url()))
                    .await?;
                Ok(Answered {
                    list: reply.json().map_err(|error| format!("{error:#}")),
                    details: Details::from_headers(&reply.headers).unwrap_or_default(),
                    rule: reply.headers.get(RULE_HEADER).and_then(|rule| rule.to_str().ok()?.parse().ok()),
                    is_foreign: reply.status.is_success() && !reply.headers.contains_key(COVERAGE_HEADER),
                    is_refused: matches!(reply.status.as_u16(), 401 | 403 | 429),
                })
            }
            Self::Members { fleet, .. } => {
                let (gathered, tried);
                let (tally, rule) = if let Some(promql) = &ask.promql {
                    tried = try_promql(fleet, promql, Ask::PROMQL_OBJECT, &query.options).await;
                    (&tried.0, tried.1)
                } else {
                    let (via, tenant) = (Via::origin(&fleet.settings.id), Tenant::objects_in(""));
                    gathered = fleet
                        .gather(&query, via, Duration::from_mins(1), &tenant)
                        .await
                        .map_err(anyhow::Error::msg)?;
                    (&gathered.tally, gathered.rule)
                };
                let version = api.versions().first().copied().unwrap_or_default();
                let mut details = Details { without_value: tally.without_value(), ..tally.details() };
                let list = match merge::reply(tally, &query.target, rule, version) {
                    Ok(json) => {
                        details.remarks.extend(merge::overflow_warning(tally, &json));
                        Ok(serde_json::from_slice(&json.to_vec())?)
                    }
                    Err(MergeError::NotFound(_)) if ask.promql.is_some() => {
                        Err("the result is empty in every member".into())
                    }
                    Err(error) => Err(error.to_string()),
                };
                Ok(Answered { list, details, rule: Some(rule), is_foreign: false, is_refused: false })
            }
        }
    }

    /// Someone's own kubeconfig often holds a hub beside that hub's members.
    pub(super) fn nested_hub_among_members(
        &self,
        api: Api,
        is_counted: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let Self::Members { fleet, .. } = self else { return None };
        let roster = fleet.roster();
        let is_nested =
            |entry: &&Entry| matches!(&entry.facts.apis[api], Service::Serving(serving) if serving.is_nested);
        let hub = &roster
            .entries()
            .filter(is_nested)
            .find(|entry| is_counted(&entry.spec.name))
            .filter(|_| roster.clusters.len() > 1)?
            .spec
            .name;
        Some(format!(
            "{hub} is itself a hub, so its members count twice if they are also here; -l '{MEMBER_LABEL}!={hub}' leaves it out"
        ))
    }

    /// Why members that have not failed are still not asked. A hub shows that in `kubectl get fleetmembers`.
    pub(super) fn notes(&self, ask: &Ask) -> Vec<String> {
        let Self::Members { fleet, .. } = self else { return Vec::new() };
        let (roster, api) = (fleet.roster(), ask.request.api);
        let idle = roster
            .entries()
            .filter(|_| ask.promql.is_none())
            .filter(|entry| matches!(entry.facts.apis[api], Service::NotServing | Service::Looping));
        let idle: Vec<_> = idle.map(|entry| entry.spec.name.to_string()).collect();
        let duplicates = roster.clusters.iter().flat_map(|cluster| {
            cluster.entries.iter().skip(1).map(|entry| format!("{} (as {})", entry.spec.name, cluster.name))
        });
        let lists = [
            (format!("not serving {}", api.group()), idle),
            ("counted once".into(), duplicates.collect()),
            ("excluded".into(), roster.excluded.iter().map(|spec| spec.name.to_string()).collect()),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let sent = ask.promql.iter().map(|promql| format!("members were asked {}", promql.expression));
        lists
            .map(|(what, names)| format!("{what}: {}", list_within(names.iter(), ", ", NAME_LIST_SIZE)))
            .chain(sent)
            .collect()
    }
}
