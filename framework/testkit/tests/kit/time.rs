//! Timeouts, rests, deadlines and outages.

use std::time::Duration;

use amends_core::machine::Input;
use amends_core::{Happening, Retry, Status, Timestamp};
use amends_testkit::{Mishap, Sim};

use crate::toy::*;

const INSTANT: Duration = Duration::from_millis(1);

/// One step, of which a single failed attempt would roll the saga back.
fn impatient() -> Sim<Toy> {
    let mut sim = steps(stubs(), |saga| {
        let booked = saga.step(|_| Book(1));
        saga.options(booked).retry(Retry::attempts(1));
    });
    sim.on::<Book>().hold();
    sim
}

fn with_deadline(deadline: Duration) -> Sim<Toy> {
    defined(|mut saga| {
        saga.deadline(deadline);
        amends_core::Saga::define(saga)
    })
}

#[test]
fn rests_between_attempts_double() {
    let mut sim = steps(stubs(), |saga| {
        let booked = saga.step(|_| Book(1));
        saga.options(booked).retry(Retry::attempts(4).backoff(SECOND, HOUR));
    });
    sim.on::<Book>().always(Mishap::Transient);
    let history = sim.settle().history();
    let setbacks = history.iter().filter(|entry| matches!(entry.what, Happening::Setback { .. }));
    let times: Vec<_> = setbacks.map(|entry| entry.at.0).collect();
    assert_eq!(times.len(), 4);
    for (pair, full) in times.windows(2).zip([1000, 2000, 4000]) {
        assert!((full * 3 / 4..=full).contains(&(pair[1] - pair[0])), "{times:?}");
    }
}

#[test]
fn the_default_patience_outlasts_ten_minutes_with_few_resends() {
    for (mishap, most) in [(Mishap::Lost, 6), (Mishap::Transient, 13)] {
        let mut sim = steps(stubs(), |saga| {
            let booked = saga.step(|_| Book(1));
            saga.options(booked).timeout(SECOND * 30).retry(Retry::DEFAULT);
        });
        sim.on::<Book>().always(mishap);
        assert_eq!(sim.advance(Duration::from_mins(10)).status(), Status::Running);
        assert!(sim.requests().len() <= most, "{mishap:?}: {}", sim.requests().len());
        sim.on::<Book>().mend();
        assert_eq!(sim.settle().outcome(), completed(0));
    }
}

#[test]
fn an_old_timer_does_nothing_to_a_later_step() {
    let mut sim = toy(stubs());
    sim.on::<Book>().hold();
    sim.on::<Hold>().hold();
    sim.advance(TIMEOUT - SECOND).on::<Book>().mend();
    let before = sim.run().stored().clone();
    let tick = Input::Tick { as_of: Timestamp(0) + TIMEOUT, calm_since: Timestamp(0) };
    sim.advance(SECOND * 2).tell(&tick).unwrap();
    assert_eq!(*sim.stored(), before);
}

#[test]
fn a_tick_fires_what_was_due_when_it_was_made_and_not_what_is_due_when_it_comes() {
    let mut sim = impatient();
    let tick = Input::Tick { as_of: Timestamp(0) + SECOND, calm_since: Timestamp(0) };
    sim.outage(HOUR).tell(&tick).unwrap();
    assert_eq!(sim.status(), Status::Running);
}

#[test]
fn after_an_outage_an_attempt_gets_its_timeout_again() {
    let mut sim = impatient();
    assert_eq!(sim.outage(HOUR).advance(TIMEOUT - INSTANT).status(), Status::Running);
    assert_eq!(sim.advance(INSTANT).outcome(), timed_out(Some("book")));
}

#[test]
fn the_clock_of_an_attempt_starts_again_when_the_broker_confirms_that_attempt() {
    for (attempt, end) in [(1, TIMEOUT * 2 - SECOND), (2, TIMEOUT)] {
        let mut sim = impatient();
        let confirmed = Input::Confirmed(sim.requests()[0].call.key, attempt);
        sim.advance(TIMEOUT - SECOND).tell(&confirmed).unwrap();
        assert_eq!(sim.settle().elapsed(), end);
    }
}

#[test]
fn restarts_resend_what_was_lost_and_spend_no_attempts() {
    let mut sim = impatient();
    for _ in 0..20 {
        sim.outage(HOUR).restart().advance(TIMEOUT - INSTANT);
    }
    sim.on::<Book>().mend();
    assert_eq!(sim.run().outcome(), completed(0));
    assert_eq!(sim.requests().iter().map(|request| request.attempt).collect::<Vec<_>>(), [1; 21]);
}

#[test]
fn a_restart_does_not_cut_a_rest_short() {
    let mut sim = toy(stubs());
    sim.on::<Book>().times(1, Mishap::Transient);
    assert_eq!(trace(sim.run().restart().run()), "book");
    assert_eq!(sim.settle().outcome(), completed(0));
}

#[test]
fn a_wait_times_out_at_its_deadline_and_not_before() {
    let mut sim = steps(stubs(), |saga| _ = saga.wait::<Go>(HOUR));
    assert_eq!(sim.advance(HOUR - INSTANT).restart().status(), Status::Running);
    assert_eq!(sim.advance(INSTANT).outcome(), timed_out(Some("go")));
}

#[test]
fn the_deadline_rolls_back_a_saga_that_has_not_sent_its_pivot_even_if_it_is_stalled() {
    let mut sim = with_deadline(HOUR);
    sim.on::<Hold>().always(Mishap::Bug);
    assert_stalled(sim.advance(HOUR - INSTANT), "hold");
    assert_eq!(sim.advance(INSTANT).outcome(), timed_out(None));
    assert_eq!(trace(&sim), "book hold undo-hold undo-book");
}

#[test]
fn no_step_begins_after_the_deadline_although_its_timer_has_not_fired() {
    let mut sim = with_deadline(SECOND);
    assert_eq!(sim.outage(SECOND).run().outcome(), timed_out(None));
    assert_eq!(trace(&sim), "book undo-book");
}

#[test]
fn the_deadline_means_nothing_once_the_pivot_is_sent() {
    let mut sim = with_deadline(SECOND);
    sim.on::<Pay>().hold();
    sim.advance(HOUR).on::<Pay>().mend();
    assert_eq!(sim.run().outcome(), completed(0));
}
