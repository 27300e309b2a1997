//! Choosing what goes into the Secret when not everything fits.
//!
//! Idle queries go first. After them the namespace that has the most gives way: with its held answers, then its
//! expectations, and last with what is standing in for a member. So no namespace can push out what another keeps within
//! an equal share.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::format::{Data, Document, MAX_JSON_SIZE};
use crate::base::moment::Moment;
use crate::fleet::held::cache::{AnswerCache, IDLE_AFTER, Outline, Remembered};
use crate::fleet::members::identity::{ClusterId, Identities};
use crate::model::merge::History;

/// Roughly, as JSON.
const HISTORY_SIZE: usize = 100;
const QUERY_SIZE: usize = 128;
/// On top of what each takes in memory.
const ITEM_SIZE: usize = 150;
/// When a try turns out too large, the next aims this far below the limit.
const MARGIN: f64 = 0.9;

pub(super) struct Packed {
    pub data: Data,
    pub size: usize,
    pub dropped_answers: usize,
    /// Of queries that are still asked.
    pub dropped_expectations: usize,
}

/// The more precious sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Expectations,
    /// With its index among the query's.
    Answer(usize),
    /// They let a member that has no value be held as having none.
    OtherHistories,
}

struct Part {
    member_query: usize,
    piece: Piece,
    size: usize,
}

fn is_idle(one: &Remembered<Outline>, now: Moment) -> bool {
    let asked = one.histories.iter().map(|(_, history)| history.asked_at);
    let used = one.answers.iter().map(|(_, kept)| kept.used_at);
    asked.chain(used).max().is_none_or(|at| now.since(at) >= IDLE_AFTER)
}

/// The histories of the members that are expected to have a value, or else those of the others.
fn histories(
    one: &Remembered<Outline>,
    piece: Piece,
    expect_for: Duration,
) -> impl Iterator<Item = &(ClusterId, History)> {
    // A FleetWorkload can expect a value for longer, and then one is standing in.
    let is_standing_in = |cluster| one.answers.iter().any(|(of, kept)| *of == cluster && kept.is_standing_in);
    one.histories.iter().filter(move |(cluster, history)| {
        let is_expected = history.is_recent(expect_for) || history.is_lacking() && is_standing_in(*cluster);
        is_expected == (piece == Piece::Expectations)
    })
}

/// Every part, from the last that should go to the first.
fn ranked(all: &[Remembered<Outline>], now: Moment, expect_for: Duration) -> Vec<Part> {
    let mut parts = Vec::new();
    for (member_query, one) in all.iter().enumerate() {
        let (is_idle, has_hold) =
            (is_idle(one, now), one.answers.iter().any(|(_, kept)| kept.is_standing_in));
        let mut add = |piece: Piece, size, is_of_hold: bool| {
            let class = if let Piece::Answer(_) = piece { Piece::Answer(0) } else { piece };
            parts.push((
                (is_idle, !is_of_hold, !one.is_repeated, class, size),
                Part { member_query, piece, size },
            ));
        };
        for piece in [Piece::Expectations, Piece::OtherHistories] {
            if let count @ 1.. = histories(one, piece, expect_for).count() {
                let size = QUERY_SIZE + one.member_query.tail().len() + count * HISTORY_SIZE;
                add(piece, size, has_hold && piece == Piece::Expectations);
            }
        }
        for (index, (_, kept)) in one.answers.iter().enumerate() {
            add(Piece::Answer(index), kept.weight + ITEM_SIZE * kept.items, kept.is_standing_in);
        }
    }
    parts.sort_by_key(|(order, _)| *order);
    let mut taken = HashMap::<_, usize>::new();
    let with_rank = |((is_idle, ..), part): ((bool, _, _, _, _), Part)| {
        let taken = taken.entry(all[part.member_query].member_query.target.namespace()).or_default();
        *taken += part.size;
        ((is_idle, *taken), part)
    };
    let mut parts: Vec<_> = parts.into_iter().map(with_rank).collect();
    parts.sort_by_key(|(rank, _)| *rank);
    parts.into_iter().map(|(_, part)| part).collect()
}

/// Keeps each part that still fits in `room`, and returns the room that they take.
fn trim(parts: &mut Vec<Part>, room: usize) -> usize {
    let mut used = 0;
    parts.retain(|part| {
        let fits = part.size <= room - used;
        used += if fits { part.size } else { 0 };
        fits
    });
    used
}

pub(super) fn pack(cache: &AnswerCache, identities: &Identities, now: Moment) -> std::io::Result<Packed> {
    let (all, expect_for) = (&cache.snapshot(now), cache.retention.total_expectation());
    let (mut parts, mut room) = (ranked(all, now, expect_for), MAX_JSON_SIZE);
    let expectations = |one: &Remembered<_>| {
        if is_idle(one, now) { 0 } else { histories(one, Piece::Expectations, expect_for).count() }
    };
    loop {
        let used = trim(&mut parts, room);
        let mut chosen = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        let (mut kept_answers, mut kept_expectations) = (0, 0);
        for Part { member_query, piece, .. } in &parts {
            let (one, (kept, answers)) = (&all[*member_query], chosen.entry(*member_query).or_default());
            if let Piece::Answer(index) = piece {
                answers.push(one.answers[*index].0);
                kept_answers += 1;
            } else {
                kept.extend(histories(one, *piece, expect_for));
                kept_expectations += if *piece == Piece::Expectations { expectations(one) } else { 0 };
            }
        }
        let mut document = Document::new(now, identities.clone());
        for (member_query, (histories, answers)) in chosen {
            document.add(cache, &all[member_query].member_query, &histories, &answers);
        }
        let (data, share, size) = document.pack()?;
        if share <= 1.0 {
            let dropped_answers = all.iter().map(|one| one.answers.len()).sum::<usize>() - kept_answers;
            let dropped_expectations = all.iter().map(expectations).sum::<usize>() - kept_expectations;
            return Ok(Packed { data, size, dropped_answers, dropped_expectations });
        } else if parts.is_empty() {
            return Err(std::io::Error::other("the members' identities alone do not fit in a Secret"));
        }
        #[expect(
            clippy::cast_possible_truncation,
            clippy::cast_sign_loss,
            reason = "it is between 0 and `used`"
        )]
        let less = (used as f64 * MARGIN / share) as usize;
        room = less;
    }
}
