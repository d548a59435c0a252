//! The checker, on ledgers that have been doctored.

use amends_chaos::chaos::{Plan, Report};
use amends_chaos::checker::{Ending, Findings, Record, check};
use amends_chaos::ledger::Row;
use amends_chaos::{Effect, Fate, Order, Step};

const COMPLETED: u64 = 0;
const COMPENSATED: u64 = 1;

fn made(saga: u64, step: Step, item: u8) -> Row {
    Row { effect: Effect { saga, step, item }, undo: false }
}

fn undone(saga: u64, step: Step, item: u8) -> Row {
    Row { undo: true, ..made(saga, step, item) }
}

/// The findings on a sound run of two sagas, once `doctor` has been at it.
fn findings(doctor: impl FnOnce(&mut Vec<Record>, &mut Vec<Row>)) -> Findings {
    let order = |saga, fate| Order { lines: 2, shipped: true, fate, ..Order::plain(saga) };
    let record = |order, ending| Record { reported: Some(ending), ..Record::new(order) };
    let mut records = vec![
        record(order(COMPLETED, Fate::Fine), Ending::Completed),
        record(order(COMPENSATED, Fate::Rejected(Step::Capture)), Ending::Compensated),
    ];
    let mut ledger = vec![
        made(COMPLETED, Step::Reserve, 0),
        made(COMPLETED, Step::Reserve, 1),
        made(COMPLETED, Step::Capture, 0),
        made(COMPLETED, Step::Ship, 0),
        made(COMPENSATED, Step::Reserve, 0),
        made(COMPENSATED, Step::Reserve, 1),
        undone(COMPENSATED, Step::Reserve, 0),
        undone(COMPENSATED, Step::Reserve, 1),
        made(COMPENSATED, Step::Close, 0),
    ];
    doctor(&mut records, &mut ledger);
    check(&records, &ledger)
}

fn with(row: Row) -> Findings {
    findings(|_, ledger| ledger.push(row))
}

fn without(row: Row) -> Findings {
    findings(|_, ledger| ledger.retain(|other| *other != row))
}

fn nothing() -> Findings {
    Findings::default()
}

#[test]
fn a_sound_ledger_is_clean() {
    assert!(findings(|_, _| {}).is_clean());
}

#[test]
fn an_accepted_start_with_no_row_is_lost() {
    let found = findings(|records, _| records.push(Record::new(Order::plain(7))));
    assert_eq!(found, Findings { lost: vec![7], ..nothing() });
}

#[test]
fn a_completed_saga_that_lacks_an_effect_is_lost() {
    let lost = Findings { lost: vec![COMPLETED], ..nothing() };
    assert_eq!(without(made(COMPLETED, Step::Reserve, 1)), lost);
    assert_eq!(with(undone(COMPLETED, Step::Reserve, 1)), lost);
}

#[test]
fn an_effect_or_an_undo_that_is_there_twice_is_doubled() {
    for row in [
        made(COMPLETED, Step::Capture, 0),
        made(COMPENSATED, Step::Reserve, 1),
        undone(COMPENSATED, Step::Reserve, 1),
    ] {
        assert_eq!(with(row), Findings { doubled: vec![row.effect.saga], ..nothing() });
    }
}

#[test]
fn an_effect_that_outlives_a_rollback_is_left_behind() {
    let left = Findings { left_behind: vec![COMPENSATED], ..nothing() };
    assert_eq!(without(undone(COMPENSATED, Step::Reserve, 1)), left);
    assert_eq!(with(made(COMPENSATED, Step::Capture, 0)), left);
}

#[test]
fn an_undo_of_nothing_is_left_behind() {
    let found = with(undone(COMPENSATED, Step::Authorize, 0));
    assert_eq!(found, Findings { left_behind: vec![COMPENSATED], ..nothing() });
}

#[test]
fn an_effect_of_a_start_that_was_never_accepted_is_left_behind() {
    assert_eq!(with(made(7, Step::Reserve, 0)), Findings { left_behind: vec![7], ..nothing() });
}

#[test]
fn a_saga_that_stops_short_of_either_end_is_stuck() {
    for last in [made(COMPLETED, Step::Ship, 0), made(COMPENSATED, Step::Close, 0)] {
        let found = findings(|records, ledger| {
            records[last.effect.saga as usize].reported = None;
            ledger.retain(|row| *row != last);
        });
        assert_eq!(found, Findings { stuck: vec![last.effect.saga], ..nothing() });
    }
}

#[test]
fn an_outcome_that_the_ledger_does_not_show_is_false() {
    let found = findings(|records, _| records[1].reported = Some(Ending::Completed));
    assert_eq!(found, Findings { false_outcomes: vec![COMPENSATED], ..nothing() });
    assert_eq!(without(made(COMPLETED, Step::Ship, 0)).false_outcomes, [COMPLETED]);
}

#[test]
fn an_ending_that_no_caller_heard_is_unreported() {
    let found = findings(|records, _| records[0].reported = None);
    assert_eq!(found, Findings { unreported: vec![COMPLETED], ..nothing() });
}

#[test]
fn a_rollback_without_a_cause_or_a_completion_after_a_cancel_is_unwarranted() {
    let found = findings(|records, _| {
        records[0].cancelled = true;
        records[1].order.fate = Fate::Fine;
    });
    assert_eq!(found, Findings { unwarranted: vec![COMPLETED, COMPENSATED], ..nothing() });
}

#[test]
fn a_run_passes_only_with_all_its_sagas_and_faults_and_nothing_wrong() {
    let plan = Plan { sagas: 2, faults: 1, seed: 0 };
    let struck = [("SIGKILL".to_owned(), 1)].into();
    let sound = || Report { completed: 2, struck: Clone::clone(&struck), ..Report::new("", plan) };
    assert!(sound().passed());
    for report in [
        Report { completed: 1, ..sound() },
        Report { struck: [].into(), ..sound() },
        Report { dead_letters: 1, ..sound() },
        Report { complaints: vec!["a node ended by itself".into()], ..sound() },
        Report { findings: Findings { false_outcomes: vec![0], ..nothing() }, ..sound() },
    ] {
        assert!(!report.passed(), "{report}");
    }
}
