//! Making a cluster a member: an account in it, and a kubeconfig for that on the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::remote::{Reference, Remote};
use super::setup::account::{Account, Claim, Grant, Prometheus, Token};
use super::setup::entry::{Entry, Route};
use super::setup::listing::{Listed, State};
use super::setup::store::{Place, Store, Stored};
use super::setup::{Parties, account, listing, poll, store, tell};
use crate::base::selector::Selector;
use crate::base::text::printable;
use crate::cluster::http::Server;
use crate::model::answer::Failure;
use crate::model::query::MEMBER_LABEL;

const RESUME: &str = "run join again to finish, or leave to undo it";

pub struct Join {
    pub parties: Parties,
    /// The member's address, if the hub must use another than the caller's.
    pub server: Option<Server>,
    pub labels: BTreeMap<String, String>,
    pub grants: BTreeSet<Grant>,
    pub prometheus: Option<Prometheus>,
    /// The kubeconfig is printed, and the hub is left alone.
    pub print: bool,
    pub dry_run: bool,
    /// For the hub to reach the member.
    pub wait: Duration,
}

/// The hub's side of a join, which is checked before anything is changed.
struct Destination {
    hub: Remote,
    store: Store,
    place: Place,
    earlier: Vec<Stored>,
    /// How the server finds an earlier entry.
    listed: Option<Listed>,
}

pub async fn run(join: &Join) -> anyhow::Result<()> {
    let Join { parties, server, prometheus, .. } = join;
    let yours = parties.member.clone().context("say which cluster joins, with --context or --kubeconfig")?;
    let mut entry = Entry {
        name: parties.name.clone(),
        labels: join.labels.clone(),
        prometheus: prometheus.clone(),
        is_drained: false,
        route: Route::new(&yours, server.as_ref())?,
    };
    let mut manifests = account::manifests(None)?;
    for grant in &join.grants {
        manifests.extend(account::manifests(Some(*grant))?);
    }
    manifests.extend(prometheus.iter().flat_map(Prometheus::manifests));
    // First, so that a wrong current context is never handed a member's token.
    let destination = if join.print { None } else { Some(Destination::find(join, &mut entry).await?) };
    if join.dry_run {
        return print_plan(&entry, &manifests, destination.as_ref());
    }

    entry.route.try_system_roots().await;
    let member = Remote::new("the member", yours);
    member.reach().await?;
    let claim = match &destination {
        Some(Destination { hub, .. }) => Claim::of_hub(hub, &parties.namespace, &entry.name).await,
        None => Claim::of_print(&entry.name),
    };
    if let Some(destination) = &destination {
        ensure!(
            destination.is_for(&member, server.as_ref().unwrap_or(member.address()), &claim).await?,
            "another cluster than {member} has joined as {0}. Nothing was changed: check --context, \
             or run `fleet-metrics leave {0}` first",
            entry.name
        );
    }
    let token = set_up(&member, &manifests, &claim).await.map_err(|error| {
        anyhow!("{error:#}\nThe hub is unchanged. Anything applied above remains in the member: {RESUME}")
    })?;
    let kubeconfig = entry.kubeconfig(&token)?;
    let Some(destination) = destination else {
        return Ok(std::io::stdout().write_all(kubeconfig.as_bytes())?);
    };
    destination.write(&entry, &kubeconfig).await?;
    if join.wait.is_zero() { Ok(()) } else { destination.confirm(&entry, &kubeconfig, join.wait).await }
}

/// A member is joined again to renew its token or add a grant. To lose its labels then would quietly change totals.
fn inherit(entry: &mut Entry, old: &Stored, keeps_address: bool) -> anyhow::Result<()> {
    if entry.labels.is_empty() {
        entry.labels.clone_from(&old.options.labels);
    }
    for key in old.options.labels.keys().filter(|key| !entry.labels.contains_key(*key)) {
        tell(format_args!("warning: {} loses its label {}", entry.name, printable(key)));
    }
    entry.is_drained = old.options.drain;
    entry.prometheus = entry.prometheus.take().or_else(|| old.options.prometheus.clone().map(Prometheus));
    if let Some(endpoint) = old.endpoint.as_ref().filter(|_| keeps_address && !old.is_at(&entry.route.server))
    {
        tell(format_args!("hub: keeps the address {}, which works; --server changes it", endpoint.server));
        entry.route = Route::new(endpoint, None)?;
    }
    Ok(())
}

