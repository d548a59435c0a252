//! Messages that can have no effect are kept whole, with the reason, and stop nothing.

use amends::limits;
use amends::port::Transport;
use amends::port::id::RunId;
use amends::port::message::{Answer, Message, Notice, Request};
use amends::port::wire::Envelope;
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};

use crate::prelude::*;
use crate::world::amqp::{DEAD_LETTERS, PAYMENT, REPLIES, headers};
use crate::world::desk::charge;

fn with_body(body: impl Into<bytes::Bytes>) -> Message {
    Message::Request(Request { body: body.into(), ..charge("a") })
}

scenarios!(
    #[on(sql_stores)]
    async fn each_message_that_makes_no_sense_is_kept_whole_with_its_reason(world: &World) {
        let (node, tap) = world.tapped::<Order>().await;
        node.complete("a").await;
        let notice = |key, notice| Message::Notice(charge(key).saga, notice);
        let reply = Notice::Response(charge("a").response(Answer::Replied("1".into())));
        let start = Notice::Start { run: RunId(uuid::Uuid::new_v4()), input: "{".into() };
        let cases = [
            (with_body("{\"half\":"), "the command cannot be read"),
            (with_body(""), "the command cannot be read"),
            (with_body(r#""\ud800""#), "the command cannot be read"),
            (with_body(&b"\"\xff\0\""[..]), "the command cannot be read"),
            (with_body(vec![b'1'; limits::PAYLOAD + 1]), "1048577 bytes, and the limit is 1048576"),
            (
                Message::Request(Request { name: "gamble".into(), ..charge("a") }),
                "no handler for gamble",
            ),
            (notice("nobody", reply.clone()), "there is no saga"),
            (notice("a", reply), "answers nothing"),
            (notice("b", start), "the input cannot be read"),
        ];
        for (message, _) in &cases {
            tap.publish(message.clone()).await.unwrap();
        }

        // A participant also reports each bad command, to a saga that never sent it.
        let letters = node.dead_letters(cases.len() + 6).await;
        for (message, reason) in cases {
            let letter = letters.iter().find(|letter| letter.envelope == Envelope::from(&message));
            let letter = letter.unwrap_or_else(|| panic!("no letter for: {reason}"));
            assert_says(&letter.reason, &[reason]);
            assert_says(&letter.destination, &[&message.address().to_string()]);
        }
        node.complete("c").await;
        assert_eq!(world.ledger("a").await, DONE);
    }

    #[on(amqp)]
    async fn a_message_that_is_not_ours_is_kept_with_all_its_bytes_and_properties(world: &World) {
        let (node, amqp) = join!(world.replica::<Order>(), world.amqp());
        let mut odd = FieldTable::default();
        odd.insert("ce-kind".into(), AMQPValue::LongString(b"\xff\0".to_vec().into()));
        odd.insert("trace".into(), AMQPValue::LongString("a\0b".into()));
        let properties = BasicProperties::default().with_app_id("stranger".into());
        let properties = properties.with_expiration("600000".into()).with_headers(odd.clone());
        for queue in [PAYMENT, REPLIES] {
            amqp.publish(queue, properties.clone(), b"\xff\0").await;
            let (kept, body) = amqp.take(DEAD_LETTERS).await;
            assert_eq!((&body[..], kept.app_id()), (&b"\xff\0"[..], properties.app_id()));
            assert_eq!(*kept.expiration(), None);
            let kept = kept.headers().as_ref().unwrap().inner();
            assert!(odd.inner().iter().all(|(name, value)| kept.get(name) == Some(value)));
            assert_eq!(
                kept["amends-reason"],
                AMQPValue::LongString("the message has no `kind` attribute".into())
            );
        }
        node.complete("a").await;
    }

    #[on(amqp)]
    async fn a_huge_reason_is_shortened_and_the_body_is_kept_whole(world: &World) {
        let (node, amqp) = join!(world.replica::<Order>(), world.amqp());
        let mut envelope = Envelope::from(&with_body(""));
        envelope.attributes.insert("attempt".into(), "é\0".repeat(20_000));
        for body in [vec![1], vec![2; limits::PAYLOAD]] {
            envelope.body = body.into();
            amqp.send(PAYMENT, &envelope).await;
            let letter = node.dead_letters(1).await.remove(0);
            assert!(letter.envelope == envelope && letter.reason.len() <= limits::REASON);
            assert_says(letter.reason, &["`attempt`", "é"]);
            amqp.take(DEAD_LETTERS).await;
        }
        node.complete("a").await;
    }

    #[on(amqp)]
    async fn a_dead_letter_that_is_replayed_twice_after_the_fix_takes_effect_once(world: &World) {
        let old = world.process().participant(world.shop.old(&world.pool)).start().await.unwrap();
        let (node, amqp) =
            join!(Node::<NewOrder>::of(world.orchestrator::<NewOrder>()), world.amqp());
        let started = node.start("a", &Addressed { address: "home".into() }).await.unwrap();
        node.stalled("a").await;
        old.shutdown().await;

        let envelope = node.dead_letters(1).await.remove(0).envelope;
        let _new = world.participants().await;
        for _ in 0..2 {
            let properties = BasicProperties::default().with_headers(headers(&envelope));
            amqp.publish(PAYMENT, properties, &envelope.body).await;
        }
        started.outcome().await.unwrap();
        assert_eq!(world.ledger("a").await, ["reserve", "pack", "bill", "ship"]);
    }
);
