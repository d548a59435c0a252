//! Reads all of a state topic into the local copy, for as long as the store is open.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use amends_runtime::Patience;
use amends_runtime::port::PortError;
use futures_util::FutureExt;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::asks::Asks;
use super::copy::{LocalCopy, Update};
use super::entry::Entry;
use super::{KafkaStore, now};
use crate::client::{Client, Listener, outage};
use crate::codec::Record;
use crate::topics::Topic;

/// The most that goes into the copy in one transaction.
const MOST_RECORDS: usize = 4096;
const MOST_BYTES: usize = 16 << 20;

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
        consumer.assign(&start).map_err(outage)?;
        let positions = (0..partitions).map(|_| watch::Sender::new(0)).collect();
        let progress = Arc::new(Progress { positions, warm: CancellationToken::new() });
        let (copy, asks) = (store.copy.clone(), store.asks.clone());
        Ok(Self { saga: saga.to_owned(), origin, consumer, copy, asks, progress })
    }

    pub(super) async fn run(self) {
        let patience = Patience::new("following a state topic");
        let mut at_end = HashSet::new();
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
                    Err(KafkaError::PartitionEOF(partition)) => _ = at_end.insert(partition),
                    Err(error) => patience.complain(&error),
                }
                if records < MOST_RECORDS && bytes < MOST_BYTES {
                    next = self.consumer.recv().now_or_never();
                }
            }
            if records > 0 {
                patience.insist(|| self.copy.apply(&self.saga, &self.origin, &update, now())).await;
            }
            for (partition, next) in update.positions {
                self.progress.positions[partition as usize].send_replace(next);
            }
            self.asks.answer(verdicts);
            if at_end.len() == self.progress.positions.len() {
                self.progress.warm.cancel();
            }
        }
    }
}
