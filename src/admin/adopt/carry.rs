//! What one HPA for the fleet takes over from the members' own, and what it cannot. Nothing here does I/O.

use anyhow::ensure;
use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, HPAScalingPolicy, HorizontalPodAutoscalerBehavior, MetricIdentifier,
    MetricSpec, MetricTarget, ObjectMetricSource,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as WireQuantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::MemberHpa;
use crate::base::quantity::Quantity;
use crate::base::text::{escape, list_within, printable};
use crate::model::query::CONTAINER_LABEL;
use crate::model::{API_VERSION, WORKLOAD_KIND};
use crate::scaling::hpa::{Behavior, Goal, Measure, Metric, Resource, Source, Target};

const LIST_SIZE: usize = 400;

pub struct Adoption {
    pub(super) target: Target,
    pub(super) namespace: String,
    pub(super) bounds: (i32, i32),
    pub(super) metrics: Vec<MetricSpec>,
    pub(super) behavior: Option<HorizontalPodAutoscalerBehavior>,
    /// Members that have the target and no HPA, with their counts.
    pub(super) unscaled: Vec<(String, u32)>,
    pub(super) members: String,
    /// What differs between members, and what is left out.
    pub notes: Vec<String>,
}

/// One metric, in the form that the hub's HPA has it, with each member's target.
struct Carried<'a> {
    label: String,
    metric: Metric,
    /// The one with the lowest target.
    spec: MetricSpec,
    targets: Vec<(&'a str, Quantity)>,
}

fn list<T: ToString>(items: impl Iterator<Item = T>) -> String {
    list_within(items.map(|item| item.to_string()).collect::<Vec<_>>().iter(), ", ", LIST_SIZE)
}

impl Adoption {
    /// There is at least one of `hpas`.
    pub(super) fn new(
        target: Target,
        namespace: &str,
        hpas: &[MemberHpa],
        unscaled: Vec<(String, u32)>,
    ) -> anyhow::Result<Self> {
        let mut notes = Vec::new();
        for MemberHpa { member, name, scaled_object, .. } in hpas {
            notes.extend(scaled_object.as_ref().map(|owner| {
                format!(
                    "In {member}, the HPA {name} belongs to KEDA's ScaledObject {owner}. Keep both: the hub sets that one's \
                     minReplicaCount, so the member no longer scales to zero."
                )
            }));
        }
        let metrics = metrics(&target.name, hpas, &mut notes);
        ensure!(
            !metrics.is_empty(),
            "no metric can be carried over.\n{}",
            notes.iter().map(|note| printable(note)).collect::<Vec<_>>().join("\n")
        );
        if metrics.iter().any(|metric| metric.external.is_some()) {
            notes.push("An External metric needs the chart's apiServices.external=true on the hub.".into());
        }
        let behavior = behavior(hpas, &mut notes);
        let of = |hpa: &MemberHpa| (hpa.spec.min_replicas.unwrap_or(1), hpa.spec.max_replicas);
        if hpas.windows(2).any(|pair| of(&pair[0]) != of(&pair[1])) {
            let each = hpas.iter().map(|hpa| format!("{} {} to {}", hpa.member, of(hpa).0, of(hpa).1));
            notes.push(format!(
                "minReplicas and maxReplicas differ: {}. Each member keeps its own.",
                list(each)
            ));
        }
        notes.extend(unscaled.iter().map(|(member, count)| {
            format!("{member} has no HPA for it, so placement keeps it at its {count} replicas. It needs join --grant scale.")
        }));
        let fixed = unscaled
            .iter()
            .map(|(_, count)| i32::try_from(*count).unwrap_or(i32::MAX))
            .map(|count| (count, count));
        let sum = |(min, max): (i32, i32), (more_min, more_max)| {
            (min.saturating_add(more_min), max.saturating_add(more_max))
        };
        Ok(Self {
            bounds: hpas.iter().map(of).chain(fixed).fold((0, 0), sum),
            members: printable(&list(hpas.iter().map(|hpa| &hpa.member))),
            notes: notes.iter().map(|note| escape(note, 4 * LIST_SIZE)).collect(),
            target,
            namespace: namespace.into(),
            metrics,
            behavior,
            unscaled,
        })
    }
}

