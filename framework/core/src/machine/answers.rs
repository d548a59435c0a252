//! What a participant's answer, or its silence, does to a call.

use std::time::Duration;

use super::{Machine, Refusal};
use crate::graph::{Call, Role};
use crate::id::CallKey;
use crate::message::{Answer, Fault, FaultKind, Response};
use crate::state::{Fact, Note, Phase, Progress};
use crate::{Cause, limits};

impl Machine<'_> {
    pub(super) fn hear(&mut self, response: &Response) -> Result<(), Refusal> {
        let key = response.call.key;
        let call = self.graph.call(key.step);
        let (Some(call), Progress::Calling(items)) = (call, self.state.progress(key.step)) else {
            return Err(Refusal::NeverAsked);
        };
        let items = items.commands.len();
        if response.call.run != self.state.run() || key.item as usize >= items {
            return Err(Refusal::NeverAsked);
        }
        // A duplicate, or too late: the undo of an abandoned command deals with its effect.
        let Some(open) = self.state.calls.get(&key) else { return Ok(()) };

        // A setback counts once, and only against the attempt that is out.
        let counts = response.attempt == open.attempt && matches!(open.phase, Phase::Awaiting(_));
        let (fault, verdict) = match &response.answer {
            Answer::Failed(fault) => (fault.clone(), Ok(())),
            answer => match self.settle(key, call, items, answer) {
                Ok(()) => return Ok(()),
                Err(reason) => (Fault::bug(&reason), Err(Refusal::Payload(reason))),
            },
        };
        if counts {
            self.set_back(key, call, &fault);
        }
        verdict
    }

    /// Closes the call, whichever attempt was answered, unless the answer breaks the contract.
    fn settle(
        &mut self,
        key: CallKey,
        call: &Call,
        items: usize,
        answer: &Answer,
    ) -> Result<(), String> {
        let CallKey { step, item, undo } = key;
        let (fact, rejected) = match answer {
            Answer::Undone if undo => (Fact::Undone { step, item }, None),
            Answer::Replied(reply) if !undo => {
                limits::check("the reply", reply.len(), "bytes", self.graph.reply_limit(items))
                    .map_err(|error| error.to_string())?;
                (call.check_reply)(reply)?;
                (Fact::Replied { step, item, reply: reply.clone() }, None)
            }
            Answer::Rejected(rejection) if !undo => {
                let converted = (call.convert_rejection)(rejection)?;
                (Fact::Rejected { step, item, rejection: rejection.clone() }, Some(converted))
            }
            _ if undo => return Err("the undo was answered as a command is".into()),
            _ => return Err("the command was answered as an undo is".into()),
        };
        self.state.calls.remove(&key);
        self.record(fact);
        if let Some(rejection) = rejected {
            self.give_up(step, Cause::Rejected(rejection));
        }
        Ok(())
    }

    /// Counts one failed attempt: the call rests, parks or is given up on.
    pub(super) fn set_back(&mut self, key: CallKey, call: &Call, fault: &Fault) {
        let Some(mut open) = self.state.calls.get(&key).cloned() else { return };
        let (attempt, reason) = (open.attempt, fault.reason.clone());
        self.record(Fact::Noted(Note::Setback { call: key, attempt, reason }));
        open.spent = open.spent.saturating_add(1);
        let (bug, spent) = (fault.kind == FaultKind::Bug, open.spent >= call.retry.attempts);

        let dispensable = call.role == Role::Ordinary && !key.undo;
        if dispensable && (self.is_halting() || (spent && !bug)) {
            self.abandon(key);
            let step = call.name.to_string();
            return self.give_up(
                key.step,
                match fault.kind {
                    FaultKind::TimedOut => Cause::TimedOut { step: Some(step) },
                    _ => Cause::Failed { step, reason: fault.reason.clone() },
                },
            );
        }

        if bug || spent {
            let name = call.undo.as_ref().filter(|_| key.undo).unwrap_or(&call.name);
            let reason = limits::reason(&format!("{name}: {}", fault.reason));
            if open.trouble.replace(reason.clone()).is_none() {
                self.record(Fact::Noted(Note::Stalled { reason }));
            }
        }
        open.phase = if bug {
            Phase::Parked
        } else {
            let silent = fault.kind == FaultKind::TimedOut;
            let floor = if silent { call.timeout } else { Duration::ZERO };
            Phase::Resting(self.now + call.retry.rest(open.spent, floor, self.seed(key, attempt)))
        };
        self.state.calls.insert(key, open);
    }

    /// Jitter comes from the run id's random half, which keeps the machine pure.
    fn seed(&self, key: CallKey, attempt: u32) -> u64 {
        let call = u64::from(key.step) << 48 | u64::from(key.item) << 24;
        self.state.run().0.as_u64_pair().1 ^ call ^ u64::from(attempt)
    }
}
