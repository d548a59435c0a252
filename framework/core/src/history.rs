//! The journal, as people read it.

use std::collections::HashMap;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::id::StepId;
use crate::state::{Fact, Note, StateError};
use crate::{Cause, Timestamp};

/// One line of a saga's history. Its `Display` shows no payload but a rejection.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// When it happened.
    pub at: Timestamp,
    /// The command, check or signal that it concerns, if any.
    pub step: Option<String>,
    /// The item, if the step is a fan-out.
    pub item: Option<u32>,
    /// What happened.
    pub what: Happening,
}

/// What a [`HistoryEntry`] tells. Payloads are JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Happening {
    /// The saga started with this input.
    Started(String),
    /// A step began to send these commands.
    Sent(Vec<String>),
    /// A command took effect, with this reply.
    Replied(String),
    /// A command was refused, with this rejection.
    Rejected(String),
    /// An attempt failed or got no answer.
    Setback {
        /// Whether it was an attempt at the undo.
        undo: bool,
        /// Counts from 1.
        attempt: u32,
        /// What went wrong.
        reason: String,
    },
    /// The saga stopped asking, without knowing what became of the command.
    Abandoned,
    /// Nothing is left of the command.
    Undone,
    /// A check passed, or did not.
    Checked(bool),
    /// The condition of a `when` held, or did not.
    Branched(bool),
    /// The saga began to wait for a signal, until this time.
    Waiting(Timestamp),
    /// This signal came.
    Signalled(String),
    /// A wait took its signal.
    Heard,
    /// The saga began to roll back.
    RollingBack(Cause<String>),
    /// The saga stalled, for this reason.
    Stalled(String),
    /// A client resumed it.
    Resumed,
    /// It completed with this output.
    Completed(String),
    /// It was compensated.
    Compensated,
}

impl fmt::Display for HistoryEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.step, self.item) {
            (Some(step), Some(item)) => write!(f, "{step}[{item}]: {}", self.what),
            (Some(step), None) => write!(f, "{step}: {}", self.what),
            (None, _) => self.what.fmt(f),
        }
    }
}

impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sent(commands) if commands.len() != 1 => {
                return write!(f, "sent for {} items", commands.len());
            }
            Self::Setback { undo, attempt, reason } => {
                let what = if *undo { "undo attempt" } else { "attempt" };
                return write!(f, "{what} {attempt} failed: {reason}");
            }
            Self::RollingBack(cause) => return write!(f, "rolling back, {cause}"),
            Self::Stalled(reason) => return write!(f, "stalled: {reason}"),
            Self::Started(_) => "started",
            Self::Sent(_) => "sent",
            Self::Replied(_) => "replied",
            Self::Rejected(_) => "rejected",
            Self::Abandoned => "given up on",
            Self::Undone => "undone",
            Self::Checked(true) => "passed",
            Self::Checked(false) => "did not pass",
            Self::Branched(true) => "took a conditional branch",
            Self::Branched(false) => "skipped a conditional branch",
            Self::Waiting(_) => "waiting",
            Self::Signalled(_) => "signalled",
            Self::Heard => "heard",
            Self::Resumed => "resumed",
            Self::Completed(_) => "completed",
            Self::Compensated => "compensated",
        })
    }
}

pub(crate) fn tell(
    facts: impl Iterator<Item = Result<(Timestamp, Fact), StateError>>,
) -> Result<Vec<HistoryEntry>, StateError> {
    let mut teller = Teller::default();
    let told = facts.map(|fact| fact.map(|(at, fact)| teller.tell(at, fact)));
    told.filter_map(Result::transpose).collect()
}

/// Remembers each step's name, and whether it fans out, from its first fact.
#[derive(Default)]
struct Teller(HashMap<StepId, (Arc<str>, bool)>);

impl Teller {
    fn tell(&mut self, at: Timestamp, fact: Fact) -> Option<HistoryEntry> {
        let text = |json: &Bytes| String::from_utf8_lossy(json).into_owned();
        let (about, what) = match fact {
            Fact::Began { step, name, fans_out, commands } => (
                self.learn(step, name, fans_out),
                Happening::Sent(commands.iter().map(text).collect()),
            ),
            Fact::Checked { step, name, passed } => {
                (self.learn(step, name, false), Happening::Checked(passed))
            }
            Fact::Waiting { step, name, until } => {
                (self.learn(step, name, false), Happening::Waiting(until))
            }
            Fact::Replied { step, item, reply } => {
                (self.recall(step, item), Happening::Replied(text(&reply)))
            }
            Fact::Rejected { step, item, rejection } => {
                (self.recall(step, item), Happening::Rejected(text(&rejection)))
            }
            Fact::Abandoned { step, item } => (self.recall(step, item), Happening::Abandoned),
            Fact::Undone { step, item } => (self.recall(step, item), Happening::Undone),
            Fact::Heard { step, .. } => (self.recall(step, 0), Happening::Heard),
            Fact::Noted(Note::Setback { call, attempt, reason }) => (
                self.recall(call.step, call.item),
                Happening::Setback { undo: call.undo, attempt, reason },
            ),
            Fact::Signalled(signal) => {
                (Some((signal.name, None)), Happening::Signalled(text(&signal.body)))
            }
            Fact::RollingBack(cause) => (None, Happening::RollingBack(cause.map(text))),
            Fact::Started { input } => (None, Happening::Started(text(&input))),
            Fact::Branched { taken, .. } => (None, Happening::Branched(taken)),
            Fact::Noted(Note::Stalled { reason }) => (None, Happening::Stalled(reason)),
            Fact::Noted(Note::Resumed) => (None, Happening::Resumed),
            Fact::Completed { output } => (None, Happening::Completed(text(&output))),
            Fact::Compensated => (None, Happening::Compensated),
            Fact::Armed { .. }
            | Fact::Choreographed { .. }
            | Fact::GaveUp { .. }
            | Fact::Cancelling { .. } => return None,
        };
        let (step, item) =
            about.map_or((None, None), |(name, item)| (Some(name.to_string()), item));
        Some(HistoryEntry { at, step, item, what })
    }

    fn learn(&mut self, step: StepId, name: Arc<str>, fans_out: bool) -> Option<About> {
        self.0.insert(step, (name.clone(), fans_out));
        Some((name, None))
    }

    fn recall(&self, step: StepId, item: u32) -> Option<About> {
        self.0.get(&step).map(|(name, fans_out)| (name.clone(), fans_out.then_some(item)))
    }
}

/// A step's name, and the item if it is one of a fan-out.
type About = (Arc<str>, Option<u32>);
