//! What can happen next, and which of it counts as a fault.

use amends_core::machine::{self, Timer};
use amends_core::message::Request;

use super::model::{Model, Node};
use crate::Mishap;
use crate::world::Parcel;

const HANDLER_MISHAPS: [Mishap; 4] =
    [Mishap::Transient, Mishap::Bug, Mishap::Interrupted, Mishap::InDoubt];

#[derive(Clone, Copy)]
pub(super) struct Move {
    pub(super) action: Action,
    pub(super) is_fault: bool,
}

/// A bare index is that of a message in transit.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Deliver(usize),
    /// It is delivered, and a copy stays in transit.
    Duplicate(usize),
    Reject(usize),
    Spoil(usize, Mishap),
    Signal {
        signal: usize,
        choice: usize,
        /// Whether it will arrive once more.
        again: bool,
    },
    Fire(Timer),
    Restart {
        /// Whether the requests in transit had not reached the broker.
        losing: bool,
    },
    Cancel,
    Resume,
}

impl Model {
    /// Every move that the budget allows, always in the same order: faults come last.
    pub(super) fn moves(&self, node: &Node) -> Vec<Move> {
        let in_transit = 0..node.world.in_transit.len();
        let signals = |again| {
            node.signals.iter().map(move |&(signal, choice)| Action::Signal {
                signal,
                choice,
                again,
            })
        };
        let (timely, early): (Vec<_>, Vec<_>) =
            node.timers().partition(|&timer| node.is_timely(timer));

        let ordinary = (in_transit.clone().map(Action::Deliver))
            .chain(signals(false))
            .chain(timely.into_iter().map(Action::Fire))
            .chain(node.resumable.then_some(Action::Resume));
        let mut moves: Vec<_> = ordinary.map(|action| Move { action, is_fault: false }).collect();
        if node.faults < self.budget {
            let faults = (in_transit.flat_map(|index| self.faults_of(node, index)))
                .chain(signals(true))
                .chain(early.into_iter().map(Action::Fire))
                .chain([true, false].map(|losing| Action::Restart { losing }))
                .chain([Action::Cancel]);
            moves.extend(faults.map(|action| Move { action, is_fault: true }));
        }
        moves
    }

    /// What can go wrong with one message.
    fn faults_of(&self, node: &Node, index: usize) -> Vec<Action> {
        let mut faults = vec![Action::Spoil(index, Mishap::Lost), Action::Duplicate(index)];
        if let Parcel::Request(request) = &*node.world.in_transit[index]
            && node.world.would_run(request)
        {
            faults.extend(HANDLER_MISHAPS.map(|mishap| Action::Spoil(index, mishap)));
            faults.extend(self.may_reject(node, request).then_some(Action::Reject(index)));
        }
        faults
    }

    /// An undo can meet a rejection too, when it finds out about a command that was only begun.
    fn may_reject(&self, node: &Node, request: &Request) -> bool {
        let key = request.call.key;
        let decided =
            node.world.ledger.account(key).is_some_and(|it| it.applied > 0 || it.rejected);
        !decided && self.rejections.covers(&node.world.call(key).name)
    }
}

impl Node {
    /// Whether only a fault can happen.
    pub(super) fn is_at_rest(&self) -> bool {
        self.is_quiet() && self.timers().next().is_none()
    }

    fn timers(&self) -> impl Iterator<Item = Timer> {
        machine::timers(&self.world.graph, &self.world.orchestrator.state).map(|(timer, _)| timer)
    }

    /// Whether `timer` fires without anything being late. If not, the lateness is a fault.
    fn is_timely(&self, timer: Timer) -> bool {
        match timer {
            Timer::Rest(_) => true,
            Timer::Timeout(key) => self.world.in_transit.iter().all(|parcel| parcel.key() != key),
            Timer::Wait(_) | Timer::Deadline => {
                let calling = |timer| matches!(timer, Timer::Rest(_) | Timer::Timeout(_));
                self.is_quiet() && !self.timers().any(calling)
            }
        }
    }

    /// Whether nothing is on its way to the saga or from it.
    fn is_quiet(&self) -> bool {
        self.world.in_transit.is_empty() && self.signals.is_empty() && !self.resumable
    }
}