async fn set_up(member: &Remote, manifests: &[Value], claim: &Claim) -> anyhow::Result<Token> {
    let account = Account(member);
    account.until_not_terminating().await?;
    let (is_foreign, is_unclaimed) = (account.is_foreign().await?, account.claims().await?.is_empty());
    let others = Claim::of_others();
    for manifest in manifests {
        member.apply(manifest).await?;
        // At once, so that a second run does not take the account for one that was made in another way.
        if is_unclaimed && manifest["kind"] == "ServiceAccount" {
            account.claim(if is_foreign { &others } else { claim }).await?;
        }
        tell(format_args!("member: applied {}", Reference::of(manifest)));
    }
    account.claim(claim).await?;
    account.until_token().await
}

/// The hub's Secret is a comment, so that the whole can be applied to the member.
fn print_plan(entry: &Entry, manifests: &[Value], destination: Option<&Destination>) -> anyhow::Result<()> {
    let mut parts = vec![format!("# For the member {}.\n", entry.name)];
    for manifest in manifests {
        parts.push(format!("---\n{}", serde_saphyr::to_string(manifest)?));
    }
    if let Some(Destination { store, place, .. }) = destination {
        let kubeconfig = entry.kubeconfig(&Token { bearer: "TOKEN".into(), authority: None })?;
        let mut secret = store.manifest(&entry.name, place, &kubeconfig)?;
        let data = secret.as_object_mut().and_then(|fields| fields.remove("data")).unwrap_or_default();
        for (key, _) in data.as_object().into_iter().flatten() {
            secret["stringData"] = json!({key: kubeconfig});
        }
        parts.push("\n# For the hub, once the member has issued TOKEN. `join --print` gives the real kubeconfig.\n#\n".into());
        parts.extend(serde_saphyr::to_string(&secret)?.lines().map(|line| format!("# {line}\n")));
    }
    Ok(std::io::stdout().write_all(parts.concat().as_bytes())?)
}

impl Destination {
    /// Also completes `entry` from an earlier one.
    async fn find(join: &Join, entry: &mut Entry) -> anyhow::Result<Self> {
        let Parties { name, namespace, secret, .. } = &join.parties;
        let (hub, installation) = join.parties.installation().await?;
        if !installation.is_found() {
            let absent = format!("fleet-metrics is not installed in the namespace {namespace} of {hub}");
            ensure!(join.dry_run, "{absent}: check --hub-context and --namespace");
            tell(format_args!("warning: {absent}, so this is for the chart's defaults"));
        }
        let store = Store::new(&installation, secret.as_deref());
        let place = store.place(name)?;

        let earlier = store.find(&hub, name).await?;
        let (mut listed, places) = (listing::read(&hub).await.unwrap_or_default(), store.places(name));
        let is_ours = |one: &mut Listed| places.iter().any(|place| place.is_origin_of(one));
        let ours = listed.extract_if(.., is_ours).last();
        if let Some(old) = earlier.first() {
            let keeps_address = join.server.is_none() && ours.as_ref().is_some_and(Listed::is_reached);
            inherit(entry, old, keeps_address)?;
        }

        let mut labels = store.labels(&place)?;
        labels.extend(entry.labels.clone().into_iter().chain([(MEMBER_LABEL.into(), name.clone())]));
        let selector = installation.value("member-selector").unwrap_or_default();
        let selector: Selector = selector.parse().context("the server's --member-selector")?;
        ensure!(
            selector.matches(|key| labels.get(key).map(String::as_str)),
            "the server takes only members that match {selector}: add a --label"
        );
        let is_rival =
            |other: &&Listed| other.metadata.name == *name && other.status.state != State::Excluded;
        if let Some(rival) = listed.iter().find(is_rival) {
            bail!(
                "the hub already has a member {name}, from {}: choose another name",
                printable(&rival.status.origin)
            );
        }
        Ok(Self { hub, store, place, earlier, listed: ours })
    }

    /// Whether the name is free, or already that of `member`. A cluster that was rebuilt at its address keeps its name.
    async fn is_for(&self, member: &Remote, address: &Server, claim: &Claim) -> anyhow::Result<bool> {
        let Some(old) = self.earlier.first().filter(|old| !old.is_at(address)) else { return Ok(true) };
        let (account, uid) =
            (Account(member), self.listed.as_ref().and_then(|one| one.status.cluster_uid.clone()));
        Ok(old.endpoint.is_none()
            || uid.is_some() && uid == member.cluster_uid().await
            || account.claims().await?.contains_key(&claim.key)
            || account.token().await?.is_some_and(|token| old.has_token(&token.bearer)))
    }

