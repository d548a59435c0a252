//! The typed language in which a saga is written.

mod draft;
mod erase;
mod options;
mod phase;
mod slot;

use std::marker::PhantomData;
use std::time::Duration;

use self::draft::Draft;
pub use self::options::StepOptions;
pub use self::phase::{AfterPivot, BeforePivot, CanRollBack, PastPivot};
pub use self::slot::{Conditional, Scope, Slot};
use crate::contract::{NeverRejected, RejectsAs, Reversible};
use crate::graph::{Call, Graph, Kind, Role};
use crate::id::StepId;
use crate::{Cause, Command, Saga, Signal, json};

/// Lays out a saga's steps, in the order in which they run.
///
/// Each step gives a [`Slot`], with which later steps read its result from their [`Scope`].
/// Closures run in the orchestrator and should be quick; what they decide is recorded.
///
/// ```
/// use amends_core::{Command, Definition, Never, Permanent, Saga, Steps, Undoable};
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize)]
/// struct HoldSeat(String);
///
/// impl Command for HoldSeat {
///     const NAME: &str = "hold-seat";
///     const PARTICIPANT: &str = "box-office";
///     type Reply = u32;
///     type Rejection = String;
///     type Effect = Undoable;
/// }
///
/// #[derive(Serialize, Deserialize)]
/// struct PrintTicket(u32);
///
/// impl Command for PrintTicket {
///     const NAME: &str = "print-ticket";
///     const PARTICIPANT: &str = "box-office";
///     type Reply = ();
///     type Rejection = Never;
///     type Effect = Permanent;
/// }
///
/// struct BuyTicket;
///
/// impl Saga for BuyTicket {
///     const NAME: &str = "buy-ticket";
///     const VERSION: u32 = 1;
///     type Input = String;
///     type Output = u32;
///     type Rejection = String;
///
///     fn define(mut saga: Steps<Self>) -> Definition<Self> {
///         let seat = saga.step(|s| HoldSeat(s.input.clone()));
///         let (saga, _) = saga.pivot(move |s| PrintTicket(s[seat]));
///         saga.finish(move |s| s[seat])
///     }
/// }
/// # assert_eq!(amends_core::graph::Graph::of::<BuyTicket>().unwrap().calls().count(), 2);
/// ```
pub struct Steps<S: Saga, P = BeforePivot> {
    draft: Draft,
    marker: PhantomData<fn() -> (S, P)>,
}

/// A saga's steps, complete. [`Steps::finish`] makes one.
pub struct Definition<S> {
    pub(crate) compiled: Result<Graph, Vec<String>>,
    marker: PhantomData<fn() -> S>,
}

impl<S: Saga> Steps<S> {
    pub(crate) fn new() -> Self {
        Self { draft: Draft::new::<S>(), marker: PhantomData }
    }
}

