//! One saga, its participants and the messages between them. A world does nothing by itself: the
//! simulator or the explorer says what happens next, and each change is put to the checker.

mod hashed;
mod ledger;
mod orchestrator;
mod participant;
mod party;
mod questions;

use std::collections::BTreeMap;
use std::rc::Rc;

use amends_core::choreography::{Heard, News};
use amends_core::event::Publication;
use amends_core::graph::{Call, DefinitionError, Graph};
use amends_core::id::{CallKey, SagaRef};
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
pub(crate) use self::party::Party;
use crate::Stubs;
use crate::promises::{self, Violation};

/// Among the parties, the one that has the client: the orchestrator or the starter.
pub(crate) const HOME: usize = 0;

/// A saga and its participants at one moment.
#[derive(Clone)]
pub struct World {
    pub(crate) parties: Rc<[Party]>,
    /// Each party's state, once it has heard of the saga.
    states: Vec<Option<Hashed<Orchestrator>>>,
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
    Event(EventCopy),
}

/// One party's copy of another's event.
#[derive(Clone, Hash)]
pub(crate) struct EventCopy {
    from: usize,
    pub(crate) to: usize,
    pub(crate) name: String,
    saga: SagaRef,
    news: Box<News>,
}

impl Parcel {
    pub(crate) fn is_reminder(&self) -> bool {
        matches!(self, Self::Event(copy) if copy.name.ends_with(".reminder"))
    }

    pub(crate) fn key(&self) -> Option<CallKey> {
        match self {
            Self::Request(request) => Some(request.call.key),
            Self::Response(response) => Some(response.call.key),
            Self::Event(_) => None,
        }
    }
}

impl World {
    /// A saga that is stored, and has not moved yet.
    pub(crate) fn new(parties: Rc<[Party]>, input: Bytes) -> Self {
        let mut states = vec![None; parties.len()];
        states[HOME] = Some(Hashed::new(Orchestrator::start(&parties[HOME].graph, input)));
        Self {
            parties,
            states,
            inboxes: Hashed::default(),
            ledger: Hashed::default(),
            in_transit: Vec::new(),
        }
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.parties[HOME].graph
    }

    pub(crate) fn home(&self) -> &Orchestrator {
        self.states[HOME].as_ref().expect("a world begins with its start")
    }

    /// The state of each party that has heard of the saga.
    pub(crate) fn states(&self) -> impl Iterator<Item = (usize, &State)> {
        self.states.iter().enumerate().filter_map(|(party, it)| Some((party, &it.as_ref()?.state)))
    }

    /// Gives the saga an input, commits, and sends what it asks for.
    pub(crate) fn tell(&mut self, input: &Input, now: Timestamp) -> Result<Actions, Violation> {
        let party = match input {
            Input::Response(response) => self.asker(response.call.key),
            _ => HOME,
        };
        let resending = *input == Input::Recover;
        self.transition(party, resending, |graph, state| machine::step(graph, state, input, now))
    }

    /// Gives a party its copy of an event.
    pub(crate) fn deliver(&mut self, copy: &EventCopy) -> Result<Actions, Violation> {
        if self.states[copy.to].is_none() {
            self.states[copy.to] = Some(Hashed::new(Orchestrator::of(self.state_for(copy))));
        }
        let input = Input::News(copy.news.clone());
        let actions = self.transition(copy.to, false, |graph, state| {
            machine::step(graph, state, &input, START)
        })?;
        promises::check_event_taken(&copy.name, &actions.verdict).map(|()| actions)
    }

    /// Whether its party would only take note of `copy`, and send nothing.
    pub(crate) fn is_only_noted(&self, copy: &EventCopy) -> bool {
        let (graph, input) = (&self.parties[copy.to].graph, Input::News(copy.news.clone()));
        machine::step(graph, &mut self.state_for(copy), &input, START).messages().next().is_none()
    }

