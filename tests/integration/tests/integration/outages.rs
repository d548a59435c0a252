//! A database or a broker that goes away, and comes back.

use amends_test_support::{Proxy, Weather};

use crate::prelude::*;
use crate::world::amqp::PAYMENT;
use crate::world::{count, pool};

async fn assert_all_complete_unharmed(world: &World, node: &Node<Order>, keys: &[String]) {
    for key in keys {
        node.completed(key).await;
        assert_eq!(world.ledger(key).await, DONE);
    }
    node.assert_untroubled(keys).await;
}

async fn outbox_rows(world: &World) -> i64 {
    count(&world.pool, format!("SELECT count(*) FROM {}", world.table("outbox"))).await
}

scenarios!(
    #[on(postgres_databases)]
    async fn a_participant_whose_database_is_down_spends_no_retries(world: &World) {
        let (proxy, keys) = (Proxy::start(&world.database_url).await, keys(5));
        let shop = world.shop.all(&pool(&proxy.reroute(&world.database_url)));
        let node = Node::<Order>::of(world.orchestrator::<Order>().participant(shop)).await;
        // One handler is about to succeed when the database goes, and one is about to fail for it.
        let hold = world.shop.when(&keys[0], "charge", Quirk::Hold);
        let busy = world.shop.when(&keys[1], "charge", Quirk::HoldAndQuery);
        node.begin_all(&keys[..2]).await;
        join!(hold.sprung(), busy.sprung());
        proxy.set(Weather::Down);
        hold.lift();
        busy.lift();
        node.begin_all(&keys[2..]).await;
        world.log.says("reaching a participant's database failed").await;

        proxy.set(Weather::Clear);
        assert_all_complete_unharmed(world, &node, &keys).await;
    }

    #[on(postgres_stores)]
    async fn a_store_that_is_down_costs_no_attempt_and_starts_wait_for_it(world: &World) {
        let (proxy, keys) = (Proxy::start(&world.store_url).await, keys(10));
        let node = Node::of(world.whole::<Order>().store(proxy.reroute(&world.store_url))).await;
        let hold = world.shop.when(&keys[0], "charge", Quirk::Hold);
        node.begin(&keys[0]).await;
        hold.sprung().await;
        proxy.set(Weather::Down);
        hold.lift();
        join!(node.begin_all(&keys), async {
            world.log.says("committing sagas failed").await;
            assert!(matches!(node.status(&keys[0]).await, Err(Error::Unavailable(_))));
            proxy.set(Weather::Clear);
        });
        assert_all_complete_unharmed(world, &node, &keys).await;
    }

    #[on(amqp)]
    async fn publishes_that_the_network_swallows_stay_in_the_outbox(world: &World) {
        let (url, keys) = (world.broker_url.as_ref().unwrap(), keys(20));
        let proxy = Proxy::start(url).await;
        let node = Node::of(world.whole::<Order>().broker(proxy.reroute(url))).await;
        node.complete("before").await;
        proxy.set(Weather::Blackholed);
        node.begin_all(&keys).await;
        proxy.set(Weather::Down);
        world.log.says("publishing a command or an event failed").await;
        assert!(outbox_rows(world).await > 0);
        assert_eq!(world.shop.runs(&keys[0]), [""; 0]);

        proxy.set(Weather::Clear);
        assert_all_complete_unharmed(world, &node, &keys).await;
        eventually("an empty outbox", async || (outbox_rows(world).await == 0).then_some(())).await;
    }

    #[on(amqp)]
    async fn commands_for_a_missing_queue_stay_in_the_outbox_until_it_is_restored(world: &World) {
        let keys = keys(20);
        world.replica::<Order>().await.amends.shutdown().await;
        let verifying = world.orchestrator::<Order>().verify_topology();
        let node = Node::of(verifying.participant(world.shop.warehouse(&world.pool))).await;
        world.amqp().await.delete(PAYMENT).await;
        node.begin_all(&keys).await;
        world.log.says("commands.payment is missing").await;
        assert!(outbox_rows(world).await > 0);

        let _participants = world.participants().await;
        assert_all_complete_unharmed(world, &node, &keys).await;
    }

    #[on(amqp)]
    async fn queues_and_exchanges_that_are_deleted_under_a_replica_are_declared_again(
        world: &World,
    ) {
        let (node, keys) = (world.replica::<Order>().await, keys(5));
        world.amqp().await.delete_topology().await;
        node.begin_all(&keys).await;
        assert_all_complete_unharmed(world, &node, &keys).await;
    }
);
