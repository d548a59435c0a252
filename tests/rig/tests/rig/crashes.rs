//! Nodes that are killed, or rolled out.

use std::time::Duration;

use amends_chaos::checker::Findings;
use amends_chaos::protocol::{Hold, Moment, Reply, Request, Role};
use amends_chaos::{Fate, Fleet, Link, Load, Order, Pairing, Process, Signal, Step};
use amends_test_support::{Server, Weather, eventually, in_time};
use futures_util::future::join_all;
use sqlx::AssertSqlSafe;

use crate::stage::{self, conclude, effects, fleet, held_in, holding, outage, scenario, start};

scenario!(a_timeout_that_is_due_when_its_node_is_killed_takes_effect_once);
async fn a_timeout_that_is_due_when_its_node_is_killed_takes_effect_once(pairing: Pairing) {
    let fleet = stage::fleet_behind_proxies(pairing).await;
    let (node, load) = (fleet.add(Role::BOTH), Load::new(&fleet));
    let fate = |number| if number % 4 == 0 { Fate::Hung } else { Fate::Ignored };
    let order = |number| Order { reviewed: true, fate: fate(number), ..Order::plain(number) };
    // This one shows that timers have begun to fire.
    in_time("a timeout", load.drive(Order { fate: Fate::Ignored, ..Order::plain(100) })).await;
    start(&load, (0..100).map(order)).await;
    for saga in 0..100 {
        let waits =
            async || fleet.story(saga).await.history.last()?.contains("waiting").then_some(());
        eventually("a saga to wait for its approval", waits).await;
    }

    // The timers are set by slow commits, and whatever they send is lost with the node.
    let weather = |link, weather| {
        if pairing.links().any(|(other, _)| other == link) {
            fleet.site.proxy(link).set(weather);
        }
    };
    // The Kafka store takes no signal without its broker, which then goes just after them.
    let broker_is_store = pairing.store == Some(Server::Kafka);
    weather(Link::Broker, if broker_is_store { Weather::Clear } else { Weather::Stalled });
    weather(Link::Store, Weather::Slow(Duration::from_millis(20)));
    let approvals = join_all((0..100).map(|saga| node.ask(Request::Approve(saga)))).await;
    assert!(approvals.iter().all(|reply| *reply == Ok(Reply::Yes)), "{approvals:?}");
    weather(Link::Broker, Weather::Stalled);
    if pairing.broker.is_some() && !broker_is_store {
        outage(Duration::from_secs(1)).await;
        assert_eq!(fleet.story(1).await.status, "running");
    }
    fleet.end(&node, Signal::KILL).await;
    weather(Link::Broker, Weather::Down);
    weather(Link::Store, Weather::Clear);
    fleet.add(Role::BOTH);
    outage(Duration::from_secs(1)).await;
    weather(Link::Broker, Weather::Clear);

    stage::finish(&load).await;
    for saga in 0..100 {
        let history = fleet.story(saga).await.history;
        let rollbacks: Vec<_> = history.iter().filter(|it| it.contains("rolling back")).collect();
        assert!(matches!(rollbacks[..], [only] if only.ends_with("timed out")), "{history:?}");
    }
    conclude(&fleet, &load).await;
}

scenario!(a_node_killed_before_during_or_after_each_undo_undoes_each_effect_once);
async fn a_node_killed_before_during_or_after_each_undo_undoes_each_effect_once(pairing: Pairing) {
    let runs = [Step::Reserve, Step::Authorize].map(async |step| {
        let fleet = match pairing.store {
            Some(Server::Kafka) => stage::fleet_behind_proxies(pairing).await,
            _ => fleet(pairing).await,
        };
        let load = Load::new(&fleet);
        let points =
            [(Moment::BeforeWrite, false), (Moment::AfterWrite, false), (Moment::AfterWrite, true)];
        for ((moment, returns), number) in points.into_iter().zip(0..) {
            let node =
                fleet.add(Role { hold: Some(Hold { step, undo: true, moment }), ..Role::BOTH });
            let fate = Fate::Rejected(Step::Capture);
            start(&load, [Order { card: true, fate, ..Order::plain(number) }].into_iter()).await;
            holding(&node).await;
            let kill = async || _ = fleet.end(&node, Signal::KILL).await;
            if returns {
                let undone = effects(&fleet, step, true, number + 1);
                unheard(&fleet, &node, async {
                    undone.await;
                    kill().await
                })
                .await;
            } else {
                kill().await;
            }
            let node = fleet.add(Role::BOTH);
            stage::finish(&load).await;
            fleet.end(&node, Signal::TERM).await;
        }
        fleet.add(Role::BOTH);
        conclude(&fleet, &load).await;
        drop(load);
        // Dropping a fleet blocks the thread on which the other's proxies run, so it comes last.
        fleet
    });
    join_all(runs).await;
}

/// Releases the node's handlers, and keeps its store from recording their answers until `then`.
async fn unheard(fleet: &Fleet, node: &Process, then: impl Future<Output = ()>) {
    let release = async {
        stage::release(node).await;
        then.await;
    };
    if fleet.site.pairing.store.is_some() {
        fleet.site.proxy(Link::Store).set(Weather::Stalled);
        release.await;
        fleet.site.proxy(Link::Store).cut();
        fleet.site.proxy(Link::Store).set(Weather::Clear);
    } else {
        let lock = stage::store(fleet).await.begin_with("BEGIN IMMEDIATE").await.unwrap();
        release.await;
        lock.rollback().await.unwrap();
    }
}

