//! One subscription: declares, consumes and settles, and begins again after any failure.

use std::sync::Arc;

use amends_core::limits;
use amends_core::message::Address;
use amends_runtime::port::{Delivery, PortError, Settlement, Subscription};
use amends_runtime::{Crew, Patience};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use lapin::options::{
    BasicAckOptions, BasicCancelOptions, BasicConsumeOptions, BasicNackOptions, BasicQosOptions,
    BasicRejectOptions,
};
use lapin::types::{FieldTable, ShortString};
use lapin::{Acker, BasicProperties, Channel};
use tokio::sync::{mpsc, oneshot};

use crate::link::{Mishap, close, in_time};
use crate::publisher::{Outgoing, Publisher};
use crate::{Broker, codec};

/// How often the copy of a dead letter is tried before the broker is asked to move the original.
const DEAD_LETTER_TRIES: usize = 5;

pub(crate) struct Consumer {
    pub(crate) broker: Arc<Broker>,
    pub(crate) publisher: Publisher,
    pub(crate) address: Address,
    pub(crate) prefetch: u16,
}

type Subscriber = mpsc::UnboundedSender<Delivery>;

/// A message that has been passed on, and is not settled.
struct Held {
    acker: Acker,
    properties: BasicProperties,
    body: Bytes,
    settlement: Result<oneshot::Receiver<Settlement>, String>,
}

impl Consumer {
    /// Fails if the first try does. From then on it tries until its subscription is dropped.
    pub(crate) async fn start(self, crew: &Crew) -> Result<Subscription, PortError> {
        let (subscriber, subscription) = mpsc::unbounded_channel();
        let open = self.open().await?;
        crew.spawn(async move { self.run(open, &subscriber).await });
        Ok(subscription)
    }

    /// What was taken on a lost channel counts until it is settled, so that a subscriber that is
    /// stuck does not gain another prefetch of messages with each new one.
    async fn run(&self, mut open: (Channel, lapin::Consumer), subscriber: &Subscriber) {
        let (patience, mut held) =
            (Patience::new("consuming from RabbitMQ"), FuturesUnordered::new());
        while let Err(error) = self.consume(open, subscriber, &mut held).await {
            let _outage = self.broker.health.outage();
            patience.complain(&error);
            let reopen = patience.insist(async || {
                Patience::pauses().take().await;
                self.broker.topology.ensure_common(&self.broker.consuming).await?;
                self.open().await
            });
            open = tokio::select! {
                open = reopen => open,
                () = subscriber.closed() => return,
            };
        }
    }

    fn queue(&self) -> ShortString {
        self.broker.topology.queue(&self.address)
    }

    async fn open(&self) -> Result<(Channel, lapin::Consumer), PortError> {
        self.broker.topology.ensure_queue(&self.broker.consuming, &self.address).await?;
        let channel = self.broker.consuming.channel().await?;
        in_time(channel.basic_qos(self.prefetch, BasicQosOptions { global: false })).await?;
        let (options, arguments) = (BasicConsumeOptions::default(), FieldTable::default());
        let stream =
            channel.basic_consume(self.queue(), ShortString::default(), options, arguments);
        let stream = in_time(stream).await?;
        Ok((channel, stream))
    }

    /// Ends well only when the subscriber has gone and all that it took is settled.
    async fn consume<'a>(
        &'a self,
        (channel, mut stream): (Channel, lapin::Consumer),
        subscriber: &Subscriber,
        held: &mut FuturesUnordered<BoxFuture<'a, ()>>,
    ) -> Result<(), PortError> {
        let mut unsubscribed = std::pin::pin!(subscriber.closed());
        let lost = loop {
            tokio::select! {
                next = stream.next(), if held.len() <= 2 * usize::from(self.prefetch) => match next {
                    Some(Ok(delivery)) => held.push(Box::pin(self.settle(pass_on(delivery, subscriber)))),
                    Some(Err(error)) => break Some(Mishap::Lapin(error).into()),
                    None => {
                        let reason = format!("RabbitMQ ended the subscription to {}", self.queue());
                        break Some(PortError::Unavailable(reason));
                    }
                },
                Some(()) = held.next() => {}
                () = &mut unsubscribed => break None,
            }
        };
        if lost.is_none() {
            let cancel = channel.basic_cancel(stream.tag(), BasicCancelOptions::default());
            _ = tokio::join!(in_time(cancel), held.count());
        }
        close(&channel).await;
        lost.map_or(Ok(()), Err)
    }

    /// If the channel has died meanwhile nothing is sent, and the message comes again.
    async fn settle(&self, Held { acker, properties, body, settlement }: Held) {
        let settlement = match settlement {
            Ok(settlement) => settlement.await.ok(),
            Err(reason) => Some(Settlement::DeadLetter(reason)),
        };
        _ = match settlement {
            None => acker.nack(BasicNackOptions { requeue: true, multiple: false }).await,
            Some(Settlement::DeadLetter(reason))
                if !self.bury(&properties, &body, &reason).await =>
            {
                acker.reject(BasicRejectOptions { requeue: false }).await
            }
            Some(_) => acker.ack(BasicAckOptions::default()).await,
        };
    }

    /// Copies a message to the dead-letter queue, with the reason, and says whether that worked.
    async fn bury(&self, properties: &BasicProperties, body: &Bytes, reason: &str) -> bool {
        let properties = codec::mark_dead(properties, self.queue().as_str(), reason);
        let mut pauses = Patience::pauses();
        for _ in 0..DEAD_LETTER_TRIES {
            let copy =
                Outgoing { address: None, properties: properties.clone(), body: body.clone() };
            if self.publisher.publish(copy).await.is_ok() {
                return true;
            }
            pauses.take().await;
        }
        false
    }
}

fn pass_on(delivery: lapin::message::Delivery, subscriber: &Subscriber) -> Held {
    let lapin::message::Delivery { acker, properties, data, .. } = delivery;
    let body = Bytes::from(data);
    let settlement = match codec::decode(&properties, body.clone()).open() {
        Ok(message) => {
            let (delivery, settlement) = Delivery::new(message);
            _ = subscriber.send(delivery);
            Ok(settlement)
        }
        Err(error) => {
            tracing::warn!(%error, "a message is dead-lettered");
            Err(limits::reason(&error.to_string()))
        }
    };
    Held { acker, properties, body, settlement }
}
