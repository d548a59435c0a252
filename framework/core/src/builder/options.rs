use std::time::Duration;

use super::draft::Draft;
use crate::Retry;
use crate::graph::{Call, Kind};
use crate::id::StepId;

/// Overrides, for one step and its undo, the defaults of its [`Command`](crate::Command).
pub struct StepOptions<'a> {
    draft: &'a mut Draft,
    step: StepId,
}

impl<'a> StepOptions<'a> {
    pub(super) fn new(draft: &'a mut Draft, step: StepId) -> Self {
        Self { draft, step }
    }

    /// How long one attempt may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.set(|call| call.timeout = timeout)
    }

    /// How the command is tried again.
    pub fn retry(self, retry: Retry) -> Self {
        self.set(|call| call.retry = retry)
    }

    /// How many items of a fan-out are out at once.
    pub fn in_flight(self, most: usize) -> Self {
        self.set(|call| call.in_flight = most)
    }

    fn set(self, change: impl FnOnce(&mut Call)) -> Self {
        match self.draft.graph.steps.get_mut(usize::from(self.step)).map(|step| &mut step.kind) {
            Some(Kind::Call(call)) => change(call),
            _ => self.draft.mistakes.push("`options` needs the slot of a command's step".into()),
        }
        self
    }
}
