//! Which metrics scale a FleetWorkload, and what each member has at stake in it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::base::selector::Selector;
use crate::model::merge::Stake;
use crate::model::query::{Query, Target};

/// A metric, as far as an HPA's spec and a query both tell it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MetricId {
    namespace: String,
    /// Empty for an external metric.
    object: String,
    metric: String,
    series: String,
}

/// One workload's, by member.
pub type MemberStakes = HashMap<Arc<str>, Stake>;

/// By metric, and then by the name of the workload.
#[derive(Default)]
pub struct Stakes(RwLock<HashMap<MetricId, HashMap<String, Arc<MemberStakes>>>>);

/// Those of all the workloads that one metric scales.
#[derive(Default)]
pub struct MetricStakes(Vec<Arc<MemberStakes>>);

impl MetricId {
    pub fn new(namespace: &str, object: &str, metric: &str, series: &Selector) -> Self {
        Self {
            namespace: namespace.into(),
            object: object.into(),
            metric: metric.into(),
            series: series.to_string(),
        }
    }

    /// For what we work out ourselves, of an object of this kind. No metric's name has a slash.
    pub fn of_own(namespace: &str, kind: &str, name: &str) -> Self {
        Self::new(namespace, name, &format!("/{kind}"), &Selector::default())
    }

    /// `None` for what no HPA of a FleetWorkload can read.
    pub fn of(query: &Query) -> Option<Self> {
        let (object, metric) = match &query.target {
            Target::Custom(target) => (target.name.as_deref()?, &target.metric),
            Target::External(target) => ("", &target.metric),
            Target::Resource(_) => return None,
        };
        Some(Self::new(query.target.namespace()?, object, metric, query.selector()))
    }
}

impl Stakes {
    pub fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    pub fn of(&self, metric: &MetricId) -> MetricStakes {
        MetricStakes(self.0.read().get(metric).into_iter().flat_map(HashMap::values).cloned().collect())
    }

    /// A workload that was scaled by the metrics `before` is `now` scaled by these.
    pub fn set(&self, workload: &str, before: &[MetricId], now: &[MetricId], stakes: &Arc<MemberStakes>) {
        let mut all = self.0.write();
        for metric in before {
            if all
                .get_mut(metric)
                .is_some_and(|workloads| workloads.remove(workload).is_some() && workloads.is_empty())
            {
                all.remove(metric);
            }
        }
        for metric in now {
            all.entry(metric.clone()).or_default().insert(workload.into(), Arc::clone(stakes));
        }
    }
}

impl MetricStakes {
    pub fn of(&self, member: &str) -> Stake {
        self.0.iter().filter_map(|stakes| stakes.get(member)).copied().max().unwrap_or_default()
    }
}
