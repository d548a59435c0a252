//! The order saga, simulated and explored.

use std::time::Duration;

use amends_core::{Cause, Outcome, Status};
use amends_testkit::{Explorer, Sim, Stubs, World, explore};
use order_saga::OrderFulfillment;
use order_saga::inventory::{OutOfStock, Reservation, ReserveStock};
use order_saga::notification::Notify;
use order_saga::orders::{ConfirmOrder, Line, Order, OrderRejected, RejectOrder, Review};
use order_saga::payment::{AuthorizePayment, CapturePayment, Declined, Hold, Receipt};
use order_saga::shipping::{Ship, Shipment};

pub const SMALL: i64 = 500;
const LARGE: i64 = 90_000;

fn order(unit_cents: i64) -> Order {
    let line = |sku: &str| Line { sku: sku.into(), quantity: 1, unit_cents };
    Order { id: "o-1".into(), card: "visa".into(), lines: vec![line("mug"), line("jug")] }
}

fn shop() -> Stubs {
    Stubs::new()
        .reply(|ReserveStock { sku, quantity }| Reservation { sku, quantity })
        .reply(|_: AuthorizePayment| Hold { id: "h-1".into() })
        .reply(|_: CapturePayment| Receipt { cents: 1 })
        .reply(|_: Ship| Shipment { tracking: "t-1".into() })
        .reply(|_: ConfirmOrder| ())
        .reply(|_: RejectOrder| ())
        .reply(|_: Notify| ())
}

pub fn explorer(unit_cents: i64) -> Explorer {
    let shipped_only_if_paid = |world: &World| {
        world.sent::<Ship>().is_empty() || world.in_effect::<CapturePayment>().len() == 1
    };
    let told_of_rollback = |world: &World| {
        world.status() != Status::Compensated || world.in_effect::<RejectOrder>().len() == 1
    };
    explore::<OrderFulfillment>(&order(unit_cents), shop())
        .may_reject(|line: ReserveStock| OutOfStock { sku: line.sku })
        .may_reject(|_: AuthorizePayment| Declined {})
        .may_reject(|_: CapturePayment| Declined {})
        .invariant("nothing ships unpaid", shipped_only_if_paid)
        .invariant("a compensated order is marked as rejected", told_of_rollback)
}

pub fn reviewed() -> Explorer {
    explorer(LARGE).signal([true, false].map(|approved| Review { approved }))
}

fn exhaust(explorer: Explorer) {
    let coverage = explorer.faults(2).run();
    println!("{coverage}");
    assert!(coverage.exhaustive);
}

#[test]
fn an_order_of_two_lines_survives_any_two_faults() {
    exhaust(explorer(SMALL));
}

#[test]
fn a_reviewed_order_of_two_lines_survives_any_two_faults() {
    exhaust(reviewed());
}

#[test]
fn a_reviewed_order_survives_any_two_faults_with_one_attempt_a_step() {
    exhaust(reviewed().attempts(1));
}

#[test]
fn an_order_survives_any_two_faults_with_two_attempts_a_step() {
    exhaust(explorer(SMALL).attempts(2));
}

#[test]
fn a_reviewed_order_survives_samples_of_eight_faults() {
    let coverage = reviewed().attempts(3).faults(8).max_states(100).samples(1000).run();
    assert_eq!((coverage.states, coverage.exhaustive, coverage.samples), (100, false, 1000));
}

#[test]
fn an_order_ships_what_was_reserved() {
    let mut sim = Sim::<OrderFulfillment>::start(&order(SMALL), shop());
    assert_eq!(sim.run().outcome(), Some(Outcome::Completed(Shipment { tracking: "t-1".into() })));
    let items = ["mug", "jug"].map(|sku| Reservation { sku: sku.into(), quantity: 1 }).into();
    assert_eq!(sim.in_effect::<Ship>(), [Ship { order: "o-1".into(), items }]);
}

#[test]
fn a_declined_card_releases_the_stock() {
    let stubs = shop().reject(|_: AuthorizePayment| Declined {});
    let mut sim = Sim::<OrderFulfillment>::start(&order(SMALL), stubs);
    let declined = Outcome::Compensated(Cause::Rejected(OrderRejected::Declined));
    assert_eq!(sim.run().outcome(), Some(declined));
    assert_eq!(sim.undone::<ReserveStock>().len(), 2);
    assert_eq!(sim.sent::<RejectOrder>()[0].reason, "declined");
}

#[test]
fn an_order_that_nobody_reviews_is_rolled_back_after_a_day() {
    let mut sim = Sim::<OrderFulfillment>::start(&order(LARGE), shop());
    let cause = Cause::TimedOut { step: Some("review".into()) };
    assert_eq!(sim.settle().outcome(), Some(Outcome::Compensated(cause)));
    assert_eq!(sim.elapsed(), Duration::from_hours(24));
}
