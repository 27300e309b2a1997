//! Taking a member off the hub, and then deleting the hub's account in it.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use serde_json::json;

use super::remote::{Reference, Remote};
use super::setup::account::{Account, Claim};
use super::setup::listing::Listed;
use super::setup::store::{Place, Store, Stored};
use super::setup::workloads::{self, Workload};
use super::setup::{Parties, listing, poll, tell};
use crate::base::text::{list_within, printable};
use crate::fleet::watches::minimum::{self, ScalerKind};
use crate::model::answer::Failure;
use crate::scaling::placement::MemberStatus;

const RESUME: &str = "run leave again to finish";
const NAME_LIST_SIZE: usize = 2000;

pub struct Leave {
    pub parties: Parties,
    pub dry_run: bool,
    pub force: bool,
    /// For the hub to drop the member, before its account is deleted.
    pub wait: Duration,
}

/// What becomes of the account in the member.
enum Fate {
    Deleted(Vec<Reference>),
    /// Others need it, so only our claim goes.
    Kept {
        users: BTreeSet<String>,
        released: Option<String>,
    },
    /// It is not the account that the hub has for this name.
    Unrelated,
}

pub async fn run(leave: &Leave) -> anyhow::Result<()> {
    let Parties { name, namespace, secret, .. } = &leave.parties;
    let member = leave.parties.member.clone().map(|endpoint| Remote::new("the member", endpoint));
    let (hub, installation) = leave.parties.installation().await?;
    let store = Store::new(&installation, secret.as_deref());
    let (stored, places) = (store.find(&hub, name).await?, store.places(name));
    let is_ours = |listed: &Listed| places.iter().any(|place| place.is_origin_of(listed));

    let fate = match &member {
        Some(member) => Some(fate(leave, &hub, &stored, member).await),
        None => None,
    };
    if let (Some(Ok(Fate::Unrelated)), Some(member)) = (&fate, &member) {
        bail!(
            "{member} is not the cluster that joined as {name}, or its token has changed since. \
             Nothing was changed: check --context, or leave it out to take {name} off the hub only"
        );
    }
    if stored.is_empty() {
        let listed = listing::read(&hub).await.unwrap_or_default();
        if let Some(other) = listed.iter().find(|listed| listed.metadata.name == *name && !is_ours(listed)) {
            bail!("{name} did not come by join: remove or exclude {}", printable(&other.status.origin));
        }
        // After the server is uninstalled, only a claim tells this hub from a wrong context.
        let is_known = match &member {
            _ if installation.is_found() => true,
            Some(member) => {
                Account(member).claims().await?.contains_key(&Claim::of_hub(&hub, namespace, name).await.key)
            }
            None => false,
        };
        ensure!(
            is_known,
            "neither fleet-metrics nor {name} is in the namespace {namespace} of {hub}: check --hub-context and --namespace"
        );
        tell(format_args!("hub: has no entry for {name}"));
    }
    if !stored.is_empty() && installation.is_found() && !leave.force {
        ensure_drained(&hub, name).await?;
    }
    if leave.dry_run {
        return print_plan(name, &stored, fate.transpose()?.as_ref());
    }

    for Stored { place, .. } in &stored {
        let removed = place.remove(&hub).await;
        removed.map_err(|error| {
            anyhow!("{error:#}\n{name} remains a member, and keeps its account: {RESUME}")
        })?;
        tell(format_args!("hub: removed {place}"));
    }
    let remains =
        |error| anyhow!("{error:#}\n{name}'s entry is gone, but its account remains in the member: {RESUME}");
    if installation.is_found() && !leave.wait.is_zero() {
        until_dropped(&hub, is_ours, leave.wait, member.is_some()).await.map_err(remains)?;
    }
    let outcome = match member.zip(fate) {
        Some((member, fate)) => carry_out(&member, fate.map_err(remains)?).await.map_err(remains)?,
        None => "Any account in the member stays: run leave with --context to delete it.".into(),
    };
    Ok(writeln!(std::io::stdout(), "{name} has left. {outcome}")?)
}

/// Its pods would go on running, and be started again in the other members.
async fn ensure_drained(hub: &Remote, name: &str) -> anyhow::Result<()> {
    let workloads = workloads::list(hub).await.map_err(|error| {
        anyhow!("{error:#}\nNothing was changed, since {name} may run a share of a FleetWorkload. --force goes ahead")
    })?;
    // An autoscaler of its own always keeps some pods.
    let is_left = |row: &MemberStatus| row.min_replicas.is_none() || !workloads::is_at_floor(row);
    let runs_share =
        |one: &&Workload| one.status.in_force != Some(false) && one.share_of(name).is_some_and(is_left);
    let names: Vec<_> = workloads.iter().filter(runs_share).map(|workload| &workload.name).collect();
    ensure!(
        names.is_empty(),
        "{name} runs a share of these FleetWorkloads: {}\n\
         Its pods would be started again in the other members, so nothing was changed.\n\
         To move them first, run `fleet-metrics drain {name}`.\n\
         To keep every pod where it is, delete the FleetWorkloads first. --force goes ahead anyway",
        list_within(names.iter(), ", ", NAME_LIST_SIZE)
    );
    Ok(())
}

