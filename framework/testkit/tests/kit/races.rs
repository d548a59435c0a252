//! Answers that come late, twice, out of turn or malformed.

use amends_core::id::RunId;
use amends_core::machine::{Input, Refusal};
use amends_core::message::Answer;
use amends_core::{Happening, Status};
use amends_testkit::{Mishap, Sim};

use crate::toy::*;

/// The toy saga, whose first command waits in its queue.
fn held() -> Sim<Toy> {
    let mut sim = toy(stubs());
    sim.on::<Book>().hold();
    sim
}

fn failed_attempts(sim: &Sim<Toy>) -> Vec<u32> {
    let attempt =
        |what| if let Happening::Setback { attempt, .. } = what { Some(attempt) } else { None };
    sim.history().into_iter().filter_map(|entry| attempt(entry.what)).collect()
}

#[test]
fn a_failure_report_counts_once_however_often_it_comes() {
    let mut sim = held();
    for _ in 0..5 {
        sim.tell(&answer(&sim, 0, transient())).unwrap();
    }
    assert_eq!((failed_attempts(&sim), sim.status()), (vec![1], Status::Running));
}

#[test]
fn a_failure_report_counts_only_against_the_attempt_that_it_names() {
    let mut sim = held();
    sim.tell(&answer(&sim, 0, transient())).unwrap();
    sim.advance(SECOND);
    sim.tell(&answer(&sim, 0, transient())).unwrap();
    assert_eq!(failed_attempts(&sim), [1]);
    sim.tell(&answer(&sim, 1, transient())).unwrap();
    assert_eq!(failed_attempts(&sim), [1, 2]);
}

#[test]
fn a_failure_report_adds_nothing_to_an_attempt_that_has_timed_out() {
    let mut sim = held();
    sim.advance(TIMEOUT);
    sim.tell(&answer(&sim, 0, transient())).unwrap();
    assert_eq!(failed_attempts(&sim), [1]);
}

#[test]
fn a_report_from_before_a_resume_does_not_count_after_it() {
    let mut sim = toy(stubs());
    sim.on::<Book>().times(1, Mishap::Bug);
    sim.run().resume();
    sim.tell(&answer(&sim, 0, transient())).unwrap();
    assert_eq!((failed_attempts(&sim), sim.requests()[1].attempt), (vec![1], 2));
}

#[test]
fn a_late_reply_to_an_earlier_attempt_settles_the_step() {
    for waited in [TIMEOUT, TIMEOUT * 2] {
        let mut sim = held();
        sim.advance(waited).on::<Book>().mend();
        assert_eq!((sim.run().outcome(), sim.elapsed()), (completed(0), waited));
    }
}

#[test]
fn every_attempt_has_the_same_id_and_bytes() {
    let mut sim = held();
    let [first, second] = sim.advance(TIMEOUT * 2).requests() else { panic!("not two attempts") };
    assert_eq!((first.call, &first.body), (second.call, &second.body));
    assert_eq!((first.attempt, second.attempt), (1, 2));
}

#[test]
fn a_command_that_is_overtaken_by_its_undo_never_runs() {
    let mut sim = held();
    assert_eq!(sim.settle().outcome(), timed_out(Some("book")));
    sim.on::<Book>().mend();
    assert_eq!((sim.run().in_effect::<Book>(), sim.undone::<Book>()), (vec![], vec![]));
}

#[test]
fn a_reply_that_comes_after_the_saga_gave_up_is_undone() {
    let mut sim = held();
    sim.on_undo::<Book>().hold();
    sim.advance(TIMEOUT * 6).on::<Book>().mend();
    assert_eq!((sim.run().status(), sim.in_effect()), (Status::Compensating, vec![Book(1)]));
    sim.on_undo::<Book>().mend();
    assert_eq!((sim.run().outcome(), sim.undone()), (timed_out(Some("book")), vec![Book(1)]));
}

#[test]
fn a_second_answer_changes_nothing() {
    let mut sim = toy(stubs());
    sim.on::<Hold>().hold();
    let before = sim.run().stored().clone();
    for again in [Answer::Replied("5".into()), Answer::Rejected(r#""no""#.into()), transient()] {
        assert_eq!(sim.tell(&answer(&sim, 0, again)), Ok(()));
        assert_eq!(*sim.stored(), before);
    }
}

#[test]
fn an_answer_from_another_run_or_to_nothing_that_was_asked_is_refused() {
    let mut sim = held();
    let good = sim.requests()[0].response(Answer::Replied("5".into()));
    let mut strays = [(); 4].map(|()| good.clone());
    strays[0].call.run = RunId(Default::default());
    strays[1].call.key.step = 1;
    strays[2].call.key.step = 999;
    strays[3].call.key.item = 1;
    for stray in strays {
        assert_eq!(sim.tell(&Input::Response(stray)), Err(Refusal::NeverAsked));
    }
    assert_eq!(trace(&sim), "book");
}

#[test]
fn an_answer_that_breaks_its_contract_stalls_the_saga_and_a_good_one_frees_it() {
    for (bad, words) in [
        (Answer::Replied("{".into()), "the reply cannot be read"),
        (Answer::Rejected("1".into()), "the rejection cannot be read"),
        (Answer::Undone, "answered as an undo"),
    ] {
        let mut sim = held();
        assert!(matches!(sim.tell(&answer(&sim, 0, bad)), Err(Refusal::Payload(_))));
        assert_stalled(&sim, words);
        sim.on::<Book>().mend();
        assert_eq!(sim.run().outcome(), completed(0));
    }
}

#[test]
fn an_unreadable_reply_counts_once_however_often_it_comes() {
    let mut sim = held();
    for _ in 0..3 {
        let verdict = sim.tell(&answer(&sim, 0, Answer::Replied("{".into())));
        assert!(matches!(verdict, Err(Refusal::Payload(_))));
    }
    assert_eq!(failed_attempts(&sim), [1]);
}

#[test]
fn an_unreadable_reply_from_before_a_resume_does_not_stall_the_saga_again() {
    let mut sim = held();
    let unreadable = answer(&sim, 0, Answer::Replied("{".into()));
    sim.tell(&unreadable).unwrap_err();
    sim.resume().tell(&unreadable).unwrap_err();
    assert_eq!(sim.status(), Status::Running);
}

#[test]
fn a_rejection_of_an_ensure_stalls_the_saga_and_undoes_nothing() {
    let mut sim = toy(stubs());
    sim.on::<Mail>().hold();
    sim.run();
    sim.tell(&answer(&sim, 3, Answer::Rejected(r#""no""#.into()))).unwrap_err();
    assert_stalled(&sim, "mail: the rejection cannot be read");
    assert_eq!(trace(&sim), "book hold pay mail");
}
