//! Rolling back: each sequence from its end, and parallel branches side by side.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::Machine;
use crate::choreography::Subject;
use crate::graph::{Call, Kind, Role};
use crate::id::{CallKey, StepId};
use crate::state::{Fact, Phase, Progress};
use crate::{Cause, Timestamp};

impl Machine<'_> {
    /// Turns the saga round, unless it has turned already.
    pub(super) fn roll_back(&mut self, cause: Cause<Bytes>) {
        if !self.is_rolling_back() {
            self.turn_round(cause, self.now);
        }
    }

    pub(super) fn turn_round(&mut self, cause: Cause<Bytes>, at: Timestamp) {
        self.state.record(Fact::RollingBack(cause), at);
        self.halt();
    }

    /// Rolls back because of `step`, or asks the arbiter to. That will, since it cannot get past
    /// a step that has not succeeded.
    pub(super) fn give_up(&mut self, step: StepId, cause: Cause<Bytes>) {
        if self.graph.decides() {
            self.roll_back(cause);
        } else if !self.is_halting() {
            self.record(Fact::GaveUp { step, cause });
            self.halt();
        }
    }

    /// An attempt that is out is heard out before its undo is sent, so that in a run without
    /// faults no undo overtakes its command, and each one knows the reply.
    fn halt(&mut self) {
        self.state.stuck.clear();
        for (key, open) in self.open_calls() {
            let undoable = self.graph.step(key.step).call().is_some_and(|call| call.undo.is_some());
            if !(undoable && matches!(open.phase, Phase::Awaiting(_))) {
                self.abandon(key);
            }
        }
    }

    /// Stops asking for a command. It may have taken effect, so it will be undone.
    pub(super) fn abandon(&mut self, key: CallKey) {
        self.state.calls.remove(&key);
        self.record(Fact::Abandoned { step: key.step, item: key.item });
    }

    /// Undoes what it can, and says whether this party is done with the saga.
    pub(super) fn unwind_all(&mut self) -> bool {
        if self.graph.part().is_some() {
            let mut unheard = BTreeSet::new();
            self.find_unheard(&self.graph.root, &mut unheard);
            self.unheard = unheard;
        }
        !self.graph.unwinds() || self.unwind(&self.graph.root)
    }

    /// Undoes what it can of `sequence`, and says whether nothing is left of it.
    fn unwind(&mut self, sequence: &[StepId]) -> bool {
        sequence.iter().rev().all(|&step| match &self.graph.step(step).kind {
            Kind::Join(branches) => {
                branches.iter().filter(|branch| !self.unwind(branch)).count() == 0
            }
            _ if self.unheard.contains(&step) => false,
            _ if *self.state.progress(step) == Progress::Idle => true,
            Kind::When { body, .. } => self.unwind(body),
            Kind::Call(call) if !self.graph.owns(step) => self.follow_rollback(step, call),
            Kind::Call(call) if call.role == Role::OnRollback => self.run_commands(step, call),
            Kind::Call(call) => call.undo.is_none() || self.run_undos(step, call),
            Kind::Check(_) | Kind::Wait { .. } | Kind::Finish(_) => true,
        })
    }

    fn follow_rollback(&mut self, step: StepId, call: &Call) -> bool {
        if call.role == Role::OnRollback {
            self.follow(step, &Subject::Outcome(step));
            return self.state.progress(step).is_complete();
        }
        self.follow(step, &Subject::Undone(step));
        call.undo.is_none()
            || !matches!(self.state.progress(step), Progress::Calling(it) if !it.owed.is_empty())
    }

    fn run_undos(&mut self, step: StepId, call: &Call) -> bool {
        let Progress::Calling(items) = self.state.progress(step) else { return true };
        let out = self.state.open(step, false) + self.state.open(step, true);
        let done = out == 0 && items.owed.is_empty();
        let undos = items.owed.iter().rev().map(|&item| CallKey { step, undo: true, item });
        let unsent = undos.filter(|undo| !self.state.calls.contains_key(undo));
        for undo in unsent.take(call.in_flight.saturating_sub(out)).collect::<Vec<_>>() {
            self.open_call(undo);
        }
        done
    }
}
