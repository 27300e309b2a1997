//! From a FleetPodAutoscaler to what it asks for.

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::schema::Spec;
use crate::controllers::common::selector::selector;
use crate::fleet::watches::replicas::AutoscalerKind;
use crate::model::query::MemberFilter;

#[derive(Clone, PartialEq)]
pub(super) struct Plan {
    pub source: AutoscalerKind,
    pub members: MemberFilter,
    /// The spec for members' VPAs.
    pub vpa: Option<Value>,
}

impl Plan {
    /// The schema should have refused a bad spec, but the CRD on a hub may not be ours.
    pub fn of(spec: &Value) -> anyhow::Result<Self> {
        let spec = Option::<Spec>::deserialize(spec).context("spec")?.unwrap_or_default();
        Ok(Self {
            source: spec.source,
            members: MemberFilter::by_labels(
                &selector(spec.member_selector.as_ref()).context("memberSelector")?,
            ),
            vpa: spec.vpa.map(with_update_mode).transpose()?,
        })
    }
}

/// Left to itself, the VPA's admission would choose a mode that evicts pods.
fn with_update_mode(mut vpa: Value) -> anyhow::Result<Value> {
    ensure!(vpa["targetRef"].is_object(), "vpa has no targetRef");
    ensure!(
        vpa["updatePolicy"].is_object() || vpa["updatePolicy"].is_null(),
        "vpa.updatePolicy must be a map"
    );
    let mode = &mut vpa["updatePolicy"]["updateMode"];
    if mode.is_null() {
        *mode = "Off".into();
    }
    Ok(vpa)
}