impl<S: Saga, P> Steps<S, P> {
    /// Sends a command and waits for its reply. A rollback undoes it.
    pub fn step<C>(
        &mut self,
        command: impl Fn(&Scope<'_, S>) -> C + Send + Sync + 'static,
    ) -> Slot<C::Reply>
    where
        P: CanRollBack,
        C: Command<Effect: Reversible, Rejection: RejectsAs<S::Rejection>>,
    {
        let step = self.draft.call(erase::single(Role::Ordinary, command));
        self.draft.slot(step, erase::reply::<C>(step))
    }

    /// Sends a command for each item, 64 at a time unless [`StepOptions::in_flight`] says
    /// otherwise. The replies are in the items' order. A rollback undoes each item that was sent.
    pub fn step_each<C>(
        &mut self,
        commands: impl Fn(&Scope<'_, S>) -> Vec<C> + Send + Sync + 'static,
    ) -> Slot<Vec<C::Reply>>
    where
        P: CanRollBack,
        C: Command<Effect: Reversible, Rejection: RejectsAs<S::Rejection>>,
    {
        let call = Call { fans_out: true, ..erase::call(Role::Ordinary, move |s| Ok(commands(s))) };
        let step = self.draft.call(call);
        self.draft.slot(step, erase::replies::<C>(step))
    }

    /// Runs two branches side by side, and goes on when both are done. They are undone side by
    /// side too.
    pub fn join<A, B>(
        &mut self,
        left: impl FnOnce(&mut Self) -> A,
        right: impl FnOnce(&mut Self) -> B,
    ) -> (A, B) {
        let ((left, a), (right, b)) = (self.branch(left), self.branch(right));
        self.draft.push("join", Kind::Join(vec![left, right]));
        (a, b)
    }

    /// Runs `body` only if `condition` holds. A `Slot<T>` from inside is a `Slot<Option<T>>` outside.
    pub fn when<T: Conditional>(
        &mut self,
        condition: impl Fn(&Scope<'_, S>) -> bool + Send + Sync + 'static,
        body: impl FnOnce(&mut Self) -> T,
    ) -> T::Outside {
        let (body, inside) = self.branch(body);
        let condition = erase::closure(move |s| Ok(condition(s)));
        let step = self.draft.push("when", Kind::When { condition, body });
        inside.outside(self, step)
    }

    /// Rolls back with the error as the saga's rejection, unless `check` passes.
    pub fn check<E>(
        &mut self,
        name: &str,
        check: impl Fn(&Scope<'_, S>) -> Result<(), E> + Send + Sync + 'static,
    ) where
        P: CanRollBack,
        S::Rejection: From<E>,
    {
        let encode = |error: E| json::encode("the rejection", &S::Rejection::from(error));
        let check = erase::closure(move |s| Ok(check(s).err().map(encode).transpose()?));
        self.draft.push(name, Kind::Check(check));
    }

    /// Waits for a signal, and rolls back if none comes within `timeout`. A signal that came
    /// before the saga got here counts.
    pub fn wait<G: Signal>(&mut self, timeout: Duration) -> Slot<G>
    where
        P: CanRollBack,
    {
        self.draft.check_name("the signal name", G::NAME);
        let check_signal = |json: &[u8]| erase::validate::<G>("the signal", json);
        let step = self.draft.push(G::NAME, Kind::Wait { timeout, check_signal });
        self.draft.slot(step, erase::signal::<G>(step))
    }

    /// Sends a command when a rollback gets back to this point: after the steps below it are
    /// undone, and before those above it are.
    pub fn on_rollback<C>(
        &mut self,
        command: impl Fn(&Scope<'_, S>, &Cause<S::Rejection>) -> C + Send + Sync + 'static,
    ) where
        P: CanRollBack,
        C: Command<Rejection: NeverRejected>,
    {
        let command = move |s: &Scope<'_, S>| Ok(vec![command(s, &s.cause()?)]);
        self.draft.call(erase::unrejectable(Role::OnRollback, command));
    }

    /// Rolls back a saga that has neither ended nor sent its pivot this long after its start.
    pub fn deadline(&mut self, deadline: Duration)
    where
        P: CanRollBack,
    {
        self.draft.graph.deadline = Some(deadline);
    }

    /// Sends the command that decides. If it is rejected the saga rolls back; once it has been
    /// sent, nothing else can roll the saga back. It is asked until it answers.
    pub fn pivot<C>(
        mut self,
        command: impl Fn(&Scope<'_, S>) -> C + Send + Sync + 'static,
    ) -> (Steps<S, AfterPivot>, Slot<C::Reply>)
    where
        P: CanRollBack,
        C: Command<Rejection: RejectsAs<S::Rejection>>,
    {
        let step = self.draft.call(erase::single(Role::Pivot, command));
        self.draft.graph.pivot = Some(step);
        let reply = self.draft.slot(step, erase::reply::<C>(step));
        (Steps { draft: self.draft, marker: PhantomData }, reply)
    }

    /// Sends a command after the pivot, and tries until it succeeds.
    pub fn ensure<C>(
        &mut self,
        command: impl Fn(&Scope<'_, S>) -> C + Send + Sync + 'static,
    ) -> Slot<C::Reply>
    where
        P: PastPivot,
        C: Command<Rejection: NeverRejected>,
    {
        let call = erase::unrejectable(Role::Ensure, move |s| Ok(vec![command(s)]));
        let step = self.draft.call(call);
        self.draft.slot(step, erase::reply::<C>(step))
    }

    /// Sets the timeout, the retries or the cap of the step that gave `slot`.
    pub fn options<T>(&mut self, slot: Slot<T>) -> StepOptions<'_> {
        StepOptions::new(&mut self.draft, slot.step)
    }

    /// Ends the saga with its output.
    pub fn finish(
        mut self,
        output: impl Fn(&Scope<'_, S>) -> S::Output + Send + Sync + 'static,
    ) -> Definition<S> {
        let output = erase::closure(move |s| Ok(json::encode("the output", &output(s))?));
        self.draft.push("finish", Kind::Finish(output));
        Definition { compiled: self.draft.compile(), marker: PhantomData }
    }

    /// Collects the steps that `body` adds into a sequence of their own.
    fn branch<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> (Vec<StepId>, T) {
        let outer = std::mem::take(&mut self.draft.graph.root);
        let value = body(self);
        (std::mem::replace(&mut self.draft.graph.root, outer), value)
    }
}
