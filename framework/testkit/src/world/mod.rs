//! One saga, its participants and the messages between them. A world does nothing by itself: the
//! simulator or the explorer says what happens next, and each change is put to the checker.

mod hashed;
mod ledger;
mod orchestrator;
mod participant;
mod questions;

use std::collections::BTreeMap;
use std::rc::Rc;

use amends_core::graph::{Call, DefinitionError, Graph};
use amends_core::id::CallKey;
use amends_core::machine::{self, Actions, Input, Timer};
use amends_core::message::{Request, Response, SentSignal};
use amends_core::state::State;
use amends_core::{Data, Signal, Timestamp, json};
use bytes::Bytes;
use uuid::Uuid;

use self::hashed::Hashed;
pub(crate) use self::hashed::fingerprint;
pub(crate) use self::ledger::Account;
use self::ledger::{Ledger, command_of};
use self::orchestrator::Orchestrator;
pub(crate) use self::orchestrator::START;
pub(crate) use self::participant::Deed;
pub use self::participant::Mishap;
use self::participant::Row;
use crate::Stubs;
use crate::promises::{self, Violation};

/// A saga and its participants at one moment.
#[derive(Clone)]
pub struct World {
    pub(crate) graph: Rc<Graph>,
    pub(crate) orchestrator: Hashed<Orchestrator>,
    /// Every participant's inbox, by command.
    inboxes: Hashed<BTreeMap<CallKey, Row>>,
    pub(crate) ledger: Hashed<Ledger>,
    /// What is on its way, oldest first.
    pub(crate) in_transit: Vec<Hashed<Parcel>>,
}

/// A message on its way.
#[derive(Clone, Hash)]
pub(crate) enum Parcel {
    Request(Request),
    Response(Response),
}

impl Parcel {
    pub(crate) fn key(&self) -> CallKey {
        match self {
            Self::Request(request) => request.call.key,
            Self::Response(response) => response.call.key,
        }
    }
}

impl World {
    /// A saga that is stored, and has not moved yet.
    pub(crate) fn new(graph: Rc<Graph>, input: Bytes) -> Self {
        Self {
            orchestrator: Hashed::new(Orchestrator::new(&graph, input)),
            graph,
            inboxes: Hashed::default(),
            ledger: Hashed::default(),
            in_transit: Vec::new(),
        }
    }

    /// Gives the saga an input, commits, and sends what it asks for.
    pub(crate) fn tell(&mut self, input: &Input, now: Timestamp) -> Result<Actions, Violation> {
        let resending = *input == Input::Recover;
        self.transition(resending, |graph, state| machine::step(graph, state, input, now))
    }

    /// Fires one timer of a saga whose clock stands still.
    pub(crate) fn fire(&mut self, timer: Timer) -> Result<Actions, Violation> {
        self.transition(false, |graph, state| Actions {
            requests: machine::fire(graph, state, timer, START),
            verdict: Ok(()),
        })
    }

    /// The orchestrator forgets all that is not stored, and recovers.
    pub(crate) fn restart(&mut self, now: Timestamp) -> Result<Actions, Violation> {
        promises::check_reload(self.orchestrator.edit().reload())?;
        self.tell(&Input::Recover, now)
    }

    pub(crate) fn lose_requests(&mut self) {
        self.in_transit.retain(|parcel| matches!(**parcel, Parcel::Response(_)));
    }

    /// Hands `request` to its participant, and sends the answer on its way.
    pub(crate) fn serve(
        &mut self,
        request: &Request,
        stubs: &Stubs,
        mishap: Option<Mishap>,
    ) -> Result<(), Violation> {
        if mishap == Some(Mishap::Lost) {
            return Ok(());
        }
        let (key, mut deeds) = (request.call.key, Vec::new());
        let name = self.call(key).name.clone();
        let row = self.inboxes.edit().entry(command_of(key)).or_default();
        let answer = row.serve(request, |command| stubs.run(&name, command), mishap, &mut deeds);
        if let Some(answer) = answer.filter(|_| mishap != Some(Mishap::AnswerLost)) {
            self.in_transit.push(Hashed::new(Parcel::Response(request.response(answer))));
        }
        deeds.into_iter().try_for_each(|deed| {
            self.ledger.edit().note_deed(key, deed);
            promises::check_deed(self, command_of(key), deed)
        })
    }

    /// Whether `request` would reach a handler, and not be answered from the inbox.
    pub(crate) fn would_run(&self, request: &Request) -> bool {
        let row = self.inboxes.get(&command_of(request.call.key));
        row.unwrap_or(&Row::default()).would_run(request)
    }

    pub(crate) fn call(&self, key: CallKey) -> &Call {
        self.graph.call(key.step).expect("requests come from steps that send commands")
    }

    /// The same for worlds that differ only in their past and in the order of their messages.
    pub(crate) fn fingerprint(&self) -> u64 {
        let parcels = self.in_transit.iter().map(Hashed::fingerprint).fold(0, u64::wrapping_add);
        let (saga, inboxes) = (self.orchestrator.fingerprint(), self.inboxes.fingerprint());
        fingerprint([saga, inboxes, self.ledger.fingerprint(), parcels])
    }

    fn transition(
        &mut self,
        resending: bool,
        change: impl FnOnce(&Graph, &mut State) -> Actions,
    ) -> Result<Actions, Violation> {
        let before = self.status();
        let orchestrator = self.orchestrator.edit();
        let actions = change(&self.graph, &mut orchestrator.state);
        orchestrator.commit();
        for request in &actions.requests {
            promises::check_request(self, request, resending)?;
            self.ledger.edit().note_request(request);
            self.in_transit.push(Hashed::new(Parcel::Request(request.clone())));
        }
        promises::check_transition(self, &before)?;
        Ok(actions)
    }
}

/// The graph of a definition that has no mistakes.
pub(crate) fn compiled(graph: Result<Graph, DefinitionError>) -> Graph {
    graph.unwrap_or_else(|mistakes| panic!("{mistakes}"))
}

/// The JSON of a payload that a test supplies.
pub(crate) fn encoded(what: &'static str, payload: &impl Data) -> Bytes {
    json::encode(what, payload).unwrap_or_else(|error| panic!("{error}"))
}

/// A sending of `signal`, told from others by its `number`.
pub(crate) fn sent_signal<G: Signal>(number: usize, signal: &G) -> SentSignal {
    let id = Uuid::from_u128(number as u128);
    SentSignal { id, name: G::NAME.into(), body: encoded("the signal", signal) }
}
