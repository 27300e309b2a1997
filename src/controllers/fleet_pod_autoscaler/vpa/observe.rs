//! The decision table: from the VPA that is wanted and the one that is there, to a condition and an action.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{INSTALLATION_LABEL, Report, Vpa};
use crate::model::answer::{Cause, Failure};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[allow(clippy::enum_variant_names, reason = "the names are public")]
pub enum Action {
    Create,
    Update,
    Delete,
    Wait,
    NoAction,
}

// In the order in which they deserve attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub enum Reason {
    Conflict,
    Overridden,
    WriteFailed,
    CRDNotInstalled,
    Missing,
    Outdated,
    Unwanted,
    Terminating,
    ReadFailed,
    NotReadYet,
    InSync,
}

/// What a member has under the VPA's name.
#[derive(Clone, Debug, PartialEq)]
pub enum Live {
    Unreadable(Failure),
    NoCrd,
    Missing,
    Present(Box<Vpa>),
}

/// `None` if no VPA is wanted and none of ours is there. `settled` is a spec that the member is known to make of
/// `wanted`, by pruning or by admission.
pub fn observe(wanted: Option<&Value>, live: &Live, owner: &str, settled: Option<&Value>) -> Option<Report> {
    let (wanted, vpa) = match (wanted, live) {
        // With no right to read VPAs we can hardly have made one. If we did, the sweep finds it.
        (None, Live::Unreadable(failure)) if failure.cause == Cause::Credentials => return None,
        (_, Live::Unreadable(failure)) => {
            return Some(Report::new(Action::Wait, Reason::ReadFailed).saying(failure));
        }
        (None, Live::NoCrd | Live::Missing) => return None,
        (Some(_), Live::NoCrd) => {
            let report = Report::new(Action::Wait, Reason::CRDNotInstalled);
            return Some(report.saying("the VerticalPodAutoscaler CRD is not installed"));
        }
        (Some(_), Live::Missing) => return Some(Report::new(Action::Create, Reason::Missing)),
        (_, Live::Present(vpa)) => (wanted, vpa),
    };
    if vpa.metadata.labels.get(INSTALLATION_LABEL).is_none_or(|mark| mark != owner) {
        let report = Report::new(Action::NoAction, Reason::Conflict);
        return wanted
            .map(|_| report.saying("a VPA of this name exists, and is not owned by this installation"));
    }
    let report = match wanted {
        _ if vpa.metadata.deletion_timestamp.is_some() => Report::new(Action::Wait, Reason::Terminating),
        None => Report::new(Action::Delete, Reason::Unwanted),
        Some(wanted) if vpa.applied() != *wanted => Report::new(Action::Update, Reason::Outdated),
        Some(wanted) if vpa.updated_spec(wanted) == vpa.spec => Report::new(Action::NoAction, Reason::InSync),
        Some(wanted) if settled == Some(&vpa.spec) => settled_as(&vpa.spec, wanted),
        Some(_) => Report::new(Action::Update, Reason::Outdated),
    };
    Some(Report { recommendation: vpa.status.recommendation.clone(), ..report })
}

/// Another update would change nothing. That is harmless, unless it decides whose pods are evicted.
fn settled_as(spec: &Value, wanted: &Value) -> Report {
    let is_overridden =
        |field: &&str| wanted.pointer(field).is_some_and(|value| spec.pointer(field) != Some(value));
    match ["/targetRef/kind", "/targetRef/name", "/updatePolicy/updateMode"].into_iter().find(is_overridden) {
        Some(field) => Report::new(Action::NoAction, Reason::Overridden)
            .saying(format_args!("its admission overrides spec{}", field.replace('/', "."))),
        None => Report::new(Action::NoAction, Reason::InSync)
            .saying("its CRD or admission drops or changes some fields"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::controllers::fleet_pod_autoscaler::vpa::APPLIED_ANNOTATION;

    #[test]
    fn every_row_of_the_table() {
        let spec = |target| json!({"targetRef": {"name": target}});
        let (mut web, other, pruned) = (spec("web"), spec("other"), spec("web"));
        web["newer"] = true.into();
        let forbidden = Live::Unreadable(Failure::new(Cause::Credentials, ""));
        let vpa = |owner: Value, applied: &Value, spec: &Value, deleted: Option<&str>| {
            let annotations = json!({APPLIED_ANNOTATION: applied.to_string()});
            let metadata = json!({"labels": owner, "annotations": annotations, "deletionTimestamp": deleted});
            Live::Present(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
        };
        let ours = |applied, spec| vpa(json!({INSTALLATION_LABEL: "us"}), applied, spec, None);
        let (unmarked, theirs) =
            (vpa(json!({}), &web, &other, None), vpa(json!({INSTALLATION_LABEL: "them"}), &web, &web, None));
        let leaving = vpa(json!({INSTALLATION_LABEL: "us"}), &web, &other, Some("now"));
        let unreadable = Live::Unreadable(Failure::not_reached());
        for (live, if_wanted, if_not) in [
            (Live::Missing, "Create Missing", ""),
            (Live::NoCrd, "Wait CRDNotInstalled", ""),
            (unreadable, "Wait ReadFailed", "Wait ReadFailed"),
            (forbidden, "Wait ReadFailed", ""),
            (ours(&web, &web), "NoAction InSync", "Delete Unwanted"),
            (ours(&web, &pruned), "NoAction InSync", "Delete Unwanted"),
            (ours(&web, &other), "Update Outdated", "Delete Unwanted"),
            (ours(&other, &web), "Update Outdated", "Delete Unwanted"),
            (ours(&other, &pruned), "Update Outdated", "Delete Unwanted"),
            (leaving, "Wait Terminating", "Wait Terminating"),
            (unmarked, "NoAction Conflict", ""),
            (theirs, "NoAction Conflict", ""),
        ] {
            let row = |wanted| {
                let report = observe(wanted, &live, "us", Some(&pruned));
                report.map(|report| format!("{:?} {:?}", report.action, report.reason)).unwrap_or_default()
            };
            assert_eq!([row(Some(&web)), row(None)], [if_wanted, if_not], "{live:?}");
        }
        let overridden = observe(Some(&web), &ours(&web, &other), "us", Some(&other)).unwrap();
        assert_eq!((overridden.action, overridden.reason), (Action::NoAction, Reason::Overridden));
    }
}
