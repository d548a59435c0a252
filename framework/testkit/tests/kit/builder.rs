//! What each construct of the builder does, forward and back.

use amends_core::graph::Graph;
use amends_core::{Cause, Retry, Status};
use amends_testkit::{Mishap, Sim};

use crate::toy::*;

#[test]
fn steps_run_in_order_and_read_the_input_the_key_and_earlier_replies() {
    let mut sim = defined(|mut saga| {
        let booked = saga.step(|s| Book(s.input + s.key().len() as u32));
        let (mut saga, paid) = saga.pivot(move |s| Pay(s[booked]));
        let mailed = saga.ensure(move |s| Mail(s[paid]));
        saga.finish(move |s| s[mailed])
    });
    assert_eq!((sim.status(), trace(&sim)), (Status::Running, "book".into()));
    assert_eq!(sim.run().outcome(), completed(INPUT + 4 + 300));
    assert_eq!(trace(&sim), "book pay mail");
}

#[test]
fn a_saga_with_no_steps_completes_at_once() {
    assert_eq!(defined(|saga| saga.finish(|s| s.input)).outcome(), completed(INPUT));
}

#[test]
fn a_fan_out_gives_its_replies_in_the_order_of_its_items() {
    let mut sim = defined(|mut saga| {
        let booked = saga.step_each(|_| vec![Book(1), Book(2), Book(3)]);
        saga.finish(move |s| u32::from(s[booked] == [101, 102, 103]))
    });
    sim.on::<Book>().times(1, Mishap::Transient);
    assert_eq!(sim.settle().outcome(), completed(1));
}

#[test]
fn an_empty_fan_out_sends_nothing() {
    let sim = steps(stubs(), |saga| _ = saga.step_each(|_| Vec::<Book>::new()));
    assert_eq!((sim.outcome(), sim.requests().len()), (completed(0), 0));
}

#[test]
fn a_fan_out_keeps_to_its_cap_forward_and_back() {
    let mut sim = steps(stubs().reject::<Hold>(no), |saga| {
        let booked = saga.step_each(|_| (0..5).map(Book).collect());
        saga.options(booked).in_flight(2);
        saga.step(|_| Hold(0));
    });
    assert_eq!(sim.sent::<Book>(), [Book(0), Book(1)]);
    sim.on_undo::<Book>().hold();
    assert_eq!(trace(sim.run()), "book book book book book hold undo-book undo-book");
    sim.on_undo::<Book>().mend();
    assert_eq!(sim.run().outcome(), rejected());
    assert_eq!(sim.undone::<Book>().len(), 5);
}

#[test]
fn a_rejected_item_stops_its_fan_out_and_only_what_took_effect_is_undone() {
    let stubs = stubs().answer(|Book(n)| if n == 1 { Err(no(())) } else { Ok(n) });
    let mut sim = steps(stubs, |saga| {
        let booked = saga.step_each(|_| (0..9).map(Book).collect());
        saga.options(booked).in_flight(2);
    });
    assert_eq!(sim.run().outcome(), rejected());
    assert_eq!(trace(&sim), "book book book undo-book undo-book");
    assert_eq!(sim.undone::<Book>(), [Book(0), Book(2)]);
}

#[test]
fn a_join_starts_both_branches_and_waits_for_both() {
    let mut sim = defined(|mut saga| {
        let (a, b) = saga.join(|saga| saga.step(|_| Book(1)), |saga| saga.step(|_| Hold(2)));
        saga.finish(move |s| s[a] + s[b])
    });
    sim.on::<Book>().hold();
    assert_eq!(sim.run().in_effect::<Hold>(), [Hold(2)]);
    assert_eq!(sim.outcome(), None);
    sim.on::<Book>().mend();
    assert_eq!(sim.run().outcome(), completed(203));
}

#[test]
fn parallel_branches_are_undone_side_by_side_and_before_what_precedes_them() {
    let mut sim = steps(stubs().reject::<Look>(no), |saga| {
        saga.on_rollback(|_, _| Regret(0));
        saga.join(|saga| saga.step(|_| Book(1)), |saga| saga.step(|_| Hold(2)));
        saga.step(|_| Look(3));
    });
    sim.on_undo::<Book>().hold();
    assert_eq!(trace(sim.run()), "book hold look undo-book undo-hold");
    assert_eq!((sim.status(), sim.undone::<Hold>()), (Status::Compensating, vec![Hold(2)]));
    sim.on_undo::<Book>().mend();
    assert!(trace(sim.run()).ends_with("undo-hold regret"));
}

