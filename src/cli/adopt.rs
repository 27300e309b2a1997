//! `fleet-metrics adopt`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use super::values::positive_duration;
use super::{kubectl, parties};
use crate::admin::adopt::{Named, adopt};
use crate::admin::inspect::Backend;
use crate::admin::setup::tell;
use crate::base::selector::Selector;
use crate::model::query::{Api, MemberFilter};

pub(super) const EXAMPLES: &str = "\
It changes nothing. What differs between members, or cannot be carried over, is named in comments.

Example:
  fleet-metrics adopt deployment/web -n shop --member-kubeconfig members.yaml > web.yaml";

#[derive(clap::Args)]
pub(super) struct Flags {
    /// The workload, such as deployment/web
    #[arg(value_name = "KIND/NAME", value_parser = workload)]
    workload: Named,
    /// The namespace [default: that of the file's current context, else default]
    #[arg(long, short, value_name = "NAME", value_parser = parties::namespace)]
    namespace: Option<String>,
    /// The members. Every context is one; repeatable
    #[arg(long, value_name = "PATH", required = true)]
    member_kubeconfig: Vec<PathBuf>,
    /// Read only these members, such as 'fleetmetrics.dev/member in (east,west)'
    #[arg(long, short = 'l', value_name = "SELECTOR", default_value = "", hide_default_value = true)]
    selector: Selector,
    /// The time for one member's reply
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = positive_duration)]
    member_timeout: Duration,
}

fn workload(text: &str) -> Result<Named, &'static str> {
    let (kind, name) = text
        .split_once('/')
        .filter(|(kind, _)| !kind.is_empty())
        .ok_or("write KIND/NAME, such as deployment/web")?;
    Ok(Named { kind: kind.into(), name: parties::object_name(name)? })
}

pub(super) async fn run(flags: &Flags) -> anyhow::Result<()> {
    let namespace = kubectl::members_namespace(flags.namespace.as_ref(), &flags.member_kubeconfig);
    let backend = kubectl::members(&flags.member_kubeconfig, &[Api::Resource], flags.member_timeout).await?;
    let Backend::Members { fleet, .. } = &backend else { return Ok(()) };
    let adoption =
        adopt(fleet, &MemberFilter::by_labels(&flags.selector), &namespace, &flags.workload).await?;
    adoption.notes.iter().for_each(|note| tell(format_args!("note: {note}")));
    Ok(std::io::stdout().write_all(adoption.to_yaml(&flags.selector)?.as_bytes())?)
}
