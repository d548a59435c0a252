//! Reads all of a state topic into the local copy, for as long as the store is open.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use amends_runtime::Patience;
use amends_runtime::port::PortError;
use futures_util::FutureExt;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::asks::Asks;
use super::copy::{LocalCopy, Update};
use super::entry::Entry;
use super::{KafkaStore, now};
use crate::client::{Client, Listener, PATIENCE, outage};
use crate::codec::Record;
use crate::topics::Topic;

/// The most that goes into the copy in one transaction.
const MOST_RECORDS: usize = 4096;
const MOST_BYTES: usize = 16 << 20;
/// How long the copy may refuse to be written, as on a full disk.
const GIVE_UP_AFTER: Duration = Duration::from_mins(1);

/// How far the copy has come.
pub(super) struct Progress {
    /// For each partition, the offset after the last record that is in the copy.
    positions: Vec<watch::Sender<i64>>,
    /// Fires when every partition has once been read to its end, or to an open transaction.
    pub(super) warm: CancellationToken,
}

impl Progress {
    /// Waits until the copy has the committed record at `offset`, and so all before it.
    ///
    /// This is the only test of having caught up. The end of a partition is no guide: markers and
    /// aborted records take offsets and are never delivered, and an open transaction hides what
    /// was committed after it.
    pub(super) async fn pass(&self, partition: i32, offset: i64) {
        _ = self.positions[partition as usize].subscribe().wait_for(|next| *next > offset).await;
    }
}

pub(super) struct Follower {
    saga: String,
    /// Identifies the topic.
    origin: String,
    consumer: Client<StreamConsumer<Listener>>,
    copy: Arc<LocalCopy>,
    asks: Arc<Asks>,
    /// The end, when this began, of each partition that has not yet been read that far.
    cold: HashMap<i32, i64>,
    pub(super) progress: Arc<Progress>,
}

impl Follower {
    pub(super) async fn new(
        store: &KafkaStore,
        saga: &str,
        (topic, partitions): (&Topic, i32),
        origin: String,
    ) -> Result<Self, PortError> {
        let positions: HashMap<i32, i64> = store.copy.resume(saga, &origin, now()).await?;
        let mut config = store.kafka.cluster.settings.consumer(&topic.name);
        let consumer: Client<StreamConsumer<_>> =
            Client::new(config.set("enable.partition.eof", "true"), Listener::default())?;
        let mut start = TopicPartitionList::new();
        for partition in 0..partitions {
            let offset =
                positions.get(&partition).map_or(Offset::Beginning, |next| Offset::Offset(*next));
            start.add_partition_offset(&topic.name, partition, offset).map_err(outage)?;
        }
        let name = topic.name.clone();
        let ends = consumer.call(move |consumer| {
            let end = |partition| {
                Ok((partition, consumer.fetch_watermarks(&name, partition, PATIENCE)?.1))
            };
            (0..partitions).map(end).collect()
        });
        let cold = ends.await.map_err(outage)?;
        consumer.assign(&start).map_err(outage)?;
        let positions = (0..partitions).map(|_| watch::Sender::new(0)).collect();
        let progress = Arc::new(Progress { positions, warm: CancellationToken::new() });
        let (copy, asks) = (store.copy.clone(), store.asks.clone());
        Ok(Self { saga: saga.to_owned(), origin, consumer, copy, asks, cold, progress })
    }

    pub(super) async fn run(mut self) {
        let patience = Patience::new("following a state topic");

        loop {
            let (mut update, mut verdicts) = (Update::default(), Vec::new());
            let (mut next, mut records, mut bytes) = (Some(self.consumer.recv().await), 0, 0);
            while let Some(received) = next.take() {
                match received {
                    Ok(message) => {
                        let (partition, record) = (message.partition(), Record::read(&message));
                        (records, bytes) = (records + 1, bytes + record.size());
                        update.positions.insert(partition, message.offset() + 1);
                        match Entry::read(record) {
                            Entry::Head(saga, head) => {
                                _ = update.heads.insert(saga, (partition, head))
                            }
                            Entry::Piece(id, piece) => _ = update.pieces.insert(id, piece),
                            Entry::Verdicts(more) => verdicts.extend(more),
                            Entry::Other => {}
                        }
                    }
                    Err(KafkaError::PartitionEOF(partition)) => _ = self.cold.remove(&partition),
                    Err(error) => patience.complain(&error),
                }
                if records < MOST_RECORDS && bytes < MOST_BYTES {
                    next = self.consumer.recv().now_or_never();
                }
            }
            let apply = || self.copy.apply(&self.saga, &self.origin, &update, now());
            if records > 0 && timeout(GIVE_UP_AFTER, patience.insist(apply)).await.is_err() {
                return self.copy.give_up();
            }
            for (&partition, &next) in &update.positions {
                self.progress.positions[partition as usize].send_replace(next);
                // A partition that is written all the time never says that it is at its end.
                self.cold.retain(|cold, end| *cold != partition || *end > next);
            }
            self.asks.answer(verdicts);
            if self.cold.is_empty() {
                self.progress.warm.cancel();
            }
        }
    }
}
