//! What a client can do to a saga. Each of these is safe to repeat.

use super::{Machine, Refusal, can_roll_back};
use crate::graph::Kind;
use crate::id::StepId;
use crate::message::SentSignal;
use crate::state::{Fact, Note, OpenCall, Progress, State};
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
        if self.state.waits().any(|(step, _)| self.graph.step(step).name == signal.name) {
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
        if !self.is_rolling_back() && !can_roll_back(self.graph, self.state) {
            return Err(Refusal::PastPivot);
        }
        self.roll_back(Cause::Cancelled { reason: limits::reason(reason) });
        Ok(())
    }

    /// Tries again, with fresh patience, whatever shows as stalled.
    pub(super) fn resume(&mut self) {
        if self.state.status().reason().is_none() {
            return;
        }
        self.record(Fact::Noted(Note::Resumed));
        self.state.stuck.clear();
        for (key, open) in self.open_calls() {
            if open.trouble.is_some() {
                self.attempt(key, OpenCall { spent: 0, trouble: None, ..open });
            }
        }
    }
}
