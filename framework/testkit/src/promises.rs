//! The checker. It knows the definition's order, the status that the saga reports and the ledger
//! of what really happened. It reads neither the saga's records nor the inboxes.

use std::fmt;

use amends_core::Status;
use amends_core::graph::Role;
use amends_core::id::CallKey;
use amends_core::machine::Actions;
use amends_core::message::Request;
use amends_core::state::StateError;

use crate::world::{Account, Deed, World};

/// Something that must always hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// Once the faults stop the saga ends, and its end is final.
    Ends,
    /// No command or undo takes effect twice, and every attempt carries the same command.
    Once,
    /// Every command of a completed saga is in effect.
    NothingMissing,
    /// No command of a compensated saga is in effect, then or later.
    NothingLeftBehind,
    /// A command is sent only when those before it have taken effect.
    StepOrder,
    /// A step is undone only when nothing more can happen to the steps after it.
    UndoOrder,
    /// Once the pivot is sent, only its rejection rolls the saga back.
    NoGuessedPivot,
    /// A restart finds the saga as it was.
    Durable,
    /// An invariant given to [`Explorer::invariant`](crate::Explorer::invariant).
    Invariant,
}

/// A rule that was broken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which one.
    pub rule: Rule,
    /// How.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is broken: {}", self.rule, self.detail)
    }
}

impl Rule {
    pub(crate) fn broken(self, detail: impl Into<String>) -> Result<(), Violation> {
        Err(Violation { rule: self, detail: detail.into() })
    }
}

/// Checks a request before the ledger has it.
pub(crate) fn check_request(
    world: &World,
    request: &Request,
    resending: bool,
) -> Result<(), Violation> {
    let key = request.call.key;
    let Some(earlier) = world.ledger.account(key).filter(|account| !key.undo || account.undo_sent)
    else {
        return check_step_order(world, key);
    };
    if !key.undo && earlier.command != request.body {
        return Rule::Once.broken(format!("{} changed between attempts", world.name(key)));
    }
    if request.attempt == 1 && !resending {
        return Rule::Ends.broken(format!("{} was begun all over again", world.name(key)));
    }
    Ok(())
}

fn check_step_order(world: &World, key: CallKey) -> Result<(), Violation> {
    if key.undo || is_on_rollback(world, key) {
        return Ok(());
    }
    let unfinished = |earlier: CallKey, account: &Account| {
        !account.is_in_effect() && world.graph().precedes(earlier.step, key.step)
    };
    find(world, unfinished).map_or(Ok(()), |earlier| {
        Rule::StepOrder.broken(format!("{} was sent before {earlier} was done", world.name(key)))
    })
}

/// Checks what a handler did to the command `key`, once the ledger has it.
pub(crate) fn check_deed(world: &World, key: CallKey, deed: Deed) -> Result<(), Violation> {
    let repeated = |_, account: &Account| {
        account.applied + u8::from(account.rejected) > 1 || account.undone > account.applied
    };
    if let Some(name) = find(world, repeated) {
        return Rule::Once.broken(format!("{name} ran twice, or was undone more than it ran"));
    }
    if deed == Deed::Rejected || is_read_only(world, key) {
        return Ok(());
    }
    check_status(world, &world.status())?;
    let turned = |earlier: CallKey, account: &Account| {
        is_turned(world, earlier, account) && world.graph().precedes(earlier.step, key.step)
    };
    find(world, turned).map_or(Ok(()), |earlier| {
        let name = world.name(CallKey { undo: deed == Deed::Undone, ..key });
        Rule::UndoOrder.broken(format!("{name} took effect after the rollback reached {earlier}"))
    })
}

/// Checks what the saga says of itself after a transition.
pub(crate) fn check_transition(world: &World, before: &Status) -> Result<(), Violation> {
    let status = world.status();
    if before.has_ended() && status != *before {
        return Rule::Ends.broken(format!("the saga was {before}, and is now {status}"));
    }
    let unrefused_pivot =
        |key, account: &Account| world.call(key).role == Role::Pivot && !account.rejected;
    if let Some(pivot) = find(world, unrefused_pivot)
        && (matches!(status, Status::Compensating | Status::Compensated)
            || find(world, |key, account| is_turned(world, key, account)).is_some())
    {
        return Rule::NoGuessedPivot.broken(format!("rolling back, but {pivot} was not rejected"));
    }
    check_status(world, &status)
}

