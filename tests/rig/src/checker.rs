//! Judges a run from the ledger and the record of accepted starts. It uses nothing of Amends.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ledger::Row;
use crate::{Effect, Fate, Order, Step};

/// How a saga ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// With every effect.
    Completed,
    /// With none.
    Compensated,
}

/// What a caller was told of a saga whose start was accepted.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    /// What it asked for.
    pub order: Order,
    /// Whether a cancellation was accepted.
    pub cancelled: bool,
    /// The outcome, if it heard one.
    pub reported: Option<Ending>,
}

impl Record {
    /// The record of a start that has just been accepted.
    pub fn new(order: Order) -> Self {
        Self { order, cancelled: false, reported: None }
    }

    /// No fault is a reason to end otherwise than the order says.
    fn warrants(&self, ending: Ending) -> bool {
        let compensates = match self.order.fate {
            Fate::Slow => return true,
            Fate::Fine | Fate::Cancelled => self.cancelled,
            Fate::Rejected(_) | Fate::Ignored | Fate::Hung => true,
        };
        compensates == (ending == Ending::Compensated)
    }
}

/// What is wrong. Each list has a saga's number once for each thing wrong with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// Accepted and never heard of, or completed without one of its effects.
    pub lost: Vec<u64>,
    /// An effect or an undo was made again.
    pub doubled: Vec<u64>,
    /// An effect outlived its saga's rollback or has no saga, or an undo had nothing to undo.
    pub left_behind: Vec<u64>,
    /// Begun and not ended.
    pub stuck: Vec<u64>,
    /// Its caller was told an outcome that the ledger does not show.
    pub false_outcomes: Vec<u64>,
    /// It ended, and its caller could not learn so.
    pub unreported: Vec<u64>,
    /// It ended in a way for which its order gave no cause.
    pub unwarranted: Vec<u64>,
}

impl Findings {
    /// Whether nothing is wrong.
    pub fn is_clean(&self) -> bool {
        *self == Self::default()
    }

    /// Each list, with its name.
    pub fn lists(&self) -> [(&'static str, &[u64]); 7] {
        [
            ("sagas lost", &self.lost),
            ("effects doubled", &self.doubled),
            ("effects left behind", &self.left_behind),
            ("sagas stuck", &self.stuck),
            ("false outcomes", &self.false_outcomes),
            ("unreported outcomes", &self.unreported),
            ("unwarranted outcomes", &self.unwarranted),
        ]
    }

    /// Adds what was found in another run.
    pub fn add(&mut self, other: Self) {
        self.lost.extend(other.lost);
        self.doubled.extend(other.doubled);
        self.left_behind.extend(other.left_behind);
        self.stuck.extend(other.stuck);
        self.false_outcomes.extend(other.false_outcomes);
        self.unreported.extend(other.unreported);
        self.unwarranted.extend(other.unwarranted);
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.lists().map(|(name, sagas)| format!("{name} {}", sagas.len()));
        write!(f, "{}; {}", counts[..4].join(", "), counts[4..].join(", "))
    }
}

/// How often each effect of one saga was made, and undone.
type Tally = BTreeMap<Effect, [usize; 2]>;

/// Finds what is wrong, once the faults have stopped and the sagas have had time to end.
pub fn check(accepted: &[Record], ledger: &[Row]) -> Findings {
    let mut tallies = BTreeMap::<u64, Tally>::new();
    for Row { effect, undo } in ledger {
        tallies.entry(effect.saga).or_default().entry(*effect).or_default()[usize::from(*undo)] +=
            1;
    }
    let mut findings = Findings::default();
    for (effect, counts) in tallies.values().flatten() {
        findings.doubled.extend(counts.iter().flat_map(|count| (1..*count).map(|_| effect.saga)));
    }
    for record in accepted {
        let saga = record.order.number;
        let ending =
            audit(&record.order, &tallies.remove(&saga).unwrap_or_default(), &mut findings);
        match (record.reported, ending) {
            (Some(_), _) if record.reported != ending => findings.false_outcomes.push(saga),
            (None, Some(_)) => findings.unreported.push(saga),
            _ => {}
        }
        findings.unwarranted.extend(ending.filter(|it| !record.warrants(*it)).map(|_| saga));
    }
    findings.left_behind.extend(tallies.values().flatten().map(|(effect, _)| effect.saga));
    findings
}

/// Checks one saga's rows, and gives the ending that they show.
fn audit(order: &Order, tally: &Tally, findings: &mut Findings) -> Option<Ending> {
    let made = |step| tally.get(&order.effect(step, 0)).is_some_and(|[made, _]| *made > 0);
    let (ending, due) = if made(Step::Close) {
        (Ending::Compensated, vec![order.effect(Step::Close, 0)])
    } else if made(Step::Capture) && (made(Step::Ship) || !order.shipped) {
        (Ending::Completed, whole(order))
    } else {
        if tally.is_empty() { &mut findings.lost } else { &mut findings.stuck }.push(order.number);
        return None;
    };
    if !due.iter().all(|effect| matches!(tally.get(effect), Some([(1..), 0]))) {
        findings.lost.push(order.number);
    }
    let unbalanced = |(effect, [made, undone]): &(&Effect, &[usize; 2])| {
        !due.contains(effect) && (*made > 0) != (*undone > 0)
    };
    findings.left_behind.extend(tally.iter().filter(unbalanced).map(|_| order.number));
    Some(ending)
}

/// The effects of an order that completed.
fn whole(order: &Order) -> Vec<Effect> {
    let singles = [
        (Step::Authorize, order.card),
        (Step::Weigh, order.fate == Fate::Slow),
        (Step::Inspect, order.fate == Fate::Hung),
        (Step::Capture, true),
        (Step::Ship, order.shipped),
    ];
    let singles =
        singles.into_iter().filter(|(_, due)| *due).map(|(step, _)| order.effect(step, 0));
    (0..order.lines).map(|line| order.effect(Step::Reserve, line)).chain(singles).collect()
}