    fn state_for(&self, EventCopy { to, saga, news, .. }: &EventCopy) -> State {
        let known = self.states[*to].as_ref().map(|it| it.state.clone());
        let new = || machine::join(&self.parties[*to].graph, saga.clone(), news);
        known.or_else(new).expect("the starter knows the saga, and any other party can join it")
    }

    /// Fires one timer of a party whose clock stands still.
    pub(crate) fn fire(&mut self, party: usize, timer: Timer) -> Result<Actions, Violation> {
        self.transition(party, false, |graph, state| machine::fire(graph, state, timer, START))
    }

    /// A party forgets all that is not stored, and recovers.
    pub(crate) fn restart(&mut self, party: usize, now: Timestamp) -> Result<Actions, Violation> {
        promises::check_reload(self.edit(party).reload())?;
        self.transition(party, true, |graph, state| {
            machine::step(graph, state, &Input::Recover, now)
        })
    }

    /// Loses the requests and events that `party` has sent, and gives them.
    pub(crate) fn lose_sent(&mut self, party: usize) -> Vec<Hashed<Parcel>> {
        let is_its = |parcel: &Hashed<Parcel>| match &**parcel {
            Parcel::Request(request) => self.asker(request.call.key) == party,
            Parcel::Response(_) => false,
            Parcel::Event(copy) => copy.from == party,
        };
        let (lost, in_transit) = self.in_transit.iter().cloned().partition(is_its);
        self.in_transit = in_transit;
        lost
    }

    /// The party that sends the requests for `key`.
    fn asker(&self, key: CallKey) -> usize {
        let is_asker = |it: &Party| it.graph.call(key.step).is_some() && it.graph.owns(key.step);
        self.parties.iter().position(is_asker).unwrap_or(HOME)
    }

    fn edit(&mut self, party: usize) -> &mut Orchestrator {
        self.states[party].as_mut().expect("only a party that knows the saga acts").edit()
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
        self.graph().call(key.step).expect("requests come from steps that send commands")
    }

    /// The same for worlds that differ only in their past and in the order of their messages.
    pub(crate) fn fingerprint(&self) -> u64 {
        let parcels = self.in_transit.iter().map(Hashed::fingerprint).fold(0, u64::wrapping_add);
        let states = self
            .states
            .iter()
            .fold(0, |all, it| fingerprint((all, it.as_ref().map(Hashed::fingerprint))));
        fingerprint([states, self.inboxes.fingerprint(), self.ledger.fingerprint(), parcels])
    }

    fn transition(
        &mut self,
        party: usize,
        resending: bool,
        change: impl FnOnce(&Graph, &mut State) -> Actions,
    ) -> Result<Actions, Violation> {
        let before = self.status();
        let parties = self.parties.clone();
        let orchestrator = self.edit(party);
        let actions = change(&parties[party].graph, &mut orchestrator.state);
        promises::check_written(&actions, orchestrator.state.is_changed())?;
        orchestrator.commit();
        for request in &actions.requests {
            promises::check_request(self, request, resending)?;
            self.ledger.edit().note_request(request);
            self.in_transit.push(Hashed::new(Parcel::Request(request.clone())));
        }
        actions.events.iter().try_for_each(|event| self.publish(party, event))?;
        promises::check_transition(self, &before)?;
        Ok(actions)
    }

    /// Sends a copy of `event` to each party that binds it, as a broker would.
    fn publish(&mut self, from: usize, event: &Publication) -> Result<(), Violation> {
        for (to, party) in self.parties.iter().enumerate().filter(|(_, it)| it.binds(&event.name)) {
            let read = party.graph.read(event);
            promises::check_event_taken(&event.name, &read)?;
            if let Ok(Some((saga, Heard::News(news)))) = read {
                let copy = EventCopy { from, to, name: event.name.clone(), saga, news };
                self.in_transit.push(Hashed::new(Parcel::Event(copy)));
            }
        }
        Ok(())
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
