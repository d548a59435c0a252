//! The state machine: from a graph, a state, an input and the time, to a new state and the
//! requests to send. It is pure, so the orchestrator and the simulator run the same one.

mod announce;
mod answers;
mod calls;
mod control;
mod follow;
mod forward;
mod rollback;
mod timers;

use std::collections::BTreeSet;

use bytes::Bytes;

pub use self::control::keep_signal;
pub use self::timers::{Timer, fire, next_timer, timers};
use crate::choreography::{News, Part, Subject};
use crate::event::Publication;
use crate::graph::{Closure, Facts, Graph};
use crate::id::{CallKey, RunId, SagaRef, StepId};
use crate::message::{Message, Request, Response, SentSignal};
use crate::state::{Fact, Note, Progress, State};
use crate::{Timestamp, json, limits};

/// Something that happens to a saga.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// Someone starts it, with this input: for the first time, or again.
    Start(Bytes),
    /// A participant answers.
    Response(Response),
    /// A signal comes.
    Signal(SentSignal),
    /// A client cancels it, for this reason.
    Cancel(String),
    /// A client resumes it.
    Resume,
    /// Time has passed.
    Tick {
        /// Timers due by then fire. The responses that were waiting by then have been heard.
        as_of: Timestamp,
        /// Since when commands and responses have been able to get through.
        calm_since: Timestamp,
    },
    /// The broker took this attempt only now, so its clock starts again.
    Confirmed(CallKey, u32),
    /// Requests and events may have been lost on their way to the broker. They are sent again, at
    /// no cost.
    Recover,
    /// Another party of a choreography tells it something.
    News(Box<News>),
    /// The broker will not take one of its events, for this reason.
    Unsent(String),
}

/// What a transition asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Actions {
    /// To be sent once the state is durable.
    pub requests: Vec<Request>,
    /// To be published then too.
    pub events: Vec<Publication>,
    /// What to tell whoever gave the input, once the state is durable.
    pub verdict: Result<(), Refusal>,
}

impl Actions {
    /// Its requests, and then its events.
    pub fn messages(&mut self) -> impl Iterator<Item = Message> {
        let events = self.events.drain(..).map(Message::Event);
        self.requests.drain(..).map(Message::Request).chain(events)
    }
}

/// Why a saga did not take an input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Refusal {
    /// The key is taken.
    #[error("it was already started with another input; use another key")]
    OtherInput,
    /// It is too late to cancel.
    #[error("it is past the point at which it can roll back")]
    PastPivot,
    /// It is too late to signal.
    #[error("it is no longer waiting for any signal")]
    NotWaiting,
    /// The definition has no wait for this signal.
    #[error("its definition has no wait for the signal {0:?}")]
    UnknownSignal(String),
    /// It holds too many signals that no wait has taken.
    #[error("it already keeps {} early signals, which is the limit", limits::EARLY_SIGNALS)]
    TooManySignals,
    /// The response answers nothing that this run has asked.
    #[error("the response answers nothing that it has asked")]
    NeverAsked,
    /// The event is about an earlier or a later saga with the same key.
    #[error("the event is about another run with the same key")]
    OtherRun,
    /// The arbiter of a choreography has been asked to cancel, and has not been heard from since.
    #[error("its arbiter has been asked to cancel, and has not answered yet")]
    Undecided,
    /// Only the starting service of a choreography can keep its keys apart.
    #[error("this process only observes it; start it at the starting service")]
    Observed,
    /// A payload does not fit its contract or its limit.
    #[error("{0}")]
    Payload(String),
}

/// A new saga that has done nothing yet. Any input sets it going.
pub fn create(
    graph: &Graph,
    saga: SagaRef,
    run: RunId,
    input: Bytes,
    now: Timestamp,
) -> Result<State, Refusal> {
    if matches!(graph.part(), Some(Part::Observer(_))) {
        return Err(Refusal::Observed);
    }
    (graph.check_input)(&input).map_err(Refusal::Payload)?;
    let mut state = State::blank(saga, run, graph.shape, now);
    state.record(Fact::Started { input }, now);
    Ok(state)
}

/// A party's view of a saga of which `news` is the first that it hears, unless it is the starter.
pub fn join(graph: &Graph, saga: SagaRef, news: &News) -> Option<State> {
    let joins = graph.part().is_some_and(|part| *part != Part::Starter);
    joins.then(|| State::blank(saga, news.run, graph.shape, news.started_at))
}

/// Whether a start with `input` is the start that made `state`.
pub fn check_restart(state: &State, input: &[u8]) -> Result<(), Refusal> {
    if json::equivalent(state.input(), input) { Ok(()) } else { Err(Refusal::OtherInput) }
}

