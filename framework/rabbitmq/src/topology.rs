//! The exchanges and queues. Senders declare them too, so it does not matter who starts first.
//!
//! A queue cannot be declared again with other arguments, so these are fixed for good.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use amends_core::message::Address;
use amends_runtime::lock;
use amends_runtime::port::{Namespace, PortError, Provision};
use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, ExchangeKind};

use crate::link::{ACCESS_REFUSED, Link, Mishap, NOT_FOUND, PRECONDITION_FAILED, close, in_time};

/// Redeliveries come from crashes and outages, which must not cost a message. RabbitMQ 4 would
/// stop at 20, and RabbitMQ 3 takes a negative limit for none at all.
const DELIVERY_LIMIT: i32 = 1_000_000_000;
/// Unbinding has other publishes returned, which must not lead to unbinding again.
const UNBIND_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Topology {
    namespace: Namespace,
    provision: Provision,
    /// When each queue was last unbound.
    unbound: Mutex<HashMap<ShortString, Instant>>,
}

/// One thing to declare or verify.
enum Part {
    Exchange(ShortString, ExchangeKind),
    Queue { name: ShortString, arguments: FieldTable, exchange: ShortString, key: ShortString },
}

impl Topology {
    pub(crate) fn new(namespace: Namespace, provision: Provision) -> Self {
        Self { namespace, provision, unbound: Mutex::default() }
    }

    /// The exchange and routing key for `address`, or for dead letters.
    pub(crate) fn route(&self, address: Option<&Address>) -> (ShortString, ShortString) {
        match address {
            Some(address) => (self.name(exchange(address)), short(address.to_string())),
            None => (self.dead_letters(), ShortString::default()),
        }
    }

    pub(crate) fn queue(&self, address: &Address) -> ShortString {
        self.name(&format!("{}.{address}", exchange(address)))
    }

    /// The name of the dead-letter queue, and of its exchange.
    pub(crate) fn dead_letters(&self) -> ShortString {
        self.name("dead-letters")
    }

    /// Makes sure of the exchanges and the dead-letter queue.
    pub(crate) async fn ensure_common(&self, link: &Link) -> Result<(), PortError> {
        let (exchange, key) = self.route(None);
        let parts = [
            Part::Exchange(self.name("commands"), ExchangeKind::Direct),
            Part::Exchange(self.name("replies"), ExchangeKind::Direct),
            Part::Exchange(exchange.clone(), ExchangeKind::Fanout),
            Part::Queue { name: self.dead_letters(), arguments: quorum(), exchange, key },
        ];
        for part in parts {
            self.ensure(link, &part).await?;
        }
        Ok(())
    }

    /// Makes sure of the queue for `address`.
    pub(crate) async fn ensure_queue(
        &self,
        link: &Link,
        address: &Address,
    ) -> Result<(), PortError> {
        let mut arguments = quorum();
        // Without all three, what the broker dead-letters can be lost on the way.
        arguments.insert("x-dead-letter-exchange".into(), text(self.dead_letters().as_str()));
        arguments.insert("x-dead-letter-strategy".into(), text("at-least-once"));
        arguments.insert("x-overflow".into(), text("reject-publish"));
        let (exchange, key) = self.route(Some(address));
        self.ensure(link, &Part::Queue { name: self.queue(address), arguments, exchange, key })
            .await
    }

    /// Mends the route to `address`, or to the dead letters, by which a message came back.
    ///
    /// A binding that is made while its queue or exchange is deleted can exist and route nothing.
    /// Binding again then changes nothing, so it is first removed.
    pub(crate) async fn mend(
        &self,
        link: &Link,
        address: Option<&Address>,
    ) -> Result<(), PortError> {
        let queue = address.map_or(self.dead_letters(), |address| self.queue(address));
        if self.provision == Provision::Declare && self.may_unbind(&queue) {
            let (channel, (exchange, key)) = (link.channel().await?, self.route(address));
            _ = in_time(channel.queue_unbind(queue, exchange, key, FieldTable::default())).await;
            close(&channel).await;
        }
        match address {
            Some(address) => self.ensure_queue(link, address).await,
            None => self.ensure_common(link).await,
        }
    }

