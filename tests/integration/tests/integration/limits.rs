//! Values at and past their limits, and text that databases do not like.

use amends::limits::{FAN_OUT, KEY, PAYLOAD, REASON};
use amends_test_support::{PrivateServers, Server};
use serde_json::Value;

use crate::prelude::*;

/// A value whose JSON has this many bytes.
fn sized(bytes: usize) -> Value {
    "x".repeat(bytes - 2).into()
}

scenarios!(
    #[on(databases)]
    async fn a_key_or_payload_past_its_limit_is_refused_at_once_with_size_and_limit(world: &World) {
        let node = world.replica::<Reviewed>().await;
        let outbox = node.amends.outbox(&world.pool).await.unwrap();
        let mut transaction = world.pool.begin().await.unwrap();
        for (key, input, words) in [
            ("k".repeat(KEY + 1), mug(), "the key has 1025 bytes, and the limit is 1024"),
            (String::new(), mug(), "the key is empty"),
            ("a\0b".into(), mug(), "the key holds a NUL"),
            (
                "a".into(),
                sized(PAYLOAD + 1),
                "the input has 1048577 bytes, and the limit is 1048576",
            ),
        ] {
            assert_says(node.start(&key, &input).await.unwrap_err(), &[words]);
            assert_says(amends::check_start::<Reviewed>(&key, &input).unwrap_err(), &[words]);
            let error = outbox.start::<Reviewed>(&mut transaction, &key, &input).await.unwrap_err();
            assert_says(error, &[words]);
        }
        let error = node.signal("a", &Review(sized(PAYLOAD + 1))).await.unwrap_err();
        assert_says(error, &["the signal has 1048577 bytes, and the limit is 1048576"]);
    }

    #[on(every_pairing)]
    async fn the_longest_key_and_the_largest_payload_go_out_and_are_undone(world: &World) {
        let (node, key) = (world.replica::<Reviewed>().await, "é".repeat(KEY / 2));
        node.start(&key, &sized(PAYLOAD)).await.unwrap();
        node.cancel(&key, "no").await.unwrap();
        node.compensated(&key).await;
        assert_eq!(world.ledger(&key).await, ["reserve", "undo-reserve"]);
    }

    #[on(databases)]
    async fn a_fan_out_or_a_reply_past_its_limit_stalls_and_leaves_nothing(world: &World) {
        let node = world.replica::<Bulk<1>>().await;
        node.start("many", &vec![0; FAN_OUT + 1].into()).await.unwrap();
        assert_says(node.stalled("many").await, &["50001 items, and the limit is 50000"]);
        world.shop.when("large", "reserve", Quirk::Reply(sized(PAYLOAD + 1)));
        node.start("large", &json!([0])).await.unwrap();
        assert_says(node.stalled("large").await, &["1048577 bytes, and the limit is 1048576"]);

        for key in ["many", "large"] {
            node.cancel(key, "no").await.unwrap();
            node.compensated(key).await;
            assert_eq!(world.ledger(key).await, [""; 0]);
        }
    }

    #[on(every_pairing)]
    async fn nul_survives_in_a_payload_and_a_huge_error_with_nul_is_shortened(world: &World) {
        let (node, input) = (world.replica::<Order>().await, json!({ "a\0key": "a\0value" }));
        let broken = world.shop.when("a", "charge", Quirk::Bug("\0é".repeat(400_000)));
        node.start("a", &input).await.unwrap();
        let reason = node.stalled("a").await;
        assert!(reason.len() <= REASON && reason.starts_with("charge: \u{fffd}é"), "{reason}");
        broken.lift();
        node.resume("a").await.unwrap();
        assert_eq!(node.completed("a").await, input);

        world.shop.when("b", "charge", Quirk::Panic);
        node.begin("b").await;
        node.cancel("b", "a\0reason").await.unwrap();
        assert_eq!(
            node.compensated("b").await,
            Cause::Cancelled { reason: "a\u{fffd}reason".into() }
        );
    }

    #[on(sqlite)]
    async fn a_message_past_the_brokers_limit_stalls_its_saga_alone_with_size_and_limit(
        world: &World,
    ) {
        let limit = [("AMENDS_RABBITMQ_MAX_MESSAGE_SIZE", "100000")];
        let servers = PrivateServers::start_with(&[Server::RabbitMq], &limit).await;
        let node =
            Node::<Order>::of(world.whole::<Order>().broker(servers.url(Server::RabbitMq))).await;
        let keys = keys(30);
        world.shop.when("reply", "reserve", Quirk::Reply(sized(200_000)));
        node.start("command", &sized(200_000)).await.unwrap();
        node.begin("reply").await;
        node.begin_all(&keys).await;

        for key in ["command", "reply"] {
            assert_says(node.stalled(key).await, &["200000 bytes, and the limit is 100000"]);
        }
        for key in &keys {
            node.completed(key).await;
            assert_eq!(world.ledger(key).await, DONE);
        }
    }

    #[on(databases)]
    async fn more_state_than_one_round_takes_is_all_read_and_written(world: &World) {
        let (node, keys) = (world.replica::<Reviewed>().await, keys(140));
        let input = json!("x".repeat(60_000));
        join_all(keys.iter().map(async |key| node.start(key, &input).await.unwrap())).await;
        node.amends.shutdown().await;
        let node = world.replica::<Reviewed>().await;
        let review = Review(input);
        join_all(keys.iter().map(async |key| node.signal(key, &review).await.unwrap())).await;
        for key in &keys {
            assert!(node.completed(key).await == review.0);
        }
    }
);
