//! What both modes tell others of their sagas.

use amends::{Broker, Builder};
use amends_test_support::Server;

use crate::prelude::*;
use crate::world::events::Placed;

async fn assert_lifecycle_is_heard(world: &World, builder: Builder) {
    let types = ["started", "stalled", "completed", "compensated"].map(|it| format!("order.{it}"));
    let audit =
        types.iter().fold(world.subscriber("audit"), |it, name| it.subscribe_to::<Placed>(name));
    let node = Node::<Order>::of(builder.subscriber(audit)).await;
    let events = world.shop.traps.set(Quirk::Slow(0), |run| run.action.starts_with("audit"));
    let _bug = world.shop.when("b", "ship", Quirk::Bug("no van".into()));
    join!(node.complete("a"), node.begin("b"));
    events.catches(4).await;
    node.cancel("b", "no van").await.unwrap();

    let mut heard: Vec<_> = events
        .catches(5)
        .await
        .iter()
        .map(|it| format!("{} {} {}", it.key, it.action, it.body))
        .collect();
    heard.sort();
    let wanted = [
        r#"a audit order.completed "mug""#,
        r#"a audit order.started "mug""#,
        r#"b audit order.compensated {"cancelled":{"reason":"no van"}}"#,
        r#"b audit order.stalled {"reason":"ship: no van"}"#,
        r#"b audit order.started "mug""#,
    ];
    assert_eq!(heard, wanted);
}

scenarios!(
    #[on(every_pairing)]
    async fn an_orchestrator_publishes_the_lifecycle_of_its_sagas(world: &World) {
        assert_lifecycle_is_heard(world, world.whole::<Order>().lifecycle_events::<Order>()).await;
    }

    #[on(amqp)]
    async fn commands_can_go_by_rabbitmq_and_lifecycle_events_by_kafka(world: &World) {
        let kafka = Broker::from(format!("{}?partitions=1", Server::Kafka.shared_url()));
        let builder =
            world.whole::<Order>().lifecycle_events::<Order>().route_events("order", kafka);
        assert_lifecycle_is_heard(world, builder).await;
        let topics = world.topics();
        assert_eq!(topics.existing().len(), 2, "the events and the dead letters");
        topics.delete_all().await;
    }

    #[on(sql_stores)]
    async fn a_choreography_publishes_the_same_lifecycle(world: &World) {
        let builder = world
            .process()
            .store(&world.store_url)
            .choreography::<Order>()
            .participant(world.shop.all(&world.pool));
        assert_lifecycle_is_heard(world, builder).await;
    }
);