    fn may_unbind(&self, queue: &ShortString) -> bool {
        let mut unbound = lock(&self.unbound);
        unbound.retain(|_, when| when.elapsed() < UNBIND_EVERY);
        !unbound.contains_key(queue) && unbound.insert(queue.clone(), Instant::now()).is_none()
    }

    /// Each part gets a channel of its own, because a refusal closes it.
    async fn ensure(&self, link: &Link, part: &Part) -> Result<(), PortError> {
        let channel = link.channel().await?;
        let result = match self.provision {
            Provision::Declare => part.create(&channel).await,
            Provision::Verify => part.verify(&channel).await,
        };
        close(&channel).await;
        result.map_err(|mishap| {
            let advice = match mishap.code() {
                Some(NOT_FOUND) if self.provision == Provision::Verify => {
                    "have it created, or let Amends declare the topology"
                }
                Some(PRECONDITION_FAILED) => {
                    "it was declared otherwise: delete it once it is empty, or use another namespace"
                }
                Some(ACCESS_REFUSED) => "grant that, or have it created and only verify the topology",
                _ => return mishap.into(),
            };
            PortError::Refused(format!("cannot use RabbitMQ's {}: {mishap}; {advice}", part.describe()))
        })
    }

    fn name(&self, rest: &str) -> ShortString {
        short(format!("{}.{rest}", self.namespace))
    }
}

impl Part {
    async fn create(&self, channel: &Channel) -> Result<(), Mishap> {
        self.declare(channel, false).await?;
        let Self::Queue { name, exchange, key, .. } = self else { return Ok(()) };
        let (name, exchange, key) = (name.clone(), exchange.clone(), key.clone());
        in_time(channel.queue_bind(
            name,
            exchange,
            key,
            QueueBindOptions::default(),
            FieldTable::default(),
        ))
        .await
    }

    /// Declaring what exists changes nothing and compares its arguments, if the user may.
    async fn verify(&self, channel: &Channel) -> Result<(), Mishap> {
        self.declare(channel, true).await?;
        match self.declare(channel, false).await {
            Err(mishap) if mishap.code() == Some(ACCESS_REFUSED) => Ok(()),
            result => result,
        }
    }

    async fn declare(&self, channel: &Channel, passive: bool) -> Result<(), Mishap> {
        match self {
            Self::Exchange(name, kind) => {
                let options =
                    ExchangeDeclareOptions { passive, durable: true, ..Default::default() };
                in_time(channel.exchange_declare(
                    name.clone(),
                    kind.clone(),
                    options,
                    FieldTable::default(),
                ))
                .await
            }
            Self::Queue { name, arguments, .. } => {
                let options = QueueDeclareOptions { passive, ..QueueDeclareOptions::durable() };
                in_time(channel.queue_declare(name.clone(), options, arguments.clone()))
                    .await
                    .map(drop)
            }
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Exchange(name, _) => format!("exchange {name}"),
            Self::Queue { name, .. } => format!("quorum queue {name}"),
        }
    }
}

fn exchange(address: &Address) -> &'static str {
    match address {
        Address::Participant(_) => "commands",
        Address::Orchestrator(_) => "replies",
    }
}

fn quorum() -> FieldTable {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), text("quorum"));
    arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(DELIVERY_LIMIT));
    arguments
}

pub(crate) fn text(value: &str) -> AMQPValue {
    AMQPValue::LongString(value.into())
}

/// Names are checked to be well within AMQP's 255 bytes. One that is not routes nowhere.
pub(crate) fn short(name: impl Into<String>) -> ShortString {
    ShortString::try_new(name.into()).unwrap_or_default()
}
