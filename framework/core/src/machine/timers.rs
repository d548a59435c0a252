//! Timeouts, rests and deadlines.

use std::time::Duration;

use super::{Machine, can_roll_back};
use crate::graph::Graph;
use crate::id::CallKey;
use crate::message::Fault;
use crate::state::{Phase, State};
use crate::{Cause, Timestamp};

/// After an outage an attempt gets its timeout again, but no more than this, so that frequent
/// restarts cannot put off a long timeout for ever.
const LONGEST_REPRIEVE: Duration = Duration::from_mins(1);

/// When the saga next needs an [`Input::Tick`](super::Input::Tick), if ever.
pub fn next_timer(graph: &Graph, state: &State) -> Option<Timestamp> {
    let calls = state.calls.values().filter_map(|open| match open.phase {
        Phase::Awaiting(due) | Phase::Resting(due) => Some(due),
        Phase::Parked => None,
    });
    let waits = state.waits().filter(|_| can_roll_back(graph, state)).map(|(_, until)| until);
    calls.chain(waits).chain(deadline(graph, state)).min()
}

/// The saga's deadline, while it can still act on it.
pub(super) fn deadline(graph: &Graph, state: &State) -> Option<Timestamp> {
    let deadline = graph.deadline.filter(|_| can_roll_back(graph, state))?;
    Some(state.started_at() + deadline)
}

impl Machine<'_> {
    pub(super) fn tick(&mut self, as_of: Timestamp, calm_since: Timestamp) {
        if deadline(self.graph, self.state).is_some_and(|deadline| deadline <= as_of) {
            self.roll_back(Cause::TimedOut { step: None });
        }
        let overdue = self.state.waits().find(|(_, until)| *until <= as_of);
        if let Some((step, _)) = overdue {
            self.roll_back(Cause::TimedOut { step: Some(self.graph.step(step).name.to_string()) });
        }
        for key in self.state.calls.keys().copied().collect::<Vec<_>>() {
            // Giving up on one call may have closed this one.
            let Some(open) = self.state.calls.get(&key) else { continue };
            match open.phase {
                Phase::Resting(due) if due <= as_of => self.attempt(key, open.clone()),
                Phase::Awaiting(due) if due <= as_of => self.time_out(key, as_of, calm_since),
                _ => {}
            }
        }
    }

    fn time_out(&mut self, key: CallKey, as_of: Timestamp, calm_since: Timestamp) {
        let Some(call) = self.graph.step(key.step).call() else { return };
        let fair = calm_since + call.timeout.min(LONGEST_REPRIEVE);
        if fair > as_of {
            self.await_until(key, fair);
        } else {
            self.set_back(key, call, &Fault::timed_out(call.timeout));
        }
    }

    pub(super) fn restart_clock(&mut self, key: CallKey, attempt: u32) {
        if let Some(open) = self.state.calls.get(&key)
            && open.attempt == attempt
            && matches!(open.phase, Phase::Awaiting(_))
            && let Some(call) = self.graph.step(key.step).call()
        {
            self.await_until(key, self.now + call.timeout);
        }
    }

    fn await_until(&mut self, key: CallKey, due: Timestamp) {
        self.state.calls.entry(key).and_modify(|open| open.phase = Phase::Awaiting(due));
        self.state.touch();
    }
}
