//! RabbitMQ's queues, its connections and what is on the wire.

use amends::SetupError;
use amends::port::message::Message;
use amends_test_support::{PrivateServers, Server};
use lapin::types::{AMQPValue, ShortString};

use crate::prelude::*;
use crate::world::amqp::{PAYMENT, REPLIES};
use crate::world::desk::charge;

fn misconfigured(result: Result<amends::Amends, SetupError>) -> String {
    match result {
        Err(SetupError::Misconfigured(reason)) => reason,
        other => panic!("{other:?}"),
    }
}

scenarios!(
    #[on(amqp)]
    async fn verifying_declares_nothing_and_names_what_is_missing(world: &World) {
        let verify = async || world.whole::<Order>().verify_topology().start().await;
        for _ in 0..2 {
            let exchange = format!("exchange {}.commands", world.namespace);
            assert_says(misconfigured(verify().await), &[&exchange, "have it created"]);
        }
        world.replica::<Order>().await.amends.shutdown().await;
        let node = Node::<Order>::of(world.whole::<Order>().verify_topology()).await;
        node.complete("a").await;
        node.amends.shutdown().await;

        world.amqp().await.delete(REPLIES).await;
        assert_says(misconfigured(verify().await), &[REPLIES, "have it created"]);
    }

    #[on(amqp)]
    async fn a_queue_that_was_declared_otherwise_is_named_with_what_to_do(world: &World) {
        world.amqp().await.declare_plain(PAYMENT).await;
        for builder in [world.whole::<Order>(), world.whole::<Order>().verify_topology()] {
            assert_says(
                misconfigured(builder.start().await),
                &[PAYMENT, "declared otherwise", "x-"],
            );
        }
    }

    #[on(amqp)]
    async fn a_command_is_a_persistent_cloud_event_with_its_native_properties(world: &World) {
        let node = world.orchestrator::<Order>().participant(world.shop.warehouse(&world.pool));
        let node = Node::<Order>::of(node).await;
        node.begin("a").await;
        let (properties, body) = world.amqp().await.take(PAYMENT).await;
        assert_eq!((body, properties.delivery_mode()), (br#""mug""#.to_vec(), &Some(2)));

        let headers = properties.headers().as_ref().unwrap().inner();
        let native = [properties.kind(), properties.message_id(), properties.correlation_id()];
        let native = native.map(|value| value.as_ref().map_or("", ShortString::as_str));
        assert_eq!(native[0], "charge");
        let named = ["ce-type", "ce-id", "ce-correlationid"].into_iter().zip(native);
        for (name, value) in named.chain([("ce-specversion", "1.0"), ("ce-subject", "a")]) {
            assert_eq!(headers[name], AMQPValue::LongString(value.into()), "{name}");
        }
    }

    #[on(amqp)]
    async fn a_participant_takes_no_more_than_its_prefetch(world: &World) {
        let payment = world.shop.on(&world.pool).serve::<Charge>().concurrency(2);
        let _payment = world.process().participant(payment).start().await.unwrap();
        let (amqp, hold) = (world.amqp().await, world.shop.traps.set(Quirk::Hold, |_| true));
        for key in keys(10) {
            amqp.send(PAYMENT, &(&Message::Request(charge(&key))).into()).await;
        }
        hold.catches(2).await;
        amqp.holds(PAYMENT, 8).await;
        assert_eq!(hold.caught().len(), 2);
    }

    #[on(sqlite)]
    async fn tls_works_with_the_servers_authority_and_is_refused_without_it(world: &World) {
        let servers = PrivateServers::start(&[Server::RabbitMq]).await;
        let url = servers.export("AMENDS_RABBITMQ_TLS_URL");
        let node = Node::<Order>::of(world.whole::<Order>().broker(url)).await;
        node.complete("a").await;
        node.amends.shutdown().await;

        let (untrusting, _) = url.split_once('?').unwrap();
        let reason = misconfigured(world.whole::<Order>().broker(untrusting).start().await);
        assert_says(&reason, &["certificate", "cacertfile"]);
        assert!(!reason.contains(url::Url::parse(url).unwrap().password().unwrap()));
    }
);
