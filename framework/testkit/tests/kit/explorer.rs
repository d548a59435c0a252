//! The explorer finds what is there to find, and says how to see it again.

use amends_core::machine::Input;
use amends_core::message::Answer;
use amends_core::{Cause, Outcome, Saga, Status, Steps};
use amends_testkit::{Counterexample, Explorer, Rule, World, explore};

use crate::toy::*;

fn explorer() -> Explorer {
    explore::<Toy>(&INPUT, stubs())
}

/// Claims that no state is `sought`.
fn seeking(explorer: Explorer, sought: impl Fn(&World) -> bool + 'static) -> Explorer {
    explorer.invariant("it never comes to this", move |world| !sought(world))
}

fn found(explorer: Explorer) -> Counterexample {
    explorer.try_run().expect_err("no rule was broken")
}

fn book_is_undone(world: &World) -> bool {
    !world.undone::<Book>().is_empty()
}

#[test]
fn without_faults_a_sequence_has_one_timeline() {
    let coverage = explorer().faults(0).run();
    assert_eq!(coverage.to_string(), "9 states, which is all of them");
}

#[test]
fn a_false_invariant_gives_the_shortest_timeline() {
    let counterexample = found(seeking(explorer(), book_is_undone));
    let expected = "\
Invariant is broken: it never comes to this
   1. book arrives
   2. fault: a client cancels; the saga is compensating
   3. the reply to book arrives
   4. undo-book arrives
To see it again, add .replay(\"0 6 0 0\")";
    assert_eq!(counterexample.to_string(), expected);
}

#[test]
fn a_replay_line_plays_its_timeline_again_and_passes_once_the_rule_holds() {
    let counterexample = found(seeking(explorer(), book_is_undone));
    let replaying = || explorer().replay(&counterexample.replay);
    assert_eq!(found(seeking(replaying(), book_is_undone)), counterexample);
    assert_eq!(replaying().run().states, 5);
}

#[test]
#[should_panic(expected = "the replay line is from another saga or set-up")]
fn a_replay_line_that_does_not_fit_is_refused() {
    explorer().replay("0 99").run();
}

#[test]
#[should_panic(expected = "To see it again")]
fn run_panics_with_the_timeline() {
    seeking(explorer(), book_is_undone).run();
}

#[test]
fn past_its_limit_it_samples_and_the_seed_decides_what_it_finds() {
    let sampling = |seed| seeking(explorer(), book_is_undone).max_states(1).samples(40).seed(seed);
    let counterexample = found(sampling(1));
    assert_eq!(found(sampling(1)), counterexample);
    assert_eq!(found(sampling(2).replay(&counterexample.replay)), counterexample);
    assert!((2..9).any(|seed| found(sampling(seed)) != counterexample));
}

#[test]
fn each_way_of_ending_is_reached_with_just_the_faults_that_it_takes() {
    let failed = Cause::Failed { step: "hold".into(), reason: "a simulated error".into() };
    for (cause, faults) in [
        (Cause::Rejected(no(())), 1),
        (Cause::Cancelled { reason: "explored".into() }, 1),
        (Cause::TimedOut { step: None }, 1),
        (Cause::TimedOut { step: Some("hold".into()) }, 2),
        (failed, 2),
    ] {
        let with = |faults| {
            let define = |mut saga: Steps<Toy>| {
                saga.deadline(HOUR);
                Toy::define(saga)
            };
            let explorer = Explorer::with(define, &INPUT, stubs()).may_reject::<Pay>(no);
            let end = Some(Outcome::<Toy>::Compensated(cause.clone()));
            seeking(explorer.attempts(2).faults(faults), move |world| world.outcome() == end)
        };
        assert!(with(faults - 1).run().exhaustive, "{cause}");
        assert_eq!(found(with(faults)).violation.rule, Rule::Invariant);
    }
}

#[test]
fn a_pivot_that_took_effect_and_shows_as_stalled_is_reached() {
    let in_doubt =
        |world: &World| world.status().reason().is_some() && !world.in_effect::<Pay>().is_empty();
    let timeline = found(seeking(explorer().attempts(1).faults(1), in_doubt)).timeline;
    assert_eq!(timeline.len(), 6, "{timeline:#?}");
}

#[test]
fn each_choice_of_a_signal_is_tried_and_a_signal_that_is_never_sent_times_out() {
    let waiting = || {
        let define = |mut saga: Steps<Toy>| {
            let go = saga.wait::<Go>(HOUR);
            saga.finish(move |s| s[go].0)
        };
        Explorer::with(define, &INPUT, stubs()).faults(0)
    };
    let second = seeking(waiting().signal([Go(1), Go(2)]), |world| world.outcome() == completed(2));
    assert_eq!(found(second).timeline, ["the signal go 2 arrives; the saga is completed"]);
    let unsent = seeking(waiting(), |world| world.status() == Status::Compensated);
    assert_eq!(found(unsent).timeline, ["a wait for a signal times out; the saga is compensated"]);
}

#[test]
fn a_closure_that_panics_only_in_a_rollback_is_found_as_a_saga_that_does_not_end() {
    let define = |mut saga: Steps<Toy>| {
        saga.on_rollback::<Regret>(|_, cause| panic!("did not expect {cause}"));
        Toy::define(saga)
    };
    let violation = found(Explorer::with(define, &INPUT, stubs())).violation;
    assert_eq!(violation.rule, Rule::Ends);
    assert!(violation.detail.contains("regret: panicked: did not expect cancelled"), "{violation}");
}

#[test]
#[should_panic(expected = "StepOrder is broken: hold was sent before book was done")]
fn a_reply_with_no_effect_behind_it_is_caught() {
    let mut sim = toy(stubs());
    sim.tell(&answer(&sim, 0, Answer::Replied("1".into()))).unwrap();
}

#[test]
#[should_panic(expected = "NothingMissing is broken: completed, but book is not in effect")]
fn a_completion_with_no_effect_behind_it_is_caught() {
    let mut sim = steps(stubs(), |saga| _ = saga.step(|_| Book(1)));
    sim.tell(&answer(&sim, 0, Answer::Replied("1".into()))).unwrap();
}

#[test]
#[should_panic(expected = "NoGuessedPivot is broken")]
fn a_rollback_past_a_pivot_that_its_participant_did_not_reject_is_caught() {
    let mut sim = toy(stubs());
    sim.on::<Pay>().hold();
    sim.run();
    sim.tell(&answer(&sim, 2, Answer::Rejected(r#""no""#.into()))).unwrap();
}

#[test]
#[should_panic(expected = "NothingLeftBehind is broken: compensated, but book is in effect")]
fn an_undo_that_is_confirmed_but_not_done_is_caught() {
    let mut sim = toy(stubs().reject::<Hold>(no));
    sim.on_undo::<Book>().hold();
    sim.run();
    sim.tell(&answer(&sim, 2, Answer::Undone)).unwrap();
}

#[test]
#[should_panic(
    expected = "UndoOrder is broken: undo-hold took effect after the rollback reached book"
)]
fn an_undo_out_of_order_is_caught() {
    let mut sim = toy(stubs().reject::<Pay>(no));
    sim.on_undo::<Hold>().hold();
    let confirmation = sim.run().requests()[3].response(Answer::Undone);
    sim.tell(&Input::Response(confirmation)).unwrap();
    sim.on_undo::<Hold>().mend();
    sim.run();
}
