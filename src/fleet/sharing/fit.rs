//! Choosing what goes into the Secret when not everything fits.
//!
//! Idle questions go first. After them the namespace that has the most gives way, with its held answers before its
//! expectations. So no namespace can push out what another keeps within an equal share.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::format::{Data, Document, MAX_JSON_SIZE, Uids};
use crate::base::moment::Moment;
use crate::fleet::memory::{Memory, Outline, Remembered};

/// Eight HPA periods.
const IDLE_AFTER: Duration = Duration::from_mins(2);
/// Roughly, as JSON.
const HISTORY_SIZE: usize = 100;
const QUESTION_SIZE: usize = 128;
/// On top of what each takes in memory.
const ITEM_SIZE: usize = 150;
/// When a try turns out too large, the next aims this far below the limit.
const MARGIN: f64 = 0.9;

pub(super) struct Packed {
    pub data: Data,
    pub size: usize,
    pub dropped_answers: usize,
    pub dropped_expectations: usize,
}

/// The more precious sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Expectations,
    /// With its place among the question's.
    Answer(usize),
    /// They let a member that has no value be held as having none.
    OtherHistories,
}

struct Part {
    question: usize,
    piece: Piece,
    size: usize,
}

/// Every part, from the last that should go to the first.
fn ranked(all: &[Remembered<Outline>], now: Moment, expect_for: Duration) -> Vec<Part> {
    let mut parts = Vec::new();
    for (question, one) in all.iter().enumerate() {
        let times = one
            .histories
            .iter()
            .map(|(_, history)| history.asked_at)
            .chain(one.answers.iter().map(|(_, kept)| kept.used_at));
        let is_idle = times.max().is_none_or(|at| now.since(at) >= IDLE_AFTER);
        let expected = one.histories.iter().filter(|(_, history)| history.is_recent(expect_for)).count();
        let histories =
            [(Piece::Expectations, expected), (Piece::OtherHistories, one.histories.len() - expected)];
        let histories = histories.into_iter().filter(|(_, count)| *count > 0);
        let histories = histories
            .map(|(piece, count)| (piece, QUESTION_SIZE + one.question.tail().len() + count * HISTORY_SIZE));
        let answers = one
            .answers
            .iter()
            .enumerate()
            .map(|(place, (_, kept))| (Piece::Answer(place), kept.weight + ITEM_SIZE * kept.items));
        parts.extend(histories.chain(answers).map(|(piece, size)| (is_idle, Part { question, piece, size })));
    }
    parts.sort_by_key(|(is_idle, part)| {
        (
            *is_idle,
            !all[part.question].is_repeated,
            part.piece.min(Piece::Answer(0)),
            part.piece == Piece::OtherHistories,
            part.size,
        )
    });
    let mut taken = HashMap::<_, usize>::new();
    let with_rank = |(is_idle, part): (bool, Part)| {
        let taken = taken.entry(all[part.question].question.target.namespace()).or_default();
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

pub(super) fn pack(
    memory: &Memory,
    uids: &Uids,
    now: Moment,
    expect_for: Duration,
) -> std::io::Result<Packed> {
    let all = &memory.snapshot(now);
    let (mut parts, mut room) = (ranked(all, now, expect_for), MAX_JSON_SIZE);
    let expectations = |one: &Remembered<_>| {
        one.histories.iter().filter(|(_, history)| history.is_recent(expect_for)).count()
    };
    loop {
        let used = trim(&mut parts, room);
        let mut chosen = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        let (mut kept_answers, mut kept_expectations) = (0, 0);
        for Part { question, piece, .. } in &parts {
            let (one, (histories, answers)) = (&all[*question], chosen.entry(*question).or_default());
            if let Piece::Answer(place) = piece {
                answers.push(one.answers[*place].0);
                kept_answers += 1;
            } else {
                let is_expected = *piece == Piece::Expectations;
                histories.extend(
                    one.histories.iter().filter(|(_, history)| history.is_recent(expect_for) == is_expected),
                );
                kept_expectations += if is_expected { expectations(one) } else { 0 };
            }
        }
        let mut document = Document::new(now, uids.clone());
        for (question, (histories, answers)) in chosen {
            document.add(memory, &all[question].question, &histories, &answers);
        }
        let (data, share, size) = document.pack()?;
        if share <= 1.0 {
            let dropped_answers = all.iter().map(|one| one.answers.len()).sum::<usize>() - kept_answers;
            let dropped_expectations = all.iter().map(expectations).sum::<usize>() - kept_expectations;
            return Ok(Packed { data, size, dropped_answers, dropped_expectations });
        } else if parts.is_empty() {
            return Err(std::io::Error::other("the members' UIDs alone do not fit in a Secret"));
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
