//! What the Secret holds: the key `format`, and under `cache.json.gz` a [`Document`].

use std::collections::{BTreeMap, HashMap};
use std::io::{BufWriter, Read};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize, Serializer, ser};
use serde_json::value::RawValue;

use crate::base::moment::Moment;
use crate::fleet::held::cache::{AnswerCache, Kept, MAX_SKEW, Remembered};
use crate::fleet::members::identity::{ClusterId, Evidence, Identities};
use crate::model::WORKLOAD_RESOURCE;
use crate::model::answer::{Answer, Coverage, Group, Items, Load};
use crate::model::merge::{History, Retention};
use crate::model::query::{Api, MemberQuery, Target, Via};

const FORMAT_KEY: &str = "format";
const FORMAT: u32 = 1;
const DOCUMENT_KEY: &str = "memory.json.gz";
pub(super) const MAX_JSON_SIZE: usize = 8 << 20;
/// A Secret may have 1 MiB.
pub(super) const MAX_PACKED_SIZE: usize = 768 << 10;

/// A Secret's `data`, whose values are in base64.
pub(super) type Data = BTreeMap<String, Arc<str>>;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Document<A = Box<RawValue>> {
    written_at: Moment,
    /// Without it, its writer gave up on a total's value as soon as on any other.
    #[serde(default)]
    expects_totals_longer: bool,
    uids: BTreeMap<ClusterId, Arc<str>>,
    #[serde(default)]
    evidence: BTreeMap<ClusterId, Evidence>,
    /// The rest refers to clusters by their index in here.
    clusters: Vec<ClusterId>,
    #[serde(rename = "questions")]
    queries: Vec<StoredQuery<A>>,
    #[serde(skip)]
    indices: HashMap<ClusterId, usize>,
}

#[derive(Deserialize, Serialize)]
struct StoredQuery<A> {
    group: String,
    /// Below the API's version, with its query string.
    path: String,
    via: String,
    histories: Vec<(usize, History)>,
    answers: Vec<(usize, A)>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct StoredAnswer<R> {
    at: Moment,
    /// When it last stood in for its member.
    used_at: Option<Moment>,
    coverage: String,
    warnings: Vec<String>,
    /// As a member sends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<R>,
    /// In place of that, for a FleetWorkload's `cpu` or `memory`.
    #[serde(skip_serializing_if = "Option::is_none")]
    load: Option<Load>,
}

/// Why a Secret is passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unusable {
    #[error("it is damaged")]
    Damaged,
    #[error("it is too large")]
    Huge,
    #[error("it is in the format of a later release")]
    Later,
    #[error("it is dated in the future, so some replica's clock is wrong")]
    Future,
}

/// A cluster's answer. It is looked up and encoded only as the document is written, so that neither the whole JSON nor
/// answers that have been replaced are in memory.
pub(super) struct Unwritten<'a>(&'a AnswerCache, &'a Arc<MemberQuery>, ClusterId);

impl Serialize for Unwritten<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(cache, member_query, cluster) = *self;
        let Some(Kept { answer, at, used_at }) = &cache.kept(cluster, member_query) else {
            return serializer.serialize_none();
        };
        let load = answer.items.load().map(|(load, _)| load);
        let reply = load.is_none().then(|| answer.items.to_reply(member_query));
        let stored = StoredAnswer {
            at: *at,
            used_at: (used_at != at).then_some(*used_at),
            coverage: answer.coverage.name().into(),
            warnings: answer.warnings.clone(),
            reply: reply.transpose().map_err(ser::Error::custom)?,
            load,
        };
        stored.serialize(serializer)
    }
}

/// An earlier release stored a load as a list, with an item for each field.
fn load_from_items(items: &Items) -> Load {
    let field = |name: &str| {
        items.custom().find(|item| item.name == name).map_or(0, |item| item.sample().value.nanos())
    };
    let group = |name: &str| Group { pods: field(name), requests: field(&format!("{name}-requests")) };
    let [counted, unready, missing] = ["counted", "unready", "missing"].map(group);
    Load { counted, usage: field("usage"), unready, missing, assumed: field("assumed") }
}

/// It is checked against its query as any reply is, so it cannot hold another namespace's objects.
fn decode_answer(member_query: &MemberQuery, json: &RawValue) -> Option<Kept> {
    let StoredAnswer::<&RawValue> { at, used_at, coverage, warnings, reply, load } =
        serde_json::from_str(json.get()).ok()?;
    let parse = || Items::parse(member_query, reply?.get().as_bytes(), MAX_JSON_SIZE).ok();
    let is_of_workload =
        matches!(&member_query.target, Target::Custom(of) if of.resource == WORKLOAD_RESOURCE);
    let items = if is_of_workload && member_query.via == Via::default() {
        let load = load.or_else(|| parse().as_ref().map(load_from_items))?;
        Items::Load(Box::new((load.bounded(), at.into())))
    } else {
        parse().filter(|items| items.count() > 0)?
    };
    let answer = Arc::new(Answer { items, coverage: Coverage::from_name(coverage.as_bytes()), warnings });
    Some(Kept { answer, at, used_at: used_at.unwrap_or(at) })
}