fn metrics(workload: &str, hpas: &[MemberHpa], notes: &mut Vec<String>) -> Vec<MetricSpec> {
    let (mut all, mut refused) = (Vec::<Carried<'_>>::new(), Vec::<(String, Vec<&str>)>::new());
    for (member, given) in
        hpas.iter().flat_map(|hpa| hpa.spec.metrics.iter().flatten().map(|given| (&*hpa.member, given)))
    {
        let label = Metric::of(given).map_or_else(|| given.type_.clone(), |metric| metric.source.to_string());
        let carried = on_hub(workload, given).and_then(|spec| match Metric::of(&spec) {
            Some(metric @ Metric { goal: Some(Goal::ValuePerReplica(each)), .. }) => Ok((spec, metric, each)),
            _ => Err("its target is not valid"),
        });
        match carried {
            Ok((spec, metric, each)) => {
                match all.iter_mut().find(|known| known.metric.source == metric.source) {
                    Some(known) => {
                        if known.targets.iter().all(|(_, other)| each.nanos() < other.nanos()) {
                            known.spec = spec;
                        }
                        known.targets.push((member, each));
                    }
                    None => all.push(Carried { label, metric, spec, targets: vec![(member, each)] }),
                }
            }
            Err(why) => {
                let note = format!("{label} is left out, since {why}");
                match refused.iter_mut().find(|(known, _)| *known == note) {
                    Some((_, members)) => members.push(member),
                    None => refused.push((note, vec![member])),
                }
            }
        }
    }
    let still = |members| format!("The HPAs in {members} go on using it.");
    notes.extend(
        refused.into_iter().map(|(note, members)| format!("{note}. {}", still(list(members.iter())))),
    );
    // Pods that lack a metric would keep the whole fleet from scaling down.
    let reach = |one: &Carried<'_>| {
        hpas.iter().filter(|hpa| one.targets.iter().any(|(member, _)| *member == hpa.member)).count()
    };
    let widest = all.iter().map(reach).max().unwrap_or_default();
    for one @ Carried { label, targets, .. } in &all {
        let members = list(targets.iter().map(|(member, _)| member));
        if reach(one) < widest {
            notes.push(format!("{label} is left out, since not every member has it. {}", still(members)));
            continue;
        } else if widest < hpas.len() {
            notes.push(format!("No metric is in every member's HPA. Only {members} have {label}: check that the others can serve it."));
        }
        if targets.windows(2).any(|pair| pair[0].1.nanos() != pair[1].1.nanos()) {
            let each = list(targets.iter().map(|(member, each)| format!("{member} {each}")));
            notes.push(format!(
                "The targets of {label} differ: {each}. The lowest is used, which may add pods in the others."
            ));
        }
    }
    all.iter().filter(|one| reach(one) == widest).map(|one| one.spec.clone()).collect()
}

/// Or why it has no form there.
fn on_hub(workload: &str, given: &MetricSpec) -> Result<MetricSpec, &'static str> {
    let Metric { source, goal } = Metric::of(given).ok_or("its type is unknown here")?;
    let (metric, each) = match (source, goal.ok_or("its target is not valid")?) {
        (_, Goal::Value(_)) => {
            return Err("a Value target multiplies the pods of one cluster, and AverageValue would not");
        }
        (_, Goal::ValuePerReplica(_)) => return Ok(given.clone()),
        (Source::Resource { name, container }, goal) => {
            let resource = Resource::named(&name).ok_or("only cpu and memory are measured")?;
            let (measure, each) = match goal {
                Goal::Utilization(percent) => (Measure::Utilization(resource, None), percent.to_string()),
                Goal::AverageValue(each) | Goal::Value(each) | Goal::ValuePerReplica(each) => {
                    (Measure::Usage(resource, None), each.to_string())
                }
            };
            let labels = container.map(|name| [(CONTAINER_LABEL.to_owned(), name)].into());
            let selector =
                labels.map(|labels| LabelSelector { match_labels: Some(labels), match_expressions: None });
            (MetricIdentifier { name: measure.name(), selector }, WireQuantity(each))
        }
        _ => {
            let pods = given.pods.as_ref().ok_or("its type is unknown here")?;
            if Measure::own_names().any(|name| name == pods.metric.name) {
                return Err("a FleetWorkload has another metric of that name");
            }
            (pods.metric.clone(), pods.target.average_value.clone().unwrap_or_default())
        }
    };
    let object = ObjectMetricSource {
        described_object: reference(workload),
        metric,
        target: MetricTarget {
            type_: "AverageValue".into(),
            average_value: Some(each),
            ..MetricTarget::default()
        },
    };
    Ok(MetricSpec { type_: "Object".into(), object: Some(object), ..MetricSpec::default() })
}

pub(super) fn reference(workload: &str) -> CrossVersionObjectReference {
    CrossVersionObjectReference {
        api_version: Some(API_VERSION.into()),
        kind: WORKLOAD_KIND.into(),
        name: workload.into(),
    }
}

/// That of the member which is slowest to scale down, less what the API server fills in.
fn behavior(hpas: &[MemberHpa], notes: &mut Vec<String>) -> Option<HorizontalPodAutoscalerBehavior> {
    let modelled =
        |given: Option<&HorizontalPodAutoscalerBehavior>| given.map(Behavior::from).unwrap_or_default();
    let of = |hpa: &MemberHpa| modelled(hpa.spec.behavior.as_ref());
    let chosen = hpas.iter().rev().max_by_key(|hpa| of(hpa).down_window)?;
    let others: Vec<_> = hpas.iter().filter(|hpa| of(hpa) != of(chosen)).map(|hpa| &hpa.member).collect();
    if !others.is_empty() {
        notes.push(format!("behavior is that of {}, and differs in {}.", chosen.member, list(others.iter())));
    }
    let mut behavior = chosen.spec.behavior.clone()?;
    let usual = [&[("Percent", 100)][..], &[("Pods", 4), ("Percent", 100)]];
    for (given, usual) in [&mut behavior.scale_down, &mut behavior.scale_up].into_iter().zip(usual) {
        let Some(rules) = given else { continue };
        let is_usual = |policies: &mut Vec<HPAScalingPolicy>| {
            policies
                .iter()
                .map(|it| (&*it.type_, it.value, it.period_seconds))
                .eq(usual.iter().map(|&(kind, value)| (kind, value, 15)))
        };
        rules.policies.take_if(is_usual);
        rules.select_policy.take_if(|policy| policy == "Max");
        rules.stabilization_window_seconds.take_if(|seconds| *seconds == 0 && usual.len() > 1);
        given.take_if(|rules| *rules == <_>::default());
    }
    Some(behavior)
}
