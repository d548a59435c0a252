//! Callers who only start sagas, and come faster than the participants serve.

use std::time::Duration;

use amends_chaos::protocol::{Reply, Request, Role};
use amends_chaos::{Fleet, Load, Order, Pairing, Process, Step};
use amends_test_support::in_time;
use futures_util::future::join_all;

use crate::stage::{self, fleet, held_in, release, scenario, start};

/// What a queue may hold while it is served, and while it is not.
const SERVED: u64 = 1024;
const UNSERVED: u64 = 16 * 1024;
/// What a participant takes in hand.
const IN_HAND: u64 = 512;

/// Starts `least` sagas of `lines` commands each, and then offers waves of them until a whole wave
/// has had to wait. No more than `most` commands may have been let in.
async fn saturate(fleet: &Fleet, node: &Process, lines: u8, least: u64, most: u64) {
    let order = |number| Order { lines, ..Order::plain(number) };
    let offer = |number| node.ask(Request::Offer(order(number), Duration::from_secs(2)));
    start(&Load::new(fleet), (0..least).map(order)).await;
    let (mut accepted, wave) = (least, least / 4);
    for first in (least..).step_by(wave as usize) {
        let replies = in_time("a wave of starts", join_all((first..first + wave).map(offer))).await;
        match replies.iter().filter(|reply| *reply.as_ref().unwrap() == Reply::Yes).count() {
            0 => break,
            new => accepted += new as u64,
        }
        assert!(accepted * u64::from(lines) <= most, "{accepted} starts were accepted");
    }
}

scenario!(starts_wait_while_a_participant_is_far_behind_and_go_on_as_it_catches_up on postgres_rabbitmq);
async fn starts_wait_while_a_participant_is_far_behind_and_go_on_as_it_catches_up(
    pairing: Pairing,
) {
    let fleet = fleet(pairing).await;
    let participant = fleet.add(held_in(Step::Reserve, Role::PARTICIPANT));
    let orchestrator = fleet.add(Role::ORCHESTRATOR);
    fleet.up().await;
    saturate(&fleet, &orchestrator, 1, SERVED, SERVED + 2 * IN_HAND).await;

    release(&participant).await;
    start(&Load::new(&fleet), [Order::plain(u32::MAX.into())].into_iter()).await;
    stage::abandon(&fleet).await;
}

scenario!(starts_are_taken_well_past_that_while_a_participant_is_down on sqlite_rabbitmq);
async fn starts_are_taken_well_past_that_while_a_participant_is_down(pairing: Pairing) {
    let fleet = fleet(pairing).await;
    let load = Load::new(&fleet);
    fleet.add(Role::ORCHESTRATOR);
    start(&load, (0..SERVED + IN_HAND).map(Order::plain)).await;
    assert_eq!(load.progress().borrow().accepted, SERVED + IN_HAND);
    stage::abandon(&fleet).await;
}

scenario!(starts_wait_once_too_many_commands_are_unconfirmed on sqlite_in_process);
async fn starts_wait_once_too_many_commands_are_unconfirmed(pairing: Pairing) {
    let fleet = fleet(pairing).await;
    let node = fleet.add(held_in(Step::Reserve, Role::BOTH));
    node.up().await;
    saturate(&fleet, &node, 64, 200, UNSERVED + UNSERVED / 2).await;
}
