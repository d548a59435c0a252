//! Sending commands and undos.

use super::Machine;
use crate::id::{CallId, CallKey};

use crate::message::{Request, UndoBody};
use crate::state::{OpenCall, Phase, Progress};

impl Machine<'_> {
    /// A copy of the open calls, to go through while changing them.
    pub(super) fn open_calls(&self) -> Vec<(CallKey, OpenCall)> {
        self.state.calls.iter().map(|(key, open)| (*key, open.clone())).collect()
    }

    pub(super) fn open_call(&mut self, key: CallKey) {
        self.attempt(key, OpenCall { attempt: 0, spent: 0, phase: Phase::Parked, trouble: None });
    }

    /// Makes the next attempt.
    pub(super) fn attempt(&mut self, key: CallKey, open: OpenCall) {
        self.send(key, OpenCall { attempt: open.attempt.saturating_add(1), ..open });
    }

    /// Sends again every attempt that is out, and every event.
    pub(super) fn recover(&mut self) {
        self.repeats = true;
        for (key, open) in self.open_calls() {
            // A saga that this input set going has only just asked.
            let just_sent = self.requests.iter().any(|request| request.call.key == key);
            if matches!(open.phase, Phase::Awaiting(_)) && !just_sent {
                self.send(key, open);
            }
        }
    }

    fn send(&mut self, key: CallKey, open: OpenCall) {
        let (Some(call), Progress::Calling(items)) =
            (self.graph.step(key.step).call(), self.state.progress(key.step))
        else {
            return;
        };
        let command = items.commands[key.item as usize].clone();
        let (name, body) = match &call.undo {
            Some(undo) if key.undo => {
                let reply = items.replies[key.item as usize].clone();
                (undo, UndoBody { command, reply }.encode())
            }
            _ => (&call.name, command),
        };
        self.requests.push(Request {
            saga: self.state.saga().clone(),
            call: CallId { run: self.state.run(), key },
            attempt: open.attempt,
            participant: call.participant.clone(),
            name: name.clone(),
            timeout: call.timeout,
            reply_limit: self.graph.reply_limit(items.commands.len()),
            body,
        });
        let phase = Phase::Awaiting(self.now + call.timeout);
        self.state.calls.insert(key, OpenCall { phase, ..open });
        self.state.touch();
    }
}