#[test]
fn a_when_runs_its_body_only_if_its_condition_holds() {
    for (taken, output, sent) in [(true, 101, "book"), (false, 0, "")] {
        let mut sim = defined(|mut saga| {
            let booked = saga.when(move |_| taken, |saga| saga.step(|_| Book(1)));
            saga.finish(move |s| s[booked].unwrap_or(0))
        });
        assert_eq!((sim.run().outcome(), trace(&sim)), (completed(output), sent.into()));
    }
}

#[test]
fn a_failed_check_undoes_in_reverse_and_passes_over_what_only_read_or_was_skipped() {
    let mut sim = steps(stubs(), |saga| {
        saga.step(|_| Book(1));
        saga.check("fine", |_| Ok::<_, String>(()));
        saga.step(|_| Look(2));
        saga.when(|_| true, |saga| saga.step(|_| Hold(3)));
        saga.when(|_| false, |saga| saga.on_rollback(|_, _| Regret(0)));
        saga.check("never", |_| Err("no"));
        saga.step(|_| Book(4));
    });
    assert_eq!(sim.run().outcome(), rejected());
    assert_eq!(trace(&sim), "book look hold undo-hold undo-book");
}

#[test]
fn on_rollback_runs_in_its_place_with_the_cause_and_only_if_it_was_passed() {
    let mut sim = steps(stubs().reject::<Look>(no), |saga| {
        saga.step(|_| Book(1));
        saga.on_rollback(|_, cause| Regret(u32::from(*cause == Cause::Rejected(no(())))));
        saga.step(|_| Hold(2));
        saga.step(|_| Look(3));
        saga.on_rollback(|_, _| Regret(9));
    });
    assert_eq!(trace(sim.run()), "book hold look undo-hold regret undo-book");
    assert_eq!(sim.sent::<Regret>(), [Regret(1)]);
}

#[test]
fn on_rollback_sends_nothing_in_a_saga_that_completes() {
    let mut sim = steps(stubs(), |saga| saga.on_rollback(|_, _| Regret(0)));
    assert_eq!((sim.run().outcome(), sim.requests().len()), (completed(0), 0));
}

#[test]
fn options_override_the_timeout_and_the_attempts_of_one_step() {
    let mut sim = steps(stubs(), |saga| {
        let booked = saga.step(|_| Book(1));
        saga.options(booked).timeout(HOUR).retry(Retry::attempts(1));
    });
    sim.on::<Book>().always(Mishap::Lost);
    assert_eq!((sim.settle().outcome(), sim.elapsed()), (timed_out(Some("book")), HOUR));
}

#[test]
fn an_undo_carries_the_command_and_its_reply() {
    let mut sim = toy(stubs().reject::<Hold>(no));
    assert_eq!(sim.run().requests()[2].body, r#"{"command":1,"reply":101}"#);
}

#[test]
fn the_history_tells_the_story() {
    let mut sim = toy(stubs().reject::<Hold>(no));
    let history: Vec<_> = sim.run().history().iter().map(ToString::to_string).collect();
    let story = r#"started; book: sent; book: replied; hold: sent; hold: rejected; rolling back, rejected: "no"; book: undone; compensated"#;
    assert_eq!(history.join("; "), story);
}

#[test]
fn every_mistake_of_a_definition_is_reported_at_once() {
    let graph = Graph::define::<Toy>(|mut saga| {
        let booked = saga.step(|_| Book(1));
        saga.options(booked).timeout(Default::default()).retry(Retry::attempts(0)).in_flight(0);
        saga.finish(|_| 0)
    });
    assert_eq!(graph.err().map(|error| error.mistakes.len()), Some(3));
}

#[test]
fn a_step_precedes_those_after_it_but_not_those_beside_it() {
    let graph = Graph::define::<Toy>(|mut saga| {
        saga.step(|_| Book(0));
        saga.join(
            |saga| saga.when(|_| true, |saga| (saga.step(|_| Book(1)), saga.step(|_| Book(2)))),
            |saga| saga.step(|_| Book(3)),
        );
        saga.step(|_| Book(4));
        saga.finish(|_| 0)
    });
    let graph = graph.unwrap();
    let ids: Vec<_> = graph.calls().map(|(id, _)| id).collect();
    let after = |&a| (0..5).filter(|&b| graph.precedes(a, ids[b])).collect::<Vec<_>>();
    let expected: [&[usize]; 5] = [&[1, 2, 3, 4], &[2, 4], &[4], &[4], &[]];
    assert_eq!(ids.iter().map(after).collect::<Vec<_>>(), expected);
}

#[test]
#[should_panic(expected = "the saga sent book, which has no stub")]
fn a_command_with_no_stub_is_named() {
    Sim::<Toy>::start(&INPUT, Default::default()).run();
}
