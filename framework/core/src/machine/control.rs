//! What a client can do to a saga. Each of these is safe to repeat.

use super::{Machine, Refusal, can_roll_back};
use crate::graph::Kind;
use crate::id::StepId;
use crate::message::SentSignal;
use crate::state::{Fact, Note, OpenCall, Progress};
use crate::{Cause, limits};

impl Machine<'_> {
    pub(super) fn signal(&mut self, signal: &SentSignal) -> Result<(), Refusal> {
        if self.state.known.signals.contains(&signal.id) {
            return Ok(());
        }
        let waits = || {
            (0..=StepId::MAX).zip(&self.graph.steps).filter_map(|(id, step)| match step.kind {
                Kind::Wait { check_signal, .. } if step.name == signal.name => {
                    Some((self.state.progress(id), check_signal))
                }
                _ => None,
            })
        };
        let (_, check_signal) =
            waits().next().ok_or_else(|| Refusal::UnknownSignal(signal.name.to_string()))?;
        check_signal(&signal.body).map_err(Refusal::Payload)?;
        let all_heard = waits().all(|(progress, _)| matches!(progress, Progress::Heard(_)));
        if all_heard || !can_roll_back(self.graph, self.state) {
            return Err(Refusal::NotWaiting);
        }
        let awaited = waits().any(|(progress, _)| matches!(progress, Progress::Waiting(_)));
        if !awaited && self.state.known.early.len() >= limits::EARLY_SIGNALS {
            return Err(Refusal::TooManySignals);
        }
        self.record(Fact::Signalled(signal.clone()));
        Ok(())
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