fn check_status(world: &World, status: &Status) -> Result<(), Violation> {
    // A command of `on_rollback` belongs to a compensated saga, as the others do to a completed one.
    let missing = |key, account: &Account| {
        !account.is_in_effect() && is_on_rollback(world, key) == (*status == Status::Compensated)
    };
    let left = |key, account: &Account| {
        account.is_in_effect() && !is_on_rollback(world, key) && !is_read_only(world, key)
    };
    if status.has_ended()
        && let Some(name) = find(world, missing)
    {
        return Rule::NothingMissing.broken(format!("{status}, but {name} is not in effect"));
    }
    if *status == Status::Compensated
        && let Some(name) = find(world, left)
    {
        return Rule::NothingLeftBehind.broken(format!("{status}, but {name} is in effect"));
    }
    Ok(())
}

/// Checks a world in which nothing more happens without a fault.
pub(crate) fn check_at_rest(world: &World) -> Result<(), Violation> {
    let home = world.status();
    for (party, state) in world.states() {
        let (status, party) = (state.status(), world.parties[party].name());
        match world.parties.len() {
            _ if status.has_ended() && status == home => {}
            1 => Rule::Ends.broken(format!("nothing more happens, and the saga is {status}"))?,
            _ => Rule::Ends
                .broken(format!("nothing more happens, and the saga is {status} at {party}"))?,
        }
    }
    Ok(())
}

/// Checks that a party has not dead-lettered another's event.
pub(crate) fn check_event_taken<T>(
    name: &str,
    verdict: &Result<T, impl fmt::Display>,
) -> Result<(), Violation> {
    verdict
        .as_ref()
        .err()
        .map_or(Ok(()), |why| Rule::Ends.broken(format!("{name} is refused: {why}")))
}

/// Checks that the saga does not ask without end. A fault costs it one attempt, and another if
/// it is resumed while that one is out.
pub(crate) fn check_attempt(world: &World, request: &Request, faults: u8) -> Result<(), Violation> {
    if request.attempt <= 1 + 2 * u32::from(faults) {
        return Ok(());
    }
    Rule::Ends
        .broken(format!("{} is still asked for after the faults", world.name(request.call.key)))
}

/// Checks that a transition which sends anything is written, as only then is it sent.
pub(crate) fn check_written(actions: &Actions, is_changed: bool) -> Result<(), Violation> {
    if is_changed || (actions.requests.is_empty() && actions.events.is_empty()) {
        return Ok(());
    }
    Rule::Durable.broken("messages were sent with no write")
}

/// Checks whether the stored state was read back as it was.
pub(crate) fn check_reload(unchanged: Result<bool, StateError>) -> Result<(), Violation> {
    match unchanged {
        Ok(true) => Ok(()),
        Ok(false) => Rule::Durable.broken("the stored state is not the one that was in memory"),
        Err(error) => Rule::Durable.broken(error.to_string()),
    }
}

/// The name of the first command whose account is `wrong`.
fn find(world: &World, wrong: impl Fn(CallKey, &Account) -> bool) -> Option<String> {
    world
        .ledger
        .accounts()
        .find(|(key, account)| wrong(*key, account))
        .map(|(key, _)| world.name(key))
}

/// Whether the rollback has got back to this command.
fn is_turned(world: &World, key: CallKey, account: &Account) -> bool {
    account.undo_sent || is_on_rollback(world, key)
}

fn is_on_rollback(world: &World, key: CallKey) -> bool {
    world.call(key).role == Role::OnRollback
}

fn is_read_only(world: &World, key: CallKey) -> bool {
    let call = world.call(key);
    call.role == Role::Ordinary && call.undo.is_none()
}