async fn fate(leave: &Leave, hub: &Remote, stored: &[Stored], member: &Remote) -> anyhow::Result<Fate> {
    let (Parties { name, namespace, .. }, account) = (&leave.parties, Account(member));
    member.reach().await?;
    let mut claims = account.claims().await?;
    // If this hub has a claim of its own, a kubeconfig that was printed under the name may be another hub's.
    let ours = [Claim::of_hub(hub, namespace, name).await.key, Claim::of_print(name).key];
    let released = ours.into_iter().find(|key| claims.remove(key).is_some());
    let (mut users, token) = (claims.into_values().collect::<BTreeSet<_>>(), account.token().await?);
    let is_its_entry = |entry: &Stored| match &token {
        Some(token) => entry.has_token(&token.bearer),
        None => entry.is_at(member.address()),
    };
    if released.is_none() && !stored.is_empty() && !stored.iter().any(is_its_entry) {
        return Ok(Fate::Unrelated);
    }
    if account.is_foreign().await? {
        users.insert(Claim::of_others().holder);
    }
    if users.is_empty() {
        return Ok(Fate::Deleted(account.objects().await?));
    }
    Ok(Fate::Kept { users, released })
}

/// A member that loses its account while the server still lists it would count as failed.
async fn until_dropped(
    hub: &Remote,
    is_ours: impl Fn(&Listed) -> bool,
    wait: Duration,
    matters: bool,
) -> anyhow::Result<()> {
    let is_listed = async || listing::read(hub).await.map(|all| all.iter().any(&is_ours));
    let is_over = |seen: &Result<bool, Failure>| *seen != Ok(true);
    if is_listed().await == Ok(true) {
        tell("hub: waiting for the server to drop it");
    }
    match poll(wait, is_listed, is_over).await {
        Ok(true) => bail!("the server still lists the member after {wait:?}"),
        Err(failure) if matters => tell(format_args!(
            "warning: the server may count the member as failed for a minute, since fleetmembers cannot be read: {failure}"
        )),
        _ => {}
    }
    Ok(())
}

async fn carry_out(member: &Remote, fate: Fate) -> anyhow::Result<String> {
    match fate {
        Fate::Deleted(objects) if !objects.is_empty() => {
            hand_back_minimums(member).await?;
            for object in objects {
                if object == Account::namespace()
                    && let Some(api) = Account(member).unavailable_api().await
                {
                    tell(format_args!(
                        "member: kept the empty {object}, which cannot be deleted while the APIService {api} is down"
                    ));
                    continue;
                }
                member.delete(&object).await?;
                tell(format_args!("member: deleted {object}"));
            }
            Ok("Its account is deleted.".into())
        }
        Fate::Kept { users, released } => {
            if let Some(key) = released {
                Account(member).release(&key).await?;
            }
            Ok(kept_for(&users))
        }
        Fate::Deleted(_) | Fate::Unrelated => Ok("The member has no account to delete.".into()),
    }
}

/// Without the account, no hub can do it.
async fn hand_back_minimums(member: &Remote) -> anyhow::Result<()> {
    for kind in ScalerKind::ALL {
        let handed =
            minimum::hand_back(member.logged_in().await?, (kind, &kind.marked(None, None)), |_, _| false)
                .await;
        let (done, _) =
            handed.map_err(|why| anyhow!("cannot hand autoscalers their own minimums back: {why}"))?;
        for key in done {
            tell(printable(&format!("member: {}/{} has its own minimum back", key.namespace, key.name)));
        }
    }
    Ok(())
}

fn kept_for(users: &BTreeSet<String>) -> String {
    format!(
        "Its account stays, since it is also used by: {}.",
        users.iter().cloned().collect::<Vec<_>>().join("; ")
    )
}

/// The hub's part is a comment, so that the whole can be given to `kubectl delete` in the member.
fn print_plan(name: &str, stored: &[Stored], fate: Option<&Fate>) -> anyhow::Result<()> {
    let on_hub = |place: &Place| format!("# On the hub, remove {place}.\n");
    let mut parts: Vec<_> = stored.iter().map(|entry| on_hub(&entry.place)).collect();
    match fate {
        Some(Fate::Kept { users, .. }) => parts.push(format!("# {}\n", kept_for(users))),
        Some(Fate::Deleted(objects)) if !objects.is_empty() => {
            parts.push(format!("# Then, in the member {name}, delete these.\n"));
            for Reference { api_version, kind, namespace, name } in objects {
                let mut stub = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
                if let Some(namespace) = namespace {
                    stub["metadata"]["namespace"] = json!(namespace);
                }
                parts.push(format!("---\n{}", serde_saphyr::to_string(&stub)?));
            }
        }
        _ => {}
    }
    Ok(std::io::stdout().write_all(parts.concat().as_bytes())?)
}