    async fn write(&self, entry: &Entry, kubeconfig: &str) -> anyhow::Result<()> {
        let Self { hub, store, place, earlier, .. } = self;
        store.write(hub, &entry.name, place, kubeconfig).await.map_err(|error| {
            anyhow!("{error:#}\nThe account remains in the member, but the hub may not have it: {RESUME}")
        })?;
        tell(format_args!("hub: wrote {place}"));
        for old in earlier {
            if let Some(was) = old.endpoint.as_ref().filter(|was| was.server != entry.route.server) {
                tell(format_args!(
                    "hub: {} was at {}, and is now at {}",
                    entry.name, was.server, entry.route.server
                ));
            }
            if old.place != *place {
                old.place.remove(hub).await.map_err(|error| {
                    anyhow!("{error:#}\nThe member has joined, but its old entry remains too: {RESUME}")
                })?;
                tell(format_args!("hub: removed {}", old.place));
            }
        }
        Ok(())
    }

    /// Shows whether the hub can use the member. Only the hub can tell: its pods have another network than ours.
    async fn confirm(&self, entry: &Entry, kubeconfig: &str, wait: Duration) -> anyhow::Result<()> {
        let (name, server) = (&entry.name, entry.route.server.to_string());
        let digest = matches!(self.place, Place::Own(_)).then(|| store::digest(kubeconfig));
        let is_new_entry = |listed: &Listed| {
            self.place.is_origin_of(listed)
                && listed.metadata.labels.get(store::DIGEST_LABEL) == digest.as_ref()
                && listed.status.server.as_ref().is_none_or(|shown| *shown == server)
                && entry.labels.iter().all(|(key, value)| listed.metadata.labels.get(key) == Some(value))
        };
        let look = async || {
            let all = listing::read(&self.hub).await?;
            // The name stays with an entry in the mounted Secret until the kubelet has taken that away.
            let is_displaced =
                self.store.places(name).iter().filter(|place| **place != self.place).any(|old| {
                    matches!(old, Place::Shared(..)) && all.iter().any(|listed| old.is_origin_of(listed))
                });
            Ok(if is_displaced {
                Seen::OldEntry
            } else {
                all.into_iter().find(is_new_entry).map_or(Seen::Nothing, |one| Seen::Entry(one.into()))
            })
        };
        let is_settled = |seen: &Result<Seen, Failure>| match seen {
            Ok(Seen::Entry(listed)) => {
                matches!(listed.status.state, State::Ready | State::Duplicate | State::Excluded)
            }
            Ok(seen) => matches!(seen, Seen::OldEntry),
            Err(failure) => matches!(failure.status, Some(403 | 404)),
        };
        let verdict = match poll(wait, look, is_settled).await {
            Ok(Seen::Entry(listed))
                if matches!(listed.status.state, State::Failed | State::Refused | State::Pending) =>
            {
                let hint = if entry.route.is_loopback() {
                    format!(" Pods cannot reach {server}.")
                } else {
                    String::new()
                };
                bail!(
                    "the hub cannot use the member. {}\n{}{hint}\n\
                     It remains a member, and answers miss it until that is mended or you run leave.",
                    listed.summary(),
                    listed.remedy()
                );
            }
            Ok(Seen::Entry(listed)) => format!("{}.", listed.summary()),
            Ok(Seen::Nothing) if matches!(self.place, Place::Own(_)) => bail!(
                "{} remains, but the hub has not listed {name} after {wait:?}. `fleet-metrics doctor` looks for the cause",
                self.place
            ),
            Ok(_) => {
                "The pods will see the change in about a minute. Then run `kubectl get fleetmembers`.".into()
            }
            Err(failure) => format!(
                "Whether the hub can use it is not known, since fleetmembers cannot be read: {failure}"
            ),
        };
        Ok(writeln!(std::io::stdout(), "{name} has joined. {verdict}")?)
    }
}

/// What the server lists for a member that has just joined.
enum Seen {
    Nothing,
    OldEntry,
    Entry(Box<Listed>),
}
