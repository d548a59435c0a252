//! Services that run apart, and the ways between them.

use amends::Broker;

use crate::prelude::*;
use crate::world::pool;

scenarios!(
    #[on(brokers)]
    async fn commands_wait_for_participants_that_have_never_run(world: &World) {
        let node = Node::<Order>::of(world.orchestrator::<Order>()).await;
        node.begin("a").await;
        let _participants = world.participants().await;
        node.completed("a").await;
        assert_eq!(world.ledger("a").await, DONE);
        node.assert_untroubled(&["a"]).await;
    }

    #[on(brokers)]
    async fn a_start_waits_for_an_orchestrator_that_has_never_run(world: &World) {
        let participants = world.participants().await;
        let outbox = participants.outbox(&world.pool).await.unwrap();
        let mut transaction = world.pool.begin().await.unwrap();
        outbox.start::<Order>(&mut transaction, "a", &mug()).await.unwrap();
        transaction.commit().await.unwrap();

        let node = Node::<Order>::of(world.orchestrator::<Order>()).await;
        node.completed("a").await;
        assert_eq!(world.ledger("a").await, DONE);
    }

    #[on(sql_brokers)]
    async fn one_participant_is_reached_in_process_and_another_with_its_own_database_by_broker(
        world: &World,
    ) {
        let database = world.elsewhere().await;
        let payments = database.pool();
        world.shop.create_ledger(&payments).await;
        let payment = world.process().participant(world.shop.on(&payments).serve::<Charge>());
        let _payment = payment.start().await.unwrap();

        let here = || world.orchestrator::<Order>().participant(world.shop.warehouse(&world.pool));
        let url = world.broker_url.as_ref().unwrap();
        let by_default = here().route("warehouse", Broker::InProcess);
        let by_route = here().broker(Broker::InProcess).route("payment", url);
        for (key, builder) in [("a", by_default), ("b", by_route)] {
            let node = Node::<Order>::of(builder).await;
            node.complete(key).await;
            assert_eq!(world.ledger(key).await, ["reserve", "ship"]);
            assert_eq!(world.shop.ledger(&payments, key).await, ["charge"]);
            node.amends.shutdown().await;
        }
    }

    #[on(every_pairing)]
    async fn two_namespaces_on_the_same_servers_do_not_meet(world: &World) {
        let mut twin = World::new(world.pairing, world.log.clone()).await;
        (twin.store_url, twin.pool) = (world.store_url.clone(), pool(&world.database_url));
        twin.shop.create_ledger(&twin.pool).await;
        let (one, other) = join!(world.replica::<Order>(), twin.replica::<Order>());
        one.start("a", &json!("mug")).await.unwrap();
        other.start("a", &json!("jug")).await.unwrap();

        assert_eq!(join!(one.completed("a"), other.completed("a")), (json!("mug"), json!("jug")));
        assert_eq!([world.ledger("a").await, twin.ledger("a").await], [DONE, DONE]);
        drop(other);
        twin.remove().await;
    }
);
