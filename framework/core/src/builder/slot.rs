use std::any::Any;
use std::cell::OnceCell;
use std::marker::PhantomData;
use std::ops::Index;
use std::sync::Arc;

use super::Steps;
use crate::contract::Rejection;
use crate::graph::{Facts, Reader};
use crate::guard::abandon;
use crate::id::StepId;
use crate::state::Progress;
use crate::{Cause, Saga, json};

const FOREIGN: &str = "a slot of another definition was read";

/// A token for the result of a step. Later steps read the result as `s[slot]`.
pub struct Slot<T> {
    pub(super) step: StepId,
    reader: usize,
    marker: PhantomData<fn() -> T>,
}

impl<T> Slot<T> {
    pub(super) fn new(step: StepId, reader: usize) -> Self {
        Self { step, reader, marker: PhantomData }
    }

    fn read(self, facts: Facts<'_>) -> Result<Box<dyn Any>, String> {
        facts.readers.get(self.reader).ok_or(FOREIGN)?(facts)
    }
}

impl<T> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slot<T> {}

/// What a step's closure sees: the saga's input, and earlier results by their [`Slot`].
pub struct Scope<'a, S: Saga> {
    /// What the saga was started with.
    pub input: S::Input,
    facts: Facts<'a>,
    /// Each slot's value, decoded when it is first read.
    values: Vec<OnceCell<Box<dyn Any>>>,
}

impl<'a, S: Saga> Scope<'a, S> {
    pub(super) fn new(facts: Facts<'a>) -> Result<Self, String> {
        let input = json::decode("the stored input", facts.state.input())?;
        Ok(Self { input, facts, values: facts.readers.iter().map(|_| OnceCell::new()).collect() })
    }

    /// The key that the saga was started with.
    pub fn key(&self) -> &str {
        &self.facts.state.saga().key
    }

    pub(super) fn cause(&self) -> Result<Cause<S::Rejection>, String> {
        let cause = self.facts.state.cause().ok_or("the saga is not rolling back")?;
        Ok(cause.try_map(S::Rejection::decode)?)
    }
}

impl<S: Saga, T: 'static> Index<Slot<T>> for Scope<'_, S> {
    type Output = T;

    /// If the stored result no longer decodes, the closure is abandoned and the saga stalls.
    fn index(&self, slot: Slot<T>) -> &T {
        let decode = || slot.read(self.facts).unwrap_or_else(|reason| abandon(reason));
        let value = self.values.get(slot.reader).map(|value| value.get_or_init(decode));
        value.and_then(|value| value.downcast_ref()).unwrap_or_else(|| abandon(FOREIGN.into()))
    }
}

/// What the body of a [`when`](Steps::when) can return: nothing, a slot or a pair of these.
#[diagnostic::on_unimplemented(
    message = "the body of `when` cannot return `{Self}`",
    note = "return nothing, a slot, or a pair of these"
)]
pub trait Conditional {
    /// The same, for steps that run whether or not the body did.
    type Outside;

    #[doc(hidden)]
    fn outside<S: Saga, P>(self, saga: &mut Steps<S, P>, when: StepId) -> Self::Outside;
}

impl Conditional for () {
    type Outside = ();

    fn outside<S: Saga, P>(self, _: &mut Steps<S, P>, _: StepId) {}
}

impl<T: 'static> Conditional for Slot<T> {
    type Outside = Slot<Option<T>>;

    fn outside<S: Saga, P>(self, saga: &mut Steps<S, P>, when: StepId) -> Self::Outside {
        let reader: Reader = Arc::new(move |facts| {
            if *facts.state.progress(when) != Progress::Decided(true) {
                return Ok(Box::new(None::<T>));
            }
            Ok(Box::new(Some(*self.read(facts)?.downcast::<T>().map_err(|_| FOREIGN)?)))
        });
        saga.draft.slot(self.step, reader)
    }
}

impl<A: Conditional, B: Conditional> Conditional for (A, B) {
    type Outside = (A::Outside, B::Outside);

    fn outside<S: Saga, P>(self, saga: &mut Steps<S, P>, when: StepId) -> Self::Outside {
        (self.0.outside(saga, when), self.1.outside(saga, when))
    }
}
