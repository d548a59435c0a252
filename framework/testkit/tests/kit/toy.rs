//! A saga whose steps each test lays out, and a command of each kind for it.

use std::time::Duration;

use amends_core::machine::Input;
use amends_core::message::{Answer, Fault, FaultKind};
use amends_core::{
    Cause, Command, Definition, Never, Outcome, Permanent, ReadOnly, Retry, Saga, Signal, Steps,
    Undoable,
};
use amends_testkit::{Sim, Stubs};
use serde::{Deserialize, Serialize};

pub const TIMEOUT: Duration = Duration::from_secs(10);
pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_hours(1);
pub const INPUT: u32 = 7;

/// Declares a command that carries a number, with three attempts of [`TIMEOUT`] each.
macro_rules! command {
    ($type:ident, $name:literal to $participant:literal, $effect:ty, $rejection:ty) => {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        pub struct $type(pub u32);

        impl Command for $type {
            const NAME: &str = $name;
            const PARTICIPANT: &str = $participant;
            const TIMEOUT: Duration = TIMEOUT;
            const RETRY: Retry = Retry::attempts(3);
            type Reply = u32;
            type Rejection = $rejection;
            type Effect = $effect;
        }
    };
}

command!(Book, "book" to "agent", Undoable, String);
command!(Hold, "hold" to "stock", Undoable, String);
command!(Look, "look" to "scout", ReadOnly, String);
command!(Pay, "pay" to "stock", Permanent, String);
command!(Mail, "mail" to "post", Permanent, Never);
command!(Regret, "regret" to "desk", Permanent, Never);

#[derive(Serialize, Deserialize)]
pub struct Go(pub u32);

impl Signal for Go {
    const NAME: &str = "go";
}

pub struct Toy;

impl Saga for Toy {
    const NAME: &str = "toy";
    const VERSION: u32 = 1;
    type Input = u32;
    type Output = u32;
    type Rejection = String;

    fn define(mut saga: Steps<Self>) -> Definition<Self> {
        saga.step(|_| Book(1));
        saga.step(|_| Hold(2));
        let (mut saga, _) = saga.pivot(|_| Pay(3));
        saga.ensure(|_| Mail(4));
        saga.finish(|_| 0)
    }
}

/// Each command replies with its number plus 100.
pub fn stubs() -> Stubs {
    Stubs::new()
        .reply(|Book(n)| n + 100)
        .reply(|Hold(n)| n + 100)
        .reply(|Look(n)| n + 100)
        .reply(|Pay(n)| n + 100)
        .reply(|Mail(n)| n + 100)
        .reply(|Regret(n)| n + 100)
}

/// [`Toy`] as it defines itself: book, hold, the pivot pay, then mail.
pub fn toy(stubs: Stubs) -> Sim<Toy> {
    Sim::start(&INPUT, stubs)
}

pub fn defined(define: impl FnOnce(Steps<Toy>) -> Definition<Toy>) -> Sim<Toy> {
    Sim::start_with(define, &INPUT, stubs())
}

/// A saga of these steps, whose output is 0.
pub fn steps(stubs: Stubs, lay_out: impl FnOnce(&mut Steps<Toy>)) -> Sim<Toy> {
    let define = |mut saga| {
        lay_out(&mut saga);
        saga.finish(|_| 0)
    };
    Sim::start_with(define, &INPUT, stubs)
}

/// The name of every request so far, with spaces between.
pub fn trace<S: Saga>(sim: &Sim<S>) -> String {
    sim.requests().iter().map(|request| &*request.name).collect::<Vec<_>>().join(" ")
}

/// An answer to the request that was sent at this index.
pub fn answer<S: Saga>(sim: &Sim<S>, index: usize, answer: Answer) -> Input {
    Input::Response(sim.requests()[index].response(answer))
}

pub fn transient() -> Answer {
    Answer::Failed(Fault::new(FaultKind::Transient, "busy"))
}

#[track_caller]
pub fn assert_stalled<S: Saga>(sim: &Sim<S>, words: &str) {
    let status = sim.status();
    assert!(status.reason().is_some_and(|reason| reason.contains(words)), "{status}");
}

pub fn no<T>(_: T) -> String {
    "no".into()
}

pub fn completed(output: u32) -> Option<Outcome<Toy>> {
    Some(Outcome::Completed(output))
}

pub fn compensated(cause: Cause<String>) -> Option<Outcome<Toy>> {
    Some(Outcome::Compensated(cause))
}

pub fn rejected() -> Option<Outcome<Toy>> {
    compensated(Cause::Rejected(no(())))
}

pub fn cancelled() -> Option<Outcome<Toy>> {
    compensated(Cause::Cancelled { reason: "stop".into() })
}

pub fn timed_out(step: Option<&str>) -> Option<Outcome<Toy>> {
    compensated(Cause::TimedOut { step: step.map(Into::into) })
}
