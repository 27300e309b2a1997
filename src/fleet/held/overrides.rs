//! Which metrics scale a FleetWorkload, and how that changes the hold of each member in them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::base::selector::Selector;
use crate::model::merge::{HoldOverride, MemberOverrides};
use crate::model::query::{GroupKind, Query, Target};

/// A metric, as far as an HPA's spec and a query both tell it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetricId {
    name: MetricName,
    of: Described,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct MetricName {
    namespace: String,
    /// Empty for an external metric.
    object: String,
    metric: String,
    series: String,
}

/// The type of a metric's object. An HPA names its kind and a query its resource, so the two cannot share a key.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Described {
    Nothing,
    Kind(GroupKind),
    Resource(String),
}

/// A workload's name, the type of object that its HPA reads a metric of, and its overrides.
type Reader = (String, Described, Arc<MemberOverrides>);

#[derive(Default)]
pub struct HoldOverrides(RwLock<HashMap<MetricName, Vec<Reader>>>);

/// Those of all the workloads that one metric scales.
#[derive(Default)]
pub struct MetricOverrides(Vec<Arc<MemberOverrides>>);

impl MetricId {
    fn new(namespace: &str, (of, object): (Described, &str), metric: &str, series: &Selector) -> Self {
        let (namespace, series) = (namespace.into(), series.to_string());
        Self { name: MetricName { namespace, object: object.into(), metric: metric.into(), series }, of }
    }

    /// For what we work out ourselves, of an object of this kind. No metric's name has a slash.
    pub fn of_own(namespace: &str, kind: &str, name: &str) -> Self {
        Self::new(namespace, (Described::Nothing, name), &format!("/{kind}"), &Selector::default())
    }

    /// For an object that is known by its kind.
    #[must_use]
    pub fn of_kind(self, kind: GroupKind) -> Self {
        Self { of: Described::Kind(kind), ..self }
    }

    /// `None` for what no HPA of a FleetWorkload can read.
    pub fn of(query: &Query) -> Option<Self> {
        let (object, metric) = match &query.target {
            Target::Custom(target) => {
                ((Described::Resource(target.resource.clone()), target.name.as_deref()?), &target.metric)
            }
            Target::External(target) => ((Described::Nothing, ""), &target.metric),
            Target::Resource(_) => return None,
        };
        Some(Self::new(query.target.namespace()?, object, metric, query.selector()))
    }
}

impl HoldOverrides {
    pub fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    pub fn of(&self, metric: &MetricId) -> MetricOverrides {
        let is_same = |read: &Described| match (read, &metric.of) {
            (Described::Kind(kind), Described::Resource(resource)) => kind.is_served_as(resource),
            (read, asked) => read == asked,
        };
        let all = self.0.read();
        let readers = all.get(&metric.name).into_iter().flatten().filter(|(_, read, _)| is_same(read));
        MetricOverrides(readers.map(|(.., hold_overrides)| Arc::clone(hold_overrides)).collect())
    }

    /// A workload that was scaled by the metrics `before` is `now` scaled by these.
    pub fn set(
        &self,
        workload: &str,
        before: &[MetricId],
        now: &[MetricId],
        hold_overrides: &Arc<MemberOverrides>,
    ) {
        let mut all = self.0.write();
        for MetricId { name, .. } in before {
            if let Some(readers) = all.get_mut(name) {
                readers.retain(|(reader, ..)| reader != workload);
                if readers.is_empty() {
                    all.remove(name);
                }
            }
        }
        for MetricId { name, of } in now.iter().cloned() {
            all.entry(name).or_default().push((workload.into(), of, Arc::clone(hold_overrides)));
        }
    }
}

impl MetricOverrides {
    pub fn of(&self, member: &str) -> HoldOverride {
        self.0
            .iter()
            .filter_map(|hold_overrides| hold_overrides.get(member))
            .copied()
            .max()
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::query::Api;

    #[test]
    fn objects_of_one_name_differ_by_kind() {
        let (hold_overrides, service) =
            (HoldOverrides::default(), Described::Kind(GroupKind::new(Some("v1"), "Service")));
        let read = [MetricId::new("shop", (service, "web"), "rps", &Selector::default())];
        hold_overrides.set("web", &[], &read, &Arc::new([("west".into(), HoldOverride::Share)].into()));
        let hold_override = |resource| {
            let query = Query::from_url(Api::Custom, &format!("namespaces/shop/{resource}/web/rps")).unwrap();
            hold_overrides.of(&MetricId::of(&query).unwrap()).of("west")
        };
        let others = ["ingresses.networking.k8s.io", "services.serving.knative.dev", "serviceaccounts"];
        assert_eq!(
            (hold_override("services"), others.map(hold_override)),
            (HoldOverride::Share, [HoldOverride::None; 3])
        );
        hold_overrides.set("web", &read, &[], &Arc::default());
        assert!(hold_overrides.is_empty());
    }
}
