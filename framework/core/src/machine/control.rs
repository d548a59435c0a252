//! What a client can do to a saga. Each of these is safe to repeat.

use super::announce::UNSENT;
use super::{Machine, Refusal, can_roll_back};
use crate::choreography::Subject;
use crate::graph::Kind;
use crate::id::StepId;
use crate::message::SentSignal;
use crate::state::{Fact, Note, OpenCall, Progress, Stage, State};
use crate::{Cause, Timestamp, limits};

/// Keeps a signal for a later wait. It needs no graph, so any replica can do it for any version.
pub fn keep_signal(state: &mut State, signal: &SentSignal, now: Timestamp) -> Result<(), Refusal> {
    if state.known.signals.contains(&signal.id) {
        return Ok(());
    }
    if state.has_ended() || state.cause().is_some() {
        return Err(Refusal::NotWaiting);
    }
    if state.known.early.len() >= limits::EARLY_SIGNALS {
        return Err(Refusal::TooManySignals);
    }
    state.record(Fact::Signalled(signal.clone()), now);
    Ok(())
}

impl Machine<'_> {
    pub(super) fn signal(&mut self, signal: &SentSignal) -> Result<(), Refusal> {
        if self.state.known.signals.contains(&signal.id) {
            return Ok(());
        }
        let check_signal = self.graph.steps.iter().find_map(|step| match step.kind {
            Kind::Wait { check_signal, .. } if step.name == signal.name => Some(check_signal),
            _ => None,
        });
        let unknown = || Refusal::UnknownSignal(signal.name.to_string());
        check_signal.ok_or_else(unknown)?(&signal.body).map_err(Refusal::Payload)?;
        if !can_roll_back(self.graph, self.state) || !self.may_wait(&self.graph.root, &signal.name)
        {
            return Err(Refusal::NotWaiting);
        }
        if self.graph.decides()
            && self.state.waits().any(|(step, _)| self.graph.step(step).name == signal.name)
        {
            self.record(Fact::Signalled(signal.clone()));
            return Ok(());
        }
        keep_signal(self.state, signal, self.now)
    }

    /// Whether `sequence` has a wait for `signal` that is neither over nor skipped.
    fn may_wait(&self, sequence: &[StepId], signal: &str) -> bool {
        sequence.iter().any(|&id| match (&self.graph.step(id).kind, self.state.progress(id)) {
            (_, Progress::Heard(_) | Progress::Decided(false)) => false,
            (Kind::Wait { .. }, _) => *self.graph.step(id).name == *signal,
            (Kind::When { body, .. }, _) => self.may_wait(body, signal),
            (Kind::Join(branches), _) => {
                branches.iter().any(|branch| self.may_wait(branch, signal))
            }
            _ => false,
        })
    }

    pub(super) fn cancel(&mut self, reason: &str) -> Result<(), Refusal> {
        let reason = limits::reason(reason);
        let is_refused = self.state.stage.early.contains_key(&Subject::TooLate);
        let is_too_late =
            !self.is_rolling_back() && (is_refused || !can_roll_back(self.graph, self.state));
        if !is_too_late && (self.graph.decides() || self.is_rolling_back()) {
            self.roll_back(Cause::Cancelled { reason });
            return Ok(());
        }
        // A watcher has a question to put, or the arbiter an answer to give.
        let has_to_tell = self.graph.part().is_some() && is_too_late == self.graph.decides();
        if has_to_tell && self.state.known.cancelling.is_none() {
            self.record(Fact::Cancelling { reason });
        }
        Err(if is_too_late { Refusal::PastPivot } else { Refusal::Undecided })
    }

    /// Tries again, with fresh patience, whatever shows as stalled.
    pub(super) fn resume(&mut self) {
        if self.state.status().reason().is_none() && self.state.stage.told.reason.is_none() {
            return;
        }
        self.record(Fact::Noted(Note::Resumed));
        self.repeats |= self.state.stuck.contains_key(&UNSENT);
        self.state.stuck.clear();
        let Stage { told, troubles, .. } = &mut self.state.stage;
        told.is_asked_to_resume = self.graph.announces() && !self.graph.watches();
        for trouble in troubles.values_mut() {
            trouble.is_asked_to_resume |= trouble.reason.take().is_some();
        }
        for (key, open) in self.open_calls() {
            if open.trouble.is_some() {
                self.attempt(key, OpenCall { spent: 0, trouble: None, ..open });
            }
        }
    }
}
