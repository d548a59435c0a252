//! Rolling back: each sequence from its end, and parallel branches side by side.

use bytes::Bytes;

use super::Machine;
use crate::Cause;
use crate::graph::{Call, Kind, Role};
use crate::id::{CallKey, StepId};
use crate::state::{Fact, Phase, Progress};

impl Machine<'_> {
    /// Turns the saga round, unless it has turned already.
    ///
    /// An attempt that is out is heard out before its undo is sent, so that in a run without
    /// faults no undo overtakes its command, and each one knows the reply.
    pub(super) fn roll_back(&mut self, cause: Cause<Bytes>) {
        if self.is_rolling_back() {
            return;
        }
        self.record(Fact::RollingBack(cause));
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

    /// Undoes what it can of `sequence`, and says whether nothing is left of it.
    pub(super) fn unwind(&mut self, sequence: &[StepId]) -> bool {
        sequence.iter().rev().all(|&step| match &self.graph.step(step).kind {
            Kind::Join(branches) => {
                branches.iter().filter(|branch| !self.unwind(branch)).count() == 0
            }
            _ if *self.state.progress(step) == Progress::Idle => true,
            Kind::When { body, .. } => self.unwind(body),
            Kind::Call(call) if call.role == Role::OnRollback => self.run_commands(step, call),
            Kind::Call(call) => call.undo.is_none() || self.run_undos(step, call),
            Kind::Check(_) | Kind::Wait { .. } | Kind::Finish(_) => true,
        })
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
