//! A server that goes away.

use std::time::Duration;

use amends_chaos::protocol::Role;
use amends_chaos::{Link, Load, Order, Pairing, Signal, Step};
use amends_test_support::{Proxy, Server, Weather};
use tokio::time::Instant;

use crate::stage::{self, conclude, held_in, holding, outage, readiness, release, scenario, start};

scenario!(starts_on_both_sides_of_a_postgres_outage_all_finish on postgres_rabbitmq, postgres_in_process, postgres_kafka);
async fn starts_on_both_sides_of_a_postgres_outage_all_finish(pairing: Pairing) {
    stop_postgres_midway(pairing, false).await;
}

scenario!(a_node_killed_in_a_postgres_outage_has_acknowledged_nothing_unstored on postgres_rabbitmq, postgres_in_process, postgres_kafka);
async fn a_node_killed_in_a_postgres_outage_has_acknowledged_nothing_unstored(pairing: Pairing) {
    stop_postgres_midway(pairing, true).await;
}

async fn stop_postgres_midway(pairing: Pairing, kill: bool) {
    let fleet = stage::fleet_with_own_postgres(pairing).await;
    let (node, load) = (fleet.add(held_in(Step::Reserve, Role::BOTH)), Load::new(&fleet));
    start(&load, (0..250).map(Order::plain)).await;
    holding(&node).await;
    readiness(&node, true).await;

    // Responses come to a store that cannot take them, and then the commands lose their database.
    fleet.site.proxy(Link::Store).set(Weather::Down);
    release(&node).await;
    stage::effects(&fleet, Step::Reserve, false, 1).await;
    fleet.site.servers().stop(Server::Postgres).await;
    fleet.site.proxy(Link::Store).set(Weather::Clear);
    let weather_it = async {
        readiness(&node, false).await;
        outage(Duration::from_secs(3)).await;
        if kill {
            fleet.end(&node, Signal::KILL).await;
            fleet.add(Role::BOTH);
        }
        fleet.site.servers().revive(Server::Postgres).await;
    };
    tokio::join!(start(&load, (250..500).map(Order::plain)), weather_it);

    readiness(&fleet.nodes()[0], true).await;
    stage::finish(&load).await;
    // A message that was acknowledged and dropped would have been made good by a timeout.
    for saga in 0..250 {
        let story = fleet.story(saga).await;
        assert_eq!(story.setbacks, 0, "{story:?}");
    }
    conclude(&fleet, &load).await;
}

scenario!(a_node_neither_spins_nor_floods_its_log_while_its_database_is_down on postgres_rabbitmq, postgres_in_process);
async fn a_node_neither_spins_nor_floods_its_log_while_its_database_is_down(pairing: Pairing) {
    stays_calm_without(pairing, &[Link::Store, Link::Database], 5.0).await;
}

scenario!(a_node_neither_spins_nor_floods_its_log_while_its_broker_is_down on postgres_rabbitmq, sqlite_rabbitmq);
async fn a_node_neither_spins_nor_floods_its_log_while_its_broker_is_down(pairing: Pairing) {
    // lapin logs a few lines of its own for each try.
    stays_calm_without(pairing, &[Link::Broker], 45.0).await;
}

async fn stays_calm_without(pairing: Pairing, links: &[Link], lines_a_second: f64) {
    const IN_HAND: u64 = 400;
    let fleet = stage::fleet(pairing).await;
    let (node, load) = (fleet.add(held_in(Step::Reserve, Role::BOTH)), Load::new(&fleet));
    start(&load, (0..IN_HAND).map(Order::plain)).await;
    holding(&node).await;

    let proxies = || links.iter().map(|link| fleet.site.proxy(*link));
    let spent = || {
        let tries: u64 = proxies().map(Proxy::connections).sum();
        (tries as f64, fleet.log().lines().count() as f64)
    };
    let (began, before) = (Instant::now(), spent());
    proxies().for_each(|proxy| proxy.set(Weather::Down));
    release(&node).await;
    readiness(&node, false).await;
    outage(Duration::from_secs(6)).await;
    let (after, seconds) = (spent(), began.elapsed().as_secs_f64());
    proxies().for_each(|proxy| proxy.set(Weather::Clear));

    // A slow machine only lowers these rates. Each command in hand may find out for itself.
    let (tries, lines) = (after.0 - before.0, after.1 - before.1);
    assert!(tries <= IN_HAND as f64 + 50.0 * seconds, "{tries} connections in {seconds} s");
    assert!(lines <= 50.0 + lines_a_second * seconds, "{lines} lines in {seconds} s");
    readiness(&node, true).await;
    conclude(&fleet, &load).await;
}
