//! One Kafka transaction: state, messages and the reply topic's offset.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use amends_runtime::port::PortError;
use futures_util::future::try_join_all;
use rdkafka::error::KafkaError;
use rdkafka::producer::Producer as _;

use super::shelf::Shelf;
use crate::claim::Claim;
use crate::client::{Client, PATIENCE, Producer, outage};
use crate::cluster::deliver;
use crate::codec::Record;
use crate::topics::Topic;

#[derive(Default)]
pub(super) struct Batch {
    pub(super) state: Vec<Record>,
    pub(super) messages: Vec<(Topic, Record)>,
    /// The offsets of the records whose effects these are.
    pub(super) finished: BTreeSet<i64>,
    /// Those of them that are client calls, and were refused.
    pub(super) refused: Vec<i64>,
}

impl Batch {
    /// A command topic that is missing or wrong is refused before the transaction begins, so that
    /// only the sagas with commands for it wait.
    pub(super) async fn check_topics(&self, shelf: &Shelf) -> Result<(), PortError> {
        for topic in self.messages.iter().map(|(topic, _)| topic).collect::<HashSet<_>>() {
            shelf.cluster.layout(topic).await?;
        }
        Ok(())
    }

    /// Commits, and waits until the local copy has the state. That wait also lets the broker end
    /// the transaction, where a next one begun at once would be sent back to wait 20 ms.
    pub(super) async fn commit(
        &self,
        producer: &Client<Producer>,
        shelf: &Shelf,
        claim: &Claim,
        position: Option<i64>,
    ) -> Result<(), PortError> {
        let membership = shelf.membership().ok_or_else(|| outage(KafkaError::Canceled))?;
        let offsets = position.map(|position| claim.list(position));

        producer.call(|producer| producer.begin_transaction()).await.map_err(outage)?;
        let state = self.state.iter().map(|record| (record, &shelf.state, Some(claim.partition)));
        let messages = self.messages.iter().map(|(topic, record)| (record, topic, None));
        let deliveries = state.chain(messages);
        let deliveries =
            deliveries.map(|(record, topic, part)| deliver(producer, record, &topic.name, part));
        let written = try_join_all(deliveries.collect::<Vec<_>>()).await?;

        let commit = producer.call(move |producer| {
            if let Some(offsets) = offsets {
                producer.send_offsets_to_transaction(&offsets, &membership, PATIENCE)?;
            }
            await_idle(producer);
            producer.commit_transaction(PATIENCE)
        });
        commit.await.map_err(outage)?;

        let Some(last) = written[..self.state.len()].last() else { return Ok(()) };
        let passed = tokio::time::timeout(PATIENCE, shelf.progress.pass(claim.partition, *last));
        passed
            .await
            .map_err(|_| PortError::Unavailable("the state topic cannot be read back".into()))
    }
}

/// rdkafka's commit sleeps 100 ms if a message is still counted as in flight, which it is for a
/// moment after its delivery has been reported.
fn await_idle(producer: &Producer) {
    let since = Instant::now();
    while producer.in_flight_count() > 0 && since.elapsed() < Duration::from_millis(20) {
        std::thread::sleep(Duration::from_micros(50));
    }
}