scenario!(recovery_outlasts_a_store_restart_and_reports_the_one_saga_that_it_cannot_read on postgres_rabbitmq, sqlite_rabbitmq, postgres_in_process, sqlite_in_process, postgres_kafka);
async fn recovery_outlasts_a_store_restart_and_reports_the_one_saga_that_it_cannot_read(
    pairing: Pairing,
) {
    const DAMAGED: u64 = 125;
    let fleet = stage::fleet_with_own_postgres(pairing).await;
    let (node, load) = (fleet.add(held_in(Step::Reserve, Role::BOTH)), Load::new(&fleet));
    start(&load, (0..250).map(Order::plain)).await;
    holding(&node).await;
    fleet.end(&node, Signal::KILL).await;

    let prefix = format!("amends_{}", fleet.site.namespace);
    let table = match pairing.store {
        Some(_) => format!("{prefix}.sagas"),
        None => format!("\"{prefix}.sagas\""),
    };
    let damage = format!("UPDATE {table} SET head = $1 WHERE key = '{DAMAGED}'");
    let damage = sqlx::query(AssertSqlSafe(damage)).bind(&b"\xff not a saga"[..]);
    assert_eq!(damage.execute(&stage::store(&fleet).await).await.unwrap().rows_affected(), 1);

    let node = fleet.add(Role::BOTH);
    if let Some(server) = pairing.store {
        node.up().await;
        fleet.site.servers().crash(server).await;
        fleet.site.servers().revive(server).await;
    }
    stage::finish_those(&load, |saga| saga != DAMAGED).await;
    let stalled = async || fleet.story(DAMAGED).await.status.starts_with("stalled: ").then_some(());
    eventually("the damaged saga to show as stalled", stalled).await;
    let letters = fleet.dead_letters().await;
    assert!(letters.iter().all(|it| it.contains(&format!("{DAMAGED}"))), "{letters:?}");
    stage::dismiss(&fleet).await;

    // Whether its first command had been sent decides what the ledger makes of it.
    let Findings { lost, stuck, .. } = &load.check().await;
    assert_eq!([&lost[..], stuck].concat(), [DAMAGED]);
    let expected = Findings { lost: lost.clone(), stuck: stuck.clone(), ..Findings::default() };
    assert_eq!(load.check().await, expected);
}

scenario!(overlapping_rollouts_under_load_strand_nothing_and_compensate_nothing);
async fn overlapping_rollouts_under_load_strand_nothing_and_compensate_nothing(pairing: Pairing) {
    let fleet = fleet(pairing).await;
    let (role, load) =
        (Role { linger: Duration::from_millis(200), ..Role::BOTH }, Load::new(&fleet));
    let order = |number| Order { card: true, shipped: true, ..Order::plain(number) };
    (0..3).for_each(|_| _ = fleet.add(role));
    for round in 0..=10 {
        fleet.up().await;
        start(&load, (round * 20..(round + 1) * 20).map(order)).await;
        let old = fleet.nodes();
        if round < 10 {
            (0..2).for_each(|_| _ = fleet.add(role));
        }
        tokio::join!(fleet.end(&old[0], Signal::TERM), fleet.end(&old[1], Signal::TERM));
    }
    assert_eq!(fleet.nodes().len(), 1);
    conclude(&fleet, &load).await;
}

scenario!(an_owner_that_is_frozen_past_its_session_overwrites_nothing_when_it_wakes on kafka_kafka);
async fn an_owner_that_is_frozen_past_its_session_overwrites_nothing_when_it_wakes(
    pairing: Pairing,
) {
    let fleet = fleet(pairing).await;
    let (participant, load) =
        (fleet.add(held_in(Step::Reserve, Role::PARTICIPANT)), Load::new(&fleet));
    let zombie = fleet.add(Role::ORCHESTRATOR);
    let order = |number| Order { card: true, shipped: true, ..Order::plain(number) };
    start(&load, (0..50).map(order)).await;
    holding(&participant).await;

    // The replies reach its socket while it is frozen, with each saga cached at its first step.
    assert!(zombie.signal(Signal::STOP));
    stage::release(&participant).await;
    let successor = fleet.add(Role::ORCHESTRATOR);
    successor.up().await;
    let finish = (0..50).map(|saga| load.finish(order(saga), Some(successor.clone())));
    in_time("the successor to finish the sagas", join_all(finish)).await;
    let history = async |node: &Process, saga| node.ask(Request::Story(saga)).await.unwrap();
    let histories = join_all((0..50).map(|saga| history(&successor, saga))).await;

    assert!(zombie.signal(Signal::CONT));
    fleet.end(&successor, Signal::TERM).await;
    in_time(
        "the zombie to take over again",
        join_all((50..70).map(|saga| load.drive(order(saga)))),
    )
    .await;
    fleet.end(&zombie, Signal::TERM).await;
    let fresh = fleet.add(Role::ORCHESTRATOR);
    fresh.up().await;
    assert_eq!(join_all((0..50).map(|saga| history(&fresh, saga))).await, histories);
    conclude(&fleet, &load).await;
}
