//! Removing the VPAs of ours that no object wants. It stands in for a finalizer, which would stick while a member is down.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tracing::info;

use super::plan::Plan;
use super::schema::Status;
use crate::cluster::objects::{ApiServer, Collection, Key};
use crate::controllers::common::sweep::{INTERVAL, Sweeper, Trigger};
use crate::controllers::fleet_pod_autoscaler::vpa::{self, Action, INSTALLATION_LABEL, Live, Site, Vpa};
use crate::fleet::{Cluster, Fleet, Roster};
use crate::model::answer::{Cause, Failure};
use crate::model::query::MemberFilter;
use crate::runtime::Stored;

pub struct Sweeps {
    fleet: Arc<Fleet>,
    hub: ApiServer,
    wants: Mutex<HashMap<Key, Want>>,
    trigger: Trigger,
}

/// Where an object wants its VPA.
#[derive(Clone, PartialEq)]
pub(super) struct Want(MemberFilter);

impl Want {
    /// A spec that cannot be read is no reason to delete anything.
    pub fn of(object: &Stored<Status>) -> Option<Self> {
        let plan = object.spec().and_then(|spec| Plan::of(&spec));
        plan.map_or(Some(MemberFilter::default()), |plan| plan.vpa.map(|_| plan.members)).map(Self)
    }

    /// Whether it wants this VPA, which was found through `cluster`.
    fn includes(&self, vpa: &Vpa, cluster: &Cluster, roster: &Roster) -> bool {
        let is_origin =
            |other: &&Cluster| other.entries.iter().any(|entry| Some(&*entry.spec.name) == vpa.made_for());
        let mut same_cluster = std::iter::once(cluster).chain(roster.clusters.iter().filter(is_origin));
        // A source that has not loaded may hold the entry, and the labels, that select this cluster.
        same_cluster.any(|cluster| roster.selects(cluster, &self.0)) || !roster.unloaded.is_empty()
    }
}

impl Sweeps {
    pub fn new(fleet: Arc<Fleet>, hub: ApiServer) -> Arc<Self> {
        Arc::new(Self { fleet, hub, wants: Mutex::default(), trigger: Trigger::default() })
    }

    pub(super) fn observe(&self, key: Key, new: Option<Want>) {
        let mut wants = self.wants.lock();
        let old = wants.remove(&key);
        if old.is_some() && old != new {
            self.trigger.fire();
        }
        wants.extend(new.map(|want| (key, want)));
    }

    /// Our copy of the objects may be behind, so the hub has the last word.
    async fn want_on_hub(&self, key: &Key) -> anyhow::Result<Option<Want>> {
        let objects =
            Collection::new("fleetmetrics.dev/v1alpha1", Some(&key.namespace), "fleetpodautoscalers");
        let listed = self
            .hub
            .list::<Stored<Status>>(&objects.with_fields(&format!("metadata.name={}", key.name)))
            .await;
        let listed =
            listed.map_err(|failure| anyhow::anyhow!("{failure}"))?.context("its CRD is not installed")?;
        Ok(listed.get(key).and_then(Want::of))
    }
}

impl Sweeper for Sweeps {
    const WORK: &'static str = "sweep up VPAs";

    fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    fn trigger(&self) -> &Trigger {
        &self.trigger
    }

    async fn sweep(&self, cluster: &Cluster, roster: &Roster) -> Result<Duration, Failure> {
        let fleet = &self.fleet;
        let (owner, mut result) = (fleet.settings.id.mark(), Ok(INTERVAL));
        for namespace in cluster.scopes() {
            let Some(server) = fleet.api_of(cluster, |spec| spec.covers(namespace)).transpose()? else {
                continue;
            };
            let ours = vpa::collection(namespace).with_labels(&format!("{INSTALLATION_LABEL}={owner}"));
            let Some(listed) = server.list::<Vpa>(&ours).await? else { continue };
            for (key, vpa) in listed.iter() {
                let is_wanted =
                    |want: Option<&Want>| want.is_some_and(|want| want.includes(vpa, cluster, roster));
                if is_wanted(self.wants.lock().get(key)) {
                    continue;
                }
                let live = Live::Present(vpa.clone().into());
                let action = vpa::observe(None, &live, &owner, None).map(|report| report.action);
                let unsure = |error| Failure::new(Cause::Status, &format!("cannot read the hub: {error:#}"));
                if action != Some(Action::Delete)
                    || is_wanted(self.want_on_hub(key).await.map_err(unsure)?.as_ref())
                {
                    continue;
                }
                let site = Site {
                    server: server.clone(),
                    member: cluster.name.to_string(),
                    key: key.clone(),
                    owner: owner.clone(),
                };
                // One that cannot be deleted must not shield the rest.
                match site.apply(Action::Delete, None, &live).await {
                    Ok(_) => {
                        info!(member = %cluster.name, namespace = ?key.namespace, name = ?key.name, "swept up a VPA");
                    }
                    Err(failure) => result = Err(failure),
                }
            }
        }
        result
    }
}
