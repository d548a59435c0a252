//! Going forward: each function does what it can, and says whether its part is done.

use std::time::Duration;

use bytes::Bytes;

use super::{Machine, timers};
use crate::Cause;
use crate::choreography::Subject;
use crate::graph::{Call, Closure, Kind, Role};
use crate::id::{CallKey, StepId};
use crate::limits::{self, TooLarge};
use crate::state::{Fact, Progress};

impl Machine<'_> {
    /// A party goes on through a rollback too, to learn how far the others had got.
    pub(super) fn forward(&mut self, sequence: &[StepId]) -> bool {
        let learns = self.graph.part().is_some();
        sequence.iter().all(|&step| (learns || !self.is_rolling_back()) && self.forward_step(step))
    }

    fn forward_step(&mut self, step: StepId) -> bool {
        let is_on_rollback = self.graph.call(step).is_some_and(|it| it.role == Role::OnRollback);
        if !self.graph.owns(step) && !is_on_rollback {
            self.follow(step, &Subject::Waiting(step));
            self.follow(step, &Subject::Outcome(step));
        }
        let acts = self.graph.owns(step) && !self.is_halting();
        let idle = *self.state.progress(step) == Progress::Idle;
        match &self.graph.step(step).kind {
            _ if is_on_rollback => {
                if idle {
                    self.record(Fact::Armed { step });
                }
                true
            }
            Kind::Call(_) | Kind::Wait { .. } if acts && idle && self.is_overdue() => {
                self.roll_back(Cause::TimedOut { step: None });
                false
            }
            Kind::Call(call) if acts => self.run_commands(step, call),
            Kind::Call(_) => self.state.progress(step).is_complete(),
            Kind::Wait { timeout, .. } if acts => self.wait(step, *timeout),
            Kind::Wait { .. } => matches!(self.state.progress(step), Progress::Heard(_)),
            Kind::Check(check) if acts && idle => self.check(step, check),
            Kind::Check(_) => *self.state.progress(step) == Progress::Decided(true),
            Kind::When { condition, body } => {
                if acts
                    && idle
                    && let Some(taken) = self.evaluate(step, condition)
                {
                    self.record(Fact::Branched { step, taken });
                }
                match *self.state.progress(step) {
                    Progress::Decided(taken) => !taken || self.forward(body),
                    _ => false,
                }
            }
            Kind::Finish(_) if !acts => self.follow_finish(),
            Kind::Join(branches) => {
                branches.iter().filter(|branch| !self.forward(branch)).count() == 0
            }
            Kind::Finish(output) => {
                let Some(output) = self.evaluate(step, output) else { return false };
                self.record(Fact::Completed { output });
                true
            }
        }
    }

    /// Decides on the step's commands, once, and keeps as many of them out as its cap allows.
    pub(super) fn run_commands(&mut self, step: StepId, call: &Call) -> bool {
        if !matches!(self.state.progress(step), Progress::Calling(_)) {
            let Some(commands) = self.evaluate(step, &call.commands) else { return false };
            if let Err(error) = self.check_tellable(&commands) {
                self.stick(step, &error.to_string());
                return false;
            }
            let (name, fans_out) = (call.name.clone(), call.fans_out);
            self.record(Fact::Began { step, name, fans_out, commands });
        }
        let Progress::Calling(items) = self.state.progress(step) else { return false };
        let (count, replied) = (items.commands.len(), items.replied);
        if replied == count {
            return true;
        }
        let unsent = replied + self.state.open(step, false);
        for item in unsent..count.min(replied + call.in_flight) {
            self.open_call(CallKey { step, undo: false, item: item as u32 });
        }
        false
    }

    /// Whether one event has room for all of a fan-out.
    fn check_tellable(&self, commands: &[Bytes]) -> Result<(), TooLarge> {
        if self.graph.part().is_none() || commands.len() <= 1 {
            return Ok(());
        }
        let size = commands.iter().map(|command| command.len() + limits::ITEM_BYTES).sum();
        limits::check(
            "the choreographed fan-out",
            size,
            "bytes",
            limits::CHOREOGRAPHED_FAN_OUT_BYTES,
        )
    }

    fn check(&mut self, step: StepId, check: &Closure<Option<Bytes>>) -> bool {
        let Some(rejection) = self.evaluate(step, check) else { return false };
        let (name, passed) = (self.graph.step(step).name.clone(), rejection.is_none());
        self.record(Fact::Checked { step, name, passed });
        if let Some(rejection) = rejection {
            self.roll_back(Cause::Rejected(rejection));
        }
        passed
    }

    fn wait(&mut self, step: StepId, timeout: Duration) -> bool {
        let name = &self.graph.step(step).name;
        match self.state.progress(step) {
            Progress::Heard(_) => return true,
            Progress::Waiting(_) => {}
            _ => self.record(Fact::Waiting { step, name: name.clone(), until: self.now + timeout }),
        }
        let early = self.state.known.early.iter().position(|signal| signal.name == *name);
        early.inspect(|&index| self.record(Fact::Heard { step, index: index as u32 })).is_some()
    }

    fn is_overdue(&self) -> bool {
        timers::deadline(self.graph, self.state).is_some_and(|deadline| deadline <= self.now)
    }
}
