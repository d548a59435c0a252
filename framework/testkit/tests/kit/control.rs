//! Starts, signals, cancels and resumes, and closures that panic.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use amends_core::Status;
use amends_core::machine::{Input, Refusal};
use amends_core::message::SentSignal;
use amends_testkit::{Mishap, Sim};

use crate::toy::*;

/// Books, then waits twice. Its output has the first signal in the tens, the second in the ones.
fn waiting() -> Sim<Toy> {
    defined(|mut saga| {
        saga.step(|_| Book(1));
        let (first, second) = (saga.wait::<Go>(HOUR), saga.wait::<Go>(HOUR));
        saga.finish(move |s| s[first].0 * 10 + s[second].0)
    })
}

fn raw_signal(name: &str, body: &'static str) -> Input {
    Input::Signal(SentSignal { id: Default::default(), name: name.into(), body: body.into() })
}

#[test]
fn a_repeated_start_changes_nothing_and_one_with_other_input_is_refused() {
    let mut sim = toy(stubs());
    assert_eq!(sim.tell(&Input::Start(INPUT.to_string().into())), Ok(()));
    assert_eq!(sim.tell(&Input::Start("8".into())), Err(Refusal::OtherInput));
    assert_eq!(trace(&sim), "book");
}

#[test]
fn early_signals_are_kept_and_heard_in_order() {
    let mut sim = waiting();
    assert_eq!((sim.signal(&Go(1)), sim.signal(&Go(2))), (Ok(()), Ok(())));
    assert_eq!(sim.restart().run().outcome(), completed(12));
}

#[test]
fn a_signal_that_is_delivered_twice_is_heard_once() {
    let mut sim = waiting();
    for _ in 0..2 {
        assert_eq!(sim.run().tell(&raw_signal("go", "1")), Ok(()));
    }
    assert_eq!(sim.outcome(), None);
    sim.signal(&Go(2)).unwrap();
    assert_eq!(sim.outcome(), completed(12));
    assert_eq!(sim.tell(&raw_signal("go", "1")), Ok(()));
}

#[test]
fn a_signal_that_is_unknown_unreadable_or_too_late_is_refused() {
    let mut sim = waiting();
    assert_eq!(sim.tell(&raw_signal("halt", "1")), Err(Refusal::UnknownSignal("halt".into())));
    assert!(matches!(sim.tell(&raw_signal("go", "[]")), Err(Refusal::Payload(_))));
    assert_eq!(sim.settle().outcome(), timed_out(Some("go")));
    assert_eq!(sim.signal(&Go(1)), Err(Refusal::NotWaiting));
}

#[test]
fn a_signal_for_a_wait_that_was_skipped_is_refused() {
    let mut sim = steps(stubs(), |saga| {
        saga.when(|_| false, |saga| saga.wait::<Go>(HOUR));
        saga.step(|_| Book(1));
    });
    assert_eq!(sim.signal(&Go(1)), Err(Refusal::NotWaiting));
    assert_eq!(sim.status(), Status::Running);
}

#[test]
fn a_cancel_hears_out_the_attempt_that_is_out_and_then_undoes_it() {
    let mut sim = toy(stubs());
    assert_eq!((sim.cancel("stop"), sim.cancel("again")), (Ok(()), Ok(())));
    assert_eq!((sim.status(), trace(&sim)), (Status::Compensating, "book".into()));
    assert_eq!((sim.run().outcome(), sim.undone()), (cancelled(), vec![Book(1)]));
}

#[test]
fn a_cancelled_saga_does_not_ask_again_for_an_attempt_that_is_lost() {
    let mut sim = toy(stubs());
    sim.on::<Book>().always(Mishap::Lost);
    sim.cancel("stop").unwrap();
    assert_eq!((sim.settle().outcome(), sim.elapsed()), (cancelled(), TIMEOUT));
    assert_eq!(trace(&sim), "book undo-book");
}

#[test]
fn a_cancel_ends_a_wait() {
    let mut sim = waiting();
    sim.run().cancel("stop").unwrap();
    assert_eq!(sim.run().outcome(), cancelled());
}

#[test]
fn a_cancel_is_refused_once_the_pivot_is_sent() {
    let mut sim = toy(stubs());
    sim.on::<Pay>().hold();
    assert_eq!(sim.run().cancel("stop"), Err(Refusal::PastPivot));
    sim.on::<Pay>().mend();
    assert_eq!(sim.run().outcome(), completed(0));
    assert_eq!(sim.cancel("stop"), Err(Refusal::PastPivot));
}

#[test]
fn a_resume_does_nothing_to_a_saga_that_is_not_stalled() {
    let mut sim = toy(stubs());
    let before = sim.stored().clone();
    assert_eq!((sim.resume().stored().clone(), trace(&sim)), (before, "book".into()));
}

#[test]
fn a_resume_asks_at_once_and_with_fresh_patience() {
    let mut sim = toy(stubs());
    sim.on::<Pay>().always(Mishap::Transient);
    assert_eq!(sim.settle().resume().run().status(), Status::Running);
    assert_eq!(trace(&sim), "book hold pay pay pay pay");
    assert_eq!(trace(sim.settle()), "book hold pay pay pay pay pay pay");
}

#[test]
fn each_closure_that_panics_stalls_the_saga_until_it_is_mended_and_resumed() {
    for place in ["book", "when", "sound", "regret", "finish"] {
        let broken = Arc::new(AtomicBool::new(true));
        let trap = |here: &'static str| {
            let broken = broken.clone();
            move || assert!(here != place || !broken.load(Ordering::Relaxed), "boom")
        };
        let mut sim = defined(|mut saga| {
            let [book, when, sound, regret, finish] =
                ["book", "when", "sound", "regret", "finish"].map(trap);
            saga.on_rollback(move |_, _| (regret(), Regret(0)).1);
            saga.step(move |_| (book(), Book(1)).1);
            saga.when(move |_| (when(), true).1, |_| ());
            saga.check("sound", move |_| {
                (sound(), if place == "regret" { Err("no") } else { Ok(()) }).1
            });
            saga.finish(move |_| (finish(), 0).1)
        });
        let reason = format!("{place}: panicked: boom");
        assert_stalled(sim.run().restart().resume(), &reason);
        broken.store(false, Ordering::Relaxed);
        assert_stalled(sim.advance(HOUR), &reason);
        let end = if place == "regret" { rejected() } else { completed(0) };
        assert_eq!(sim.resume().run().outcome(), end);
    }
}

#[test]
fn a_saga_whose_pivot_closure_panics_can_still_be_cancelled() {
    let mut sim = defined(|mut saga| {
        saga.step(|_| Book(1));
        saga.pivot::<Pay>(|_| panic!("boom")).0.finish(|_| 0)
    });
    assert_stalled(sim.run(), "pay: panicked: boom");
    sim.cancel("stop").unwrap();
    assert_eq!((sim.run().outcome(), trace(&sim)), (cancelled(), "book undo-book".into()));
}
