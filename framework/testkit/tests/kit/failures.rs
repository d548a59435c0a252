//! Each way in which an ordinary step, the pivot, an `ensure` and an undo can fail.

use amends_core::{Cause, Status};
use amends_testkit::{Mishap, Script, Sim};

use crate::toy::*;

#[test]
fn a_rejected_step_rolls_back_and_is_not_undone_itself() {
    let mut sim = toy(stubs().reject::<Hold>(no));
    assert_eq!((sim.run().outcome(), trace(&sim)), (rejected(), "book hold undo-book".into()));
}

#[test]
fn a_rejected_pivot_rolls_back() {
    let mut sim = toy(stubs().reject::<Pay>(no));
    assert_eq!(sim.run().outcome(), rejected());
    assert_eq!(trace(&sim), "book hold pay undo-hold undo-book");
}

#[test]
fn a_step_that_recovers_within_its_attempts_takes_effect_once() {
    use Mishap::*;
    for mishap in [Transient, Lost, AnswerLost, Interrupted, InDoubt] {
        let mut sim = toy(stubs());
        sim.on::<Hold>().times(2, mishap);
        assert_eq!(sim.settle().outcome(), completed(0), "{mishap:?}");
        assert_eq!(trace(&sim), "book hold hold hold pay mail");
    }
}

#[test]
fn a_step_that_keeps_failing_is_rolled_back_with_the_rest() {
    use Mishap::*;
    // An undo that finds its command begun runs it again to learn what it did, and then undoes it.
    for (mishap, undone) in [(Transient, 0), (Interrupted, 1), (InDoubt, 1)] {
        let mut sim = toy(stubs());
        sim.on::<Hold>().always(mishap);
        let cause = Cause::Failed { step: "hold".into(), reason: "a simulated error".into() };
        assert_eq!(sim.settle().outcome(), compensated(cause));
        assert_eq!(trace(&sim), "book hold hold hold undo-hold undo-book");
        assert_eq!(sim.undone::<Hold>().len(), undone, "{mishap:?}");
    }
}

#[test]
fn a_step_that_never_answers_is_rolled_back_with_the_rest() {
    for (mishap, undone) in [(Mishap::Lost, 0), (Mishap::AnswerLost, 1)] {
        let mut sim = toy(stubs());
        sim.on::<Hold>().always(mishap);
        assert_eq!(sim.settle().outcome(), timed_out(Some("hold")));
        assert_eq!(trace(&sim), "book hold hold hold undo-hold undo-book");
        assert_eq!(sim.undone::<Hold>().len(), undone, "{mishap:?}");
    }
}

#[test]
fn a_bug_in_a_step_stalls_the_saga_until_it_is_resumed() {
    let mut sim = toy(stubs());
    sim.on::<Hold>().times(1, Mishap::Bug);
    assert_stalled(sim.advance(HOUR), "hold: a simulated bug");
    assert_eq!(trace(&sim), "book hold");
    assert_eq!(sim.resume().run().outcome(), completed(0));
}

#[test]
fn a_step_that_is_stalled_on_a_bug_can_be_cancelled() {
    let mut sim = toy(stubs());
    sim.on::<Hold>().always(Mishap::Bug);
    assert_eq!(sim.run().cancel("stop"), Ok(()));
    assert_eq!(sim.run().outcome(), cancelled());
    assert_eq!(trace(&sim), "book hold undo-hold undo-book");
}

/// A request that the saga may not give up on.
struct Indispensable {
    name: &'static str,
    start: fn() -> Sim<Toy>,
    script: fn(&mut Sim<Toy>) -> &mut Script,
    end: Status,
}

fn indispensables() -> [Indispensable; 4] {
    let forward = || toy(stubs());
    let back = || {
        steps(stubs(), |saga| {
            saga.on_rollback(|_, _| Regret(0));
            saga.step(|_| Book(1));
            saga.check("never", |_| Err("no"));
        })
    };
    let (completed, compensated) = (|| Status::Completed, || Status::Compensated);
    [
        Indispensable { name: "pay", start: forward, script: Sim::on::<Pay>, end: completed() },
        Indispensable { name: "mail", start: forward, script: Sim::on::<Mail>, end: completed() },
        Indispensable {
            name: "undo-book",
            start: back,
            script: Sim::on_undo::<Book>,
            end: compensated(),
        },
        Indispensable {
            name: "regret",
            start: back,
            script: Sim::on::<Regret>,
            end: compensated(),
        },
    ]
}

fn attempts(sim: &Sim<Toy>, name: &str) -> usize {
    sim.requests().iter().filter(|request| *request.name == *name).count()
}

#[test]
fn a_pivot_an_ensure_or_an_undo_that_fails_or_is_silent_shows_as_stalled_and_is_asked_on() {
    use Mishap::*;
    for Indispensable { name, start, script, end } in indispensables() {
        for mishap in [Transient, Lost, AnswerLost, Interrupted, InDoubt] {
            let mut sim = start();
            script(&mut sim).always(mishap);
            assert_stalled(sim.settle(), name);
            assert_eq!(attempts(&sim, name), 3, "{name}, {mishap:?}");
            assert_stalled(sim.advance(HOUR), name);
            assert!(attempts(&sim, name) > 10, "{name}, {mishap:?}");
            script(&mut sim).mend();
            assert_eq!(sim.advance(HOUR).status(), end, "{name}, {mishap:?}");
        }
    }
}

#[test]
fn a_bug_in_a_pivot_an_ensure_or_an_undo_stalls_the_saga_until_it_is_resumed() {
    for Indispensable { name, start, script, end } in indispensables() {
        let mut sim = start();
        script(&mut sim).times(1, Mishap::Bug);
        assert_stalled(sim.advance(HOUR), &format!("{name}: a simulated bug"));
        assert_eq!(attempts(&sim, name), 1);
        assert_eq!(sim.resume().run().status(), end, "{name}");
    }
}

#[test]
fn a_cancel_does_not_move_a_stalled_pivot_ensure_or_undo() {
    for Indispensable { name, start, script, end } in indispensables() {
        let mut sim = start();
        script(&mut sim).always(Mishap::Bug);
        let before = trace(sim.run());
        assert_eq!(sim.cancel("stop").is_ok(), end == Status::Compensated, "{name}");
        assert_stalled(sim.run(), name);
        assert_eq!(trace(&sim), before);
    }
}