/// Applies `input` to `state`, which must [fit](State::fits) `graph`.
pub fn step(graph: &Graph, state: &mut State, input: &Input, now: Timestamp) -> Actions {
    Machine::run(graph, state, now, |machine| machine.apply(input))
}

/// One transition in progress.
struct Machine<'a> {
    graph: &'a Graph,
    state: &'a mut State,
    now: Timestamp,
    requests: Vec<Request>,
    /// Whether to announce again all that was announced before.
    repeats: bool,
    /// A reminder to publish.
    reminder: Option<Subject>,
    /// The steps of other parties whose outcomes a rollback has to wait for.
    unheard: BTreeSet<StepId>,
}

impl Machine<'_> {
    fn run(
        graph: &Graph,
        state: &mut State,
        now: Timestamp,
        change: impl FnOnce(&mut Machine<'_>) -> Result<(), Refusal>,
    ) -> Actions {
        let (is_new, headway) = (!state.has_moved(), state.headway());
        let (requests, unheard) = Default::default();
        let mut machine =
            Machine { graph, state, now, requests, repeats: is_new, reminder: None, unheard };
        let said = machine.subjects();
        if is_new {
            graph
                .cast
                .iter()
                .for_each(|it| machine.record(Fact::Choreographed { shape: it.shape }));
            // Even a saga that is cancelled at once passes its leading `on_rollback`.
            machine.advance();
        }
        let verdict = change(&mut machine);
        machine.advance();
        if is_new || machine.state.headway() > headway {
            machine.plan_reminder(0);
        }
        Actions { events: machine.announce(&said), requests: machine.requests, verdict }
    }

    fn apply(&mut self, input: &Input) -> Result<(), Refusal> {
        match input {
            Input::Start(input) => check_restart(self.state, input)?,
            Input::Response(response) => self.hear(response)?,
            Input::Signal(signal) => self.signal(signal)?,
            Input::Cancel(reason) => self.cancel(reason)?,
            Input::Resume => self.resume(),
            Input::Tick { as_of, calm_since } => self.tick(*as_of, *calm_since),
            Input::Confirmed(call, attempt) => self.restart_clock(*call, *attempt),
            Input::Recover => self.recover(),
            Input::News(news) => self.take_news(news)?,
            Input::Unsent(reason) => self.note_unsent(reason),
        }
        Ok(())
    }

    /// Does all that can be done without another input.
    fn advance(&mut self) {
        let (graph, is_choreographed) = (self.graph, self.graph.part().is_some());
        if self.state.has_ended() || !self.state.has_started() {
            return;
        }
        if is_choreographed {
            self.heed();
        }
        if !self.state.has_ended() {
            self.forward(&graph.root);
        }
        if is_choreographed && !self.state.has_ended() {
            self.heed();
        }
        if !self.state.has_ended() && self.is_rolling_back() && self.unwind_all() {
            // A watcher may learn of the end long after it came.
            let told = self
                .state
                .diary
                .iter()
                .filter(|it| graph.watches() && !matches!(it.1, Fact::Armed { .. }));
            let at = told.map(|(at, _)| *at).max().unwrap_or(self.now);
            self.state.record(Fact::Compensated, at);
        }
        if self.state.has_ended() {
            self.state.stage.early.clear();
        }
    }

    fn record(&mut self, fact: Fact) {
        self.state.record(fact, self.now);
    }

    fn is_rolling_back(&self) -> bool {
        self.state.cause().is_some()
    }

    /// Whether it begins no more steps: it is rolling back, or has asked its arbiter to.
    fn is_halting(&self) -> bool {
        self.is_rolling_back() || self.state.known.gave_up.is_some()
    }

    /// Runs a user's closure. If it fails, `step` is stuck until the saga is resumed.
    fn evaluate<T>(&mut self, step: StepId, closure: &Closure<T>) -> Option<T> {
        if self.state.stuck.contains_key(&step) {
            return None;
        }
        let value = closure(Facts { state: self.state, readers: &self.graph.readers });
        value.map_err(|error| self.stick(step, &error)).ok()
    }

    fn stick(&mut self, step: StepId, error: &str) {
        let reason = limits::reason(&format!("{}: {error}", self.graph.step(step).name));
        self.state.stuck.insert(step, reason.clone());
        self.record(Fact::Noted(Note::Stalled { reason }));
    }
}

/// Whether the saga is going forward and has not sent its pivot.
fn can_roll_back(graph: &Graph, state: &State) -> bool {
    let pivot_sent = graph.pivot.is_some_and(|pivot| *state.progress(pivot) != Progress::Idle);
    !pivot_sent && !state.has_ended() && state.cause().is_none()
}
