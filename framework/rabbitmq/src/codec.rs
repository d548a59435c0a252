//! Envelopes as AMQP messages.

use amends_core::message::{Address, Message};
use amends_core::wire::Envelope;
use amends_runtime::port::DeadLetter;
use bytes::Bytes;
use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::{AMQPValue, FieldTable};

use crate::topology::{short, text};

/// Goes before the name of each CloudEvents attribute.
const PREFIX: &str = "ce-";
const REASON: &str = "amends-reason";
const QUEUE: &str = "amends-queue";
const PERSISTENT: u8 = 2;

/// The attributes go in headers, and those that AMQP has a property for go there too.
pub(crate) fn encode(message: &Message) -> (BasicProperties, Bytes) {
    let Envelope { attributes, body } = message.into();
    let property = |name: &str| short(attributes.get(name).map_or("", String::as_str));
    let mut properties = BasicProperties::default()
        .with_delivery_mode(PERSISTENT)
        .with_content_type("application/json".into())
        .with_message_id(property("id"))
        .with_type(property("type"));
    if attributes.contains_key("correlationid") {
        properties = properties.with_correlation_id(property("correlationid"));
    }
    if let Message::Request(request) = message {
        let orchestrator = Address::Orchestrator(request.saga.definition.clone());
        properties = properties.with_reply_to(short(orchestrator.to_string()));
    }
    let mut headers = FieldTable::default();
    for (name, value) in attributes {
        headers.insert(short([PREFIX, &name].concat()), AMQPValue::LongString(value.into()));
    }
    (properties.with_headers(headers), body)
}

pub(crate) fn decode(properties: &BasicProperties, body: Bytes) -> Envelope {
    let headers = properties.headers().iter().flat_map(FieldTable::inner);
    let attributes = headers.filter_map(|(name, value)| {
        Some((name.as_str().strip_prefix(PREFIX)?.to_owned(), as_text(value)?))
    });
    Envelope { attributes: attributes.collect(), body }
}

/// The properties of a dead letter: the original's, with the reason and the queue.
///
/// An expiration would lose it, and another's user id would have it refused, so those two move to
/// headers, as do `CC` and `BCC`, which the broker would act on.
pub(crate) fn mark_dead(original: &BasicProperties, queue: &str, reason: &str) -> BasicProperties {
    let mut headers = FieldTable::default();
    for (name, value) in original.headers().iter().flat_map(FieldTable::inner) {
        let routes = matches!(name.as_str(), "CC" | "BCC");
        headers.insert(
            if routes { short(format!("amends-{name}")) } else { name.clone() },
            value.clone(),
        );
    }
    for (name, value) in
        [("amends-expiration", original.expiration()), ("amends-user-id", original.user_id())]
    {
        if let Some(value) = value {
            headers.insert(name.into(), text(value.as_str()));
        }
    }
    headers.insert(REASON.into(), text(reason));
    headers.insert(QUEUE.into(), text(queue));

    let mut copy = BasicProperties::default().with_delivery_mode(PERSISTENT).with_headers(headers);
    macro_rules! keep {
        ($($get:ident $set:ident),*) => {$(
            if let Some(value) = original.$get() {
                copy = copy.$set(value.to_owned());
            }
        )*};
    }
    keep!(
        content_type with_content_type, content_encoding with_content_encoding,
        priority with_priority, correlation_id with_correlation_id, reply_to with_reply_to,
        message_id with_message_id, timestamp with_timestamp, kind with_type, app_id with_app_id
    );
    copy
}

/// Reads a message of the dead-letter queue, whether we or the broker put it there.
pub(crate) fn dead_letter(delivery: &Delivery) -> DeadLetter {
    let headers = delivery.properties.headers().as_ref().map(FieldTable::inner);
    let header = |ours: &str, brokers: &str| {
        let value = headers.and_then(|headers| headers.get(ours).or_else(|| headers.get(brokers)));
        value.and_then(as_text).unwrap_or_default()
    };
    DeadLetter::new(
        header(QUEUE, "x-first-death-queue"),
        header(REASON, "x-first-death-reason"),
        decode(&delivery.properties, delivery.data.clone().into()),
    )
}

/// Other clients write numbers as numbers. Text that is not UTF-8 counts as absent.
fn as_text(value: &AMQPValue) -> Option<String> {
    Some(match value {
        AMQPValue::LongString(text) => str::from_utf8(text.as_bytes()).ok()?.to_owned(),
        AMQPValue::Boolean(flag) => flag.to_string(),
        AMQPValue::ShortShortInt(number) => number.to_string(),
        AMQPValue::ShortInt(number) => number.to_string(),
        AMQPValue::LongInt(number) => number.to_string(),
        AMQPValue::LongLongInt(number) => number.to_string(),
        _ => return None,
    })
}
