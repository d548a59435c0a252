//! One saga's state: a journal of facts, written once, and the calls that are still open.
//!
//! The journal is also the saga's history. What the machine reads is folded from it.

mod codec;
mod journal;
mod stage;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::codec::{Chunk, Saved, StateError, Stored};
pub(crate) use self::journal::{Fact, Note};
pub(crate) use self::stage::{Stage, Trouble};
use crate::contract::Rejection;
use crate::graph::{Graph, Kind, Role};
use crate::id::{CallKey, RunId, SagaRef, StepId};
use crate::json::{self, PayloadError};
use crate::message::SentSignal;
use crate::{Cause, Outcome, Saga, Status, Timestamp};

/// Everything that is known of one saga.
#[derive(Clone, Debug)]
pub struct State {
    saga: SagaRef,
    run: RunId,
    /// [`Graph::shape`] of the graph that it started on.
    shape: u32,
    started_at: Timestamp,
    /// The journal's facts, folded.
    pub(crate) known: Known,
    /// Commands and undos that are not settled.
    pub(crate) calls: BTreeMap<CallKey, OpenCall>,
    /// Steps whose closure failed, with the reason.
    pub(crate) stuck: BTreeMap<StepId, String>,
    pub(crate) stage: Stage,
    /// In a choreography, the journal's facts as they are, from which events are made.
    pub(crate) diary: Vec<(Timestamp, Fact)>,
    /// How many chunks of the journal are stored apart from the head.
    chunks: u32,
    /// The encoded journal since the last chunk.
    tail: Vec<u8>,
    /// Bytes in the whole journal.
    size: usize,
    /// How many facts are only notes for the history.
    notes: usize,
    /// Whether it differs from what was last saved.
    changed: bool,
}

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Known {
    input: Bytes,
    /// By [`StepId`]; steps past the end are idle.
    steps: Vec<Progress>,
    /// Signals that no wait has taken, oldest first.
    pub(crate) early: Vec<SentSignal>,
    /// Every signal that was accepted.
    pub(crate) signals: BTreeSet<Uuid>,
    /// Set once the saga rolls back.
    cause: Option<Cause<Bytes>>,
    end: Option<End>,
    /// In a choreography, the shape that the parties share.
    cast: Option<u32>,
    /// The step on which this service gave up, before it heard from the arbiter, and why.
    pub(crate) gave_up: Option<(StepId, Cause<Bytes>)>,
    /// In a choreography, the steps that had begun when the saga turned round, but for open waits.
    pub(crate) begun: Vec<StepId>,
    /// Why this watcher has asked to cancel, or why this arbiter was asked to too late.
    pub(crate) cancelling: Option<String>,
}

#[derive(Clone, Debug, Hash)]
enum End {
    Completed(Bytes),
    Compensated,
}

/// How far one step has come.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Progress {
    Idle,
    /// A check that passed, a `when` and its verdict, or an `on_rollback` that was reached.
    Decided(bool),
    Calling(Items),
    /// A wait, until this time.
    Waiting(Timestamp),
    Heard(SentSignal),
}

impl Progress {
    pub(crate) fn is_complete(&self) -> bool {
        matches!(self, Self::Calling(items) if items.is_complete())
    }

    /// Whether it had something to undo, and no longer has.
    pub(crate) fn is_undone(&self) -> bool {
        matches!(self, Self::Calling(items) if items.has_undone && items.owed.is_empty())
    }

    fn suits(&self, kind: &Kind) -> bool {
        match (self, kind) {
            (Self::Decided(_), Kind::Call(call)) => call.role == Role::OnRollback,
            (Self::Idle, _)
            | (Self::Decided(_), Kind::Check(_) | Kind::When { .. })
            | (Self::Calling(_), Kind::Call(_))
            | (Self::Waiting(_) | Self::Heard(_), Kind::Wait { .. }) => true,
            _ => false,
        }
    }
}

/// The commands of one step. They are sent in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Items {
    pub(crate) commands: Vec<Bytes>,
    pub(crate) replies: Vec<Option<Bytes>>,
    /// How many have a reply.
    pub(crate) replied: usize,
    /// Those that took effect, or may have, and are not undone.
    pub(crate) owed: BTreeSet<u32>,
    has_undone: bool,
}

