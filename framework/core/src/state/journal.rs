//! The facts that a saga records, and what each one changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{End, Items, Known, Progress, State};
use crate::id::{CallKey, StepId};
use crate::message::SentSignal;
use crate::{Cause, Timestamp, limits};

/// One entry of the journal. The order of variants and fields is the stored format: add at the end.
///
/// A step's first fact has its name, so that a history can be read without the definition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Fact {
    Started {
        input: Bytes,
    },
    Began {
        step: StepId,
        name: Arc<str>,
        fans_out: bool,
        commands: Vec<Bytes>,
    },
    Replied {
        step: StepId,
        item: u32,
        reply: Bytes,
    },
    Rejected {
        step: StepId,
        item: u32,
        rejection: Bytes,
    },
    /// The saga stopped asking, without knowing what became of the command.
    Abandoned {
        step: StepId,
        item: u32,
    },
    Undone {
        step: StepId,
        item: u32,
    },
    Checked {
        step: StepId,
        name: Arc<str>,
        passed: bool,
    },
    Branched {
        step: StepId,
        taken: bool,
    },
    /// The saga passed an `on_rollback`.
    Armed {
        step: StepId,
    },
    Waiting {
        step: StepId,
        name: Arc<str>,
        until: Timestamp,
    },
    Signalled(SentSignal),
    /// A wait took the early signal at this index.
    Heard {
        step: StepId,
        index: u32,
    },
    RollingBack(Cause<Bytes>),
    Completed {
        output: Bytes,
    },
    Compensated,
    Noted(Note),
    /// This is one party's view of a choreography.
    Choreographed {
        shape: u32,
    },
    /// A service stopped going forward, and asks the arbiter to roll back.
    GaveUp {
        step: StepId,
        cause: Cause<Bytes>,
    },
    /// A watcher asks the arbiter to cancel, or the arbiter was asked to too late.
    Cancelling {
        reason: String,
    },
}

/// A fact that changes nothing. A saga keeps only its first [`limits::NOTES`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Note {
    Setback { call: CallKey, attempt: u32, reason: String },
    Stalled { reason: String },
    Resumed,
}

impl State {
    pub(crate) fn record(&mut self, fact: Fact, now: Timestamp) {
        self.touch();
        if matches!(fact, Fact::Noted(_)) && self.notes >= limits::NOTES {
            return;
        }
        self.append(&fact, now);
        let fits = self.fold(fact, now);
        debug_assert!(fits.is_some(), "the machine recorded a fact that cannot follow");
    }

    /// Applies `fact`, unless it cannot follow from the facts before it.
    pub(super) fn fold(&mut self, fact: Fact, at: Timestamp) -> Option<()> {
        if self.known.cast.is_some() {
            self.diary.push((at, fact.clone()));
        }
        let known = &mut self.known;
        match fact {
            Fact::Started { input } => known.input = input,
            Fact::Began { step, commands, .. } => {
                let replies = vec![None; commands.len()];
                let items = Items {
                    commands,
                    replies,
                    replied: 0,
                    owed: BTreeSet::new(),
                    has_undone: false,
                };
                known.set(step, Progress::Calling(items));
            }
            Fact::Replied { step, item, reply } => {
                let items = known.items(step, item)?;
                items.replies[item as usize] = Some(reply);
                items.replied += 1;
                items.owed.insert(item);
            }
            Fact::Rejected { step, item, .. } => _ = known.items(step, item)?,
            Fact::Abandoned { step, item } => _ = known.items(step, item)?.owed.insert(item),
            Fact::Undone { step, item } => {
                let items = known.items(step, item)?;
                items.owed.remove(&item);
                items.has_undone = true;
            }
            Fact::Checked { step, passed: verdict, .. }
            | Fact::Branched { step, taken: verdict } => {
                known.set(step, Progress::Decided(verdict));
            }
            Fact::Armed { step } => known.set(step, Progress::Decided(true)),
            Fact::Waiting { step, until, .. } => known.set(step, Progress::Waiting(until)),
            Fact::Signalled(signal) => {
                known.signals.insert(signal.id);
                known.early.push(signal);
            }
            Fact::Heard { step, index } => {
                known.early.get(index as usize)?;
                let signal = known.early.remove(index as usize);
                known.set(step, Progress::Heard(signal));
            }
            Fact::RollingBack(cause) => {
                let steps = (0..=StepId::MAX).zip(&known.steps).filter(|_| known.cast.is_some());
                let begun =
                    steps.filter(|(_, it)| !matches!(it, Progress::Idle | Progress::Waiting(_)));
                (known.begun, known.cause) = (begun.map(|(step, _)| step).collect(), Some(cause));
            }
            Fact::Completed { output } => known.end = Some(End::Completed(output)),
            Fact::Compensated => known.end = Some(known.cause.as_ref().map(|_| End::Compensated)?),
            Fact::Noted(_) => self.notes += 1,
            Fact::Choreographed { shape } => known.cast = Some(shape),
            Fact::GaveUp { step, cause } => known.gave_up = Some((step, cause)),
            Fact::Cancelling { reason } => known.cancelling = Some(reason),
        }
        Some(())
    }
}

impl Known {
    fn set(&mut self, step: StepId, progress: Progress) {
        let step = usize::from(step);
        if self.steps.len() <= step {
            self.steps.resize(step + 1, Progress::Idle);
        }
        self.steps[step] = progress;
    }

    /// The items of `step`, if it has begun and has an item at this index.
    pub(super) fn items(&mut self, step: StepId, item: u32) -> Option<&mut Items> {
        match self.steps.get_mut(usize::from(step))? {
            Progress::Calling(items) if (item as usize) < items.commands.len() => Some(items),
            _ => None,
        }
    }
}