impl<'a> Document<Unwritten<'a>> {
    pub fn new(written_at: Moment, Identities { uids, evidence }: Identities) -> Self {
        Self {
            written_at,
            expects_totals_longer: true,
            uids,
            evidence,
            clusters: Vec::new(),
            queries: Vec::new(),
            indices: HashMap::new(),
        }
    }

    pub fn add(
        &mut self,
        cache: &'a AnswerCache,
        member_query: &'a Arc<MemberQuery>,
        histories: &[(ClusterId, History)],
        answers: &[ClusterId],
    ) {
        let mut index = |id| {
            *self.indices.entry(id).or_insert_with(|| {
                self.clusters.push(id);
                self.clusters.len() - 1
            })
        };
        self.queries.push(StoredQuery {
            group: member_query.target.api().group().into(),
            path: member_query.tail().into(),
            via: member_query.via.text().into(),
            histories: histories.iter().map(|(id, history)| (index(*id), *history)).collect(),
            answers: answers.iter().map(|id| (index(*id), Unwritten(cache, member_query, *id))).collect(),
        });
    }

    /// With its size as a share of the most that is allowed, and in bytes.
    pub fn pack(&self) -> std::io::Result<(Data, f64, usize)> {
        let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(3)));
        serde_json::to_writer(&mut writer, self)?;
        let packed = writer.into_inner()?.finish()?;
        // A gzip stream ends with its unpacked size.
        let json_size = packed.last_chunk().copied().map_or(u32::MAX, u32::from_le_bytes);
        let share = f64::max(
            f64::from(json_size) / MAX_JSON_SIZE as f64,
            packed.len() as f64 / MAX_PACKED_SIZE as f64,
        );
        let entries = [(FORMAT_KEY, FORMAT.to_string().into_bytes()), (DOCUMENT_KEY, packed)];
        let size = entries.iter().map(|(_, bytes)| bytes.len()).sum();
        Ok((
            entries.map(|(key, bytes)| (key.into(), BASE64_STANDARD.encode(bytes).into())).into(),
            share,
            size,
        ))
    }
}

impl Document {
    /// `None` for a Secret that nobody has written yet.
    pub fn unpack(data: &Data, now: Moment) -> Result<Option<Self>, Unusable> {
        if data.is_empty() {
            return Ok(None);
        }
        let bytes = |key| {
            data.get(key).and_then(|text| BASE64_STANDARD.decode(&**text).ok()).ok_or(Unusable::Damaged)
        };
        match String::from_utf8_lossy(&bytes(FORMAT_KEY)?).trim().parse() {
            Ok(FORMAT) => {}
            Ok(format) if format > FORMAT => return Err(Unusable::Later),
            _ => return Err(Unusable::Damaged),
        }
        let (packed, mut json) = (bytes(DOCUMENT_KEY)?, Vec::new());
        let mut unpacked = GzDecoder::new(&packed[..]).take(MAX_JSON_SIZE as u64 + 1);
        if unpacked.read_to_end(&mut json).map_err(|_| Unusable::Damaged)? > MAX_JSON_SIZE {
            return Err(Unusable::Huge);
        }
        let document: Self = serde_json::from_slice(&json).map_err(|_| Unusable::Damaged)?;
        if document.written_at > now + MAX_SKEW { Err(Unusable::Future) } else { Ok(Some(document)) }
    }

    /// A query or answer that cannot be read costs only itself, since one tenant's must not cost the others'.
    pub fn into_parts(self, retention: Retention) -> (Identities, impl Iterator<Item = Remembered>) {
        let Self { uids, evidence, clusters, queries, expects_totals_longer, .. } = self;
        let migrated = move |history: History| {
            if expects_totals_longer { history } else { history.settled(retention.brief_expectation()) }
        };
        let restore = move |StoredQuery::<Box<RawValue>> { group, path, via, histories, answers }| {
            let member_query =
                Arc::new(MemberQuery::restore(Api::of_group(&group)?, &path, Via::from_text(&via)?)?);
            let histories = histories
                .into_iter()
                .filter_map(|(index, history)| Some((*clusters.get(index)?, migrated(history))));
            let answers = answers.into_iter().filter_map(|(index, json)| {
                Some((*clusters.get(index)?, decode_answer(&member_query, &json)?))
            });
            Some(Remembered {
                histories: histories.collect(),
                answers: answers.collect(),
                ..Remembered::new(Arc::clone(&member_query))
            })
        };
        (Identities { uids, evidence }, queries.into_iter().filter_map(restore))
    }
}