impl Items {
    pub(crate) fn is_complete(&self) -> bool {
        self.replied == self.commands.len()
    }
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub(crate) struct OpenCall {
    /// The latest attempt. It never goes back, so an old report cannot count twice.
    pub(crate) attempt: u32,
    /// Failed attempts since the call began or was resumed.
    pub(crate) spent: u32,
    pub(crate) phase: Phase,
    /// Why the call shows as stalled, if it does.
    pub(crate) trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Phase {
    /// Sent, and given up on at this time.
    Awaiting(Timestamp),
    /// To be sent again at this time.
    Resting(Timestamp),
    /// Not to be sent again until the saga is resumed.
    Parked,
}

impl State {
    pub(crate) fn blank(saga: SagaRef, run: RunId, shape: u32, started_at: Timestamp) -> Self {
        Self {
            saga,
            run,
            shape,
            started_at,
            known: Known::default(),
            calls: BTreeMap::new(),
            stuck: BTreeMap::new(),
            stage: Stage::default(),
            diary: Vec::new(),
            chunks: 0,
            tail: Vec::new(),
            size: 0,
            notes: 0,
            changed: false,
        }
    }

    /// Which saga this is.
    pub fn saga(&self) -> &SagaRef {
        &self.saga
    }

    /// Which run of it.
    pub fn run(&self) -> RunId {
        self.run
    }

    /// When it started.
    pub fn started_at(&self) -> Timestamp {
        self.started_at
    }

    /// What it was started with.
    pub fn input(&self) -> &Bytes {
        &self.known.input
    }

    /// Whether it started on steps laid out as those of `graph` are, in the same mode, and records
    /// only what they can do. A damaged state may decode and yet not fit.
    pub fn fits(&self, graph: &Graph) -> bool {
        let mut steps = self.known.steps.iter().zip(&graph.steps);
        self.shape == graph.shape
            && (!self.has_moved() || self.known.cast == graph.cast.as_ref().map(|it| it.shape))
            && self.known.steps.len() <= graph.steps.len()
            && steps.all(|(progress, step)| progress.suits(&step.kind))
    }

    /// Whether it has changed since it was loaded or saved.
    pub fn is_changed(&self) -> bool {
        self.changed
    }

    /// About how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        1024 + 2 * self.size + size_of_val(&*self.diary)
    }

    /// Where it stands.
    pub fn status(&self) -> Status {
        let troubles = self.calls.values().filter_map(|call| call.trouble.as_ref());
        let elsewhere = self.stage.troubles.values().filter_map(|trouble| trouble.reason.as_ref());
        match (&self.known.end, self.stuck.values().chain(troubles).chain(elsewhere).next()) {
            (Some(End::Completed(_)), _) => Status::Completed,
            (Some(End::Compensated), _) => Status::Compensated,
            (None, Some(reason)) => Status::Stalled { reason: reason.clone() },
            (None, None) if self.known.cause.is_some() => Status::Compensating,
            (None, None) => Status::Running,
        }
    }

    /// How it ended, if it has.
    pub fn ending(&self) -> Option<Ending> {
        match self.known.end.as_ref()? {
            End::Completed(output) => Some(Ending(Ok(output.clone()))),
            End::Compensated => self.known.cause.clone().map(|cause| Ending(Err(cause))),
        }
    }

    /// Feeds `hasher` all that decides what the saga does next, which its history does not.
    pub fn hash_future(&self, hasher: &mut impl Hasher) {
        (&self.known, &self.calls, &self.stuck, &self.stage).hash(hasher);
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.known.end.is_some()
    }

    pub(crate) fn has_moved(&self) -> bool {
        let Known { steps, end, cast, .. } = &self.known;
        !steps.is_empty() || !self.stuck.is_empty() || end.is_some() || cast.is_some()
    }

    /// A service can hear of a saga before it hears of its start.
    pub(crate) fn has_started(&self) -> bool {
        !self.known.input.is_empty()
    }

    /// In a choreography, how many facts there are that are more than notes.
    pub(crate) fn headway(&self) -> usize {
        self.diary.len().saturating_sub(self.notes)
    }

    pub(crate) fn output(&self) -> Option<&Bytes> {
        if let Some(End::Completed(output)) = &self.known.end { Some(output) } else { None }
    }

    pub(crate) fn cause(&self) -> Option<&Cause<Bytes>> {
        self.known.cause.as_ref()
    }

    pub(crate) fn progress(&self, step: StepId) -> &Progress {
        self.known.steps.get(usize::from(step)).unwrap_or(&Progress::Idle)
    }

    /// Each wait that has not heard its signal, with its deadline.
    pub(crate) fn waits(&self) -> impl Iterator<Item = (StepId, Timestamp)> {
        (0..=StepId::MAX).zip(&self.known.steps).filter_map(|(step, progress)| match progress {
            Progress::Waiting(until) => Some((step, *until)),
            _ => None,
        })
    }

    /// How many commands, or undos, of `step` are open.
    pub(crate) fn open(&self, step: StepId, undo: bool) -> usize {
        let key = |item| CallKey { step, undo, item };
        self.calls.range(key(0)..=key(u32::MAX)).count()
    }

    /// Notes a change that is not a fact of the journal.
    pub(crate) fn touch(&mut self) {
        self.changed = true;
    }
}

/// An [`Outcome`] whose payloads are still JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending(Result<Bytes, Cause<Bytes>>);

impl Ending {
    /// Reads it as an outcome of `S`.
    pub fn decode<S: Saga>(&self) -> Result<Outcome<S>, PayloadError> {
        match &self.0 {
            Ok(output) => json::decode("the output", output).map(Outcome::Completed),
            Err(cause) => cause.try_map(S::Rejection::decode).map(Outcome::Compensated),
        }
    }
}
