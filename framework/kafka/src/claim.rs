//! The partitions that the consumer group has given this replica, and how far each is done.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use amends_runtime::lock;
use amends_runtime::port::Origin;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::client::Listener;

/// As many as fit in the 4 KiB that a broker keeps with an offset.
const MOST_REFUSED: usize = 400;

/// One partition, from its assignment to its revocation.
#[derive(Debug)]
pub(crate) struct Claim {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) revoked: CancellationToken,
    offsets: Mutex<Offsets>,
}

#[derive(Debug, Default)]
struct Offsets {
    /// Read, and not finished. Offsets have gaps, so each is kept.
    in_hand: BTreeSet<i64>,
    /// After the last that was read.
    next: Option<i64>,
    /// Client calls past the committed offset whose callers were told no. They are read again
    /// after a takeover, and must not then take effect.
    refused: BTreeSet<i64>,
}

impl Claim {
    pub(crate) fn begin(&self, offset: i64) {
        let mut offsets = lock(&self.offsets);
        offsets.in_hand.insert(offset);
        offsets.next = Some(offset + 1);
    }

    pub(crate) fn finish(&self, offset: i64) {
        lock(&self.offsets).in_hand.remove(&offset);
    }

    /// The offset to commit, if `also_finished` are: that of the first record which is not.
    pub(crate) fn position(&self, also_finished: &BTreeSet<i64>) -> Option<i64> {
        let offsets = lock(&self.offsets);
        offsets.in_hand.difference(also_finished).next().copied().or(offsets.next)
    }

    /// `position` in the form that librdkafka commits, with its [`note`].
    pub(crate) fn list(&self, position: i64) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        self.add_to(&mut list, position);
        list
    }

    fn add_to(&self, list: &mut TopicPartitionList, position: i64) {
        let mut offsets = lock(&self.offsets);
        offsets.refused.retain(|offset| *offset >= position);
        let refused = offsets.refused.iter().take(MOST_REFUSED).map(|offset| offset - position);
        let note = offsets.next.into_iter().chain(refused).map(|number| number.to_string());
        let mut element = list.add_partition(&self.topic, self.partition);
        element.set_metadata(note.collect::<Vec<_>>().join(" "));
        _ = element.set_offset(Offset::Offset(position));
    }

    /// Has the next commit note that these calls were refused.
    pub(crate) fn refuse(&self, offsets: &[i64]) {
        lock(&self.offsets).refused.extend(offsets);
    }

    /// Takes the refusals from what was last committed, and forgets any others.
    pub(crate) fn recall(&self, committed: &TopicPartitionListElem<'_>) {
        let position = committed.offset().to_raw().unwrap_or(0);
        let refused = note(committed).skip(1).map(|distance| position.saturating_add(distance));
        lock(&self.offsets).refused = refused.collect();
    }
}

/// The numbers that go with a committed offset: how far the partition had been read, and then how
/// far past the offset each refused call is.
pub(crate) fn note<'a>(
    committed: &'a TopicPartitionListElem<'_>,
) -> impl Iterator<Item = i64> + 'a {
    committed.metadata().split(' ').map_while(|number| number.parse().ok())
}

/// A record's place in its partition.
#[derive(Debug)]
pub(crate) struct Place {
    pub(crate) claim: Arc<Claim>,
    pub(crate) offset: i64,
    /// Names the client call that waits for the verdict, if one does.
    pub(crate) ask: Option<Uuid>,
    /// See [`Origin::leave`].
    pub(crate) left: AtomicBool,
}

impl Place {
    pub(crate) fn is_anothers(&self) -> bool {
        self.claim.revoked.is_cancelled() || self.left.load(Ordering::Relaxed)
    }

    pub(crate) fn was_refused(&self) -> bool {
        self.ask.is_some() && lock(&self.claim.offsets).refused.contains(&self.offset)
    }
}

impl Origin for Place {
    fn lane(&self) -> usize {
        self.claim.partition as usize
    }

    fn is_asked(&self) -> bool {
        self.ask.is_some()
    }

    fn is_withdrawn(&self) -> bool {
        self.is_anothers() || self.was_refused()
    }

    fn leave(&self) {
        self.left.store(true, Ordering::Relaxed);
    }
}

/// Who commits a consumer's offsets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Committer {
    /// The consumer itself, several times a second.
    Consumer,
    /// The store, in the transaction that has the records' effects.
    Store,
}

/// By partition, or `None` until the group has first given any out.
pub(crate) type Assignment = Option<HashMap<i32, Arc<Claim>>>;

/// Follows one client's rebalances.
pub(crate) struct Claims {
    /// Shared with the clients that it replaces, or that replace it.
    assignment: watch::Sender<Assignment>,
    /// Set once it has been replaced, after which its rebalances are nobody's business.
    retired: AtomicBool,
    /// Set once the group has given it its share, which may be empty.
    joined: AtomicBool,
    committer: Committer,
    /// What the last commit said of each partition: its position, and how far it had been read.
    sent: Mutex<BTreeSet<(i32, i64, Option<i64>)>>,
    listener: Listener,
}

impl Claims {
    pub(crate) fn new(committer: Committer, assignment: watch::Sender<Assignment>) -> Self {
        Self {
            assignment,
            retired: false.into(),
            joined: false.into(),
            committer,
            sent: Mutex::default(),
            listener: Listener::default(),
        }
    }

    pub(crate) fn has_joined(&self) -> bool {
        self.joined.load(Ordering::Relaxed)
    }

    /// Revokes every claim, for a client that has been replaced.
    pub(crate) fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
        self.assignment.send_modify(|assignment| {
            let claims = assignment.iter_mut().flat_map(HashMap::drain);
            claims.for_each(|(_, claim)| claim.revoked.cancel());
        });
    }

    fn change(&self, change: impl FnOnce(&mut HashMap<i32, Arc<Claim>>)) {
        if !self.retired.load(Ordering::Relaxed) {
            self.assignment.send_modify(|assignment| change(assignment.get_or_insert_default()));
        }
    }

    pub(crate) fn get(&self, partition: i32) -> Option<Arc<Claim>> {
        self.assignment.borrow().as_ref()?.get(&partition).cloned()
    }

    /// Begins to commit the offsets, if they are this consumer's to commit and have moved.
    pub(crate) fn commit(&self, consumer: &impl Consumer<Self>) {
        if self.committer != Committer::Consumer || self.retired.load(Ordering::Relaxed) {
            return;
        }
        let (mut list, mut marks) = (TopicPartitionList::new(), BTreeSet::new());
        for claim in self.assignment.borrow().iter().flat_map(HashMap::values) {
            if let Some(position) = claim.position(&BTreeSet::new()) {
                marks.insert((claim.partition, position, lock(&claim.offsets).next));
                claim.add_to(&mut list, position);
            }
        }
        if !marks.is_empty() && std::mem::replace(&mut *lock(&self.sent), marks.clone()) != marks {
            _ = consumer.commit(&list, CommitMode::Async);
        }
    }
}

impl ClientContext for Claims {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.listener.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(error, reason);
    }
}

impl ConsumerContext for Claims {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        if result.is_err() {
            lock(&self.sent).clear();
        }
    }

    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let Rebalance::Revoke(partitions) = rebalance else { return };
        self.commit(consumer);
        self.change(|claims| {
            for claim in
                partitions.elements().iter().filter_map(|it| claims.remove(&it.partition()))
            {
                claim.revoked.cancel();
            }
        });
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let Rebalance::Assign(partitions) = rebalance else { return };
        // A partition that was paused when it was revoked would still be.
        _ = consumer.resume(partitions);
        self.joined.store(true, Ordering::Relaxed);
        self.change(|claims| {
            for element in partitions.elements() {
                let (topic, partition) = (element.topic().to_owned(), element.partition());
                let claim = Claim {
                    topic,
                    partition,
                    revoked: CancellationToken::new(),
                    offsets: Mutex::default(),
                };
                claims.insert(partition, Arc::new(claim)).inspect(|old| old.revoked.cancel());
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_position_never_passes_an_unfinished_record() {
        let (revoked, offsets) = Default::default();
        let claim = Claim { topic: "t".into(), partition: 0, revoked, offsets };
        let none = BTreeSet::new();
        assert_eq!(claim.position(&none), None);
        [3, 5, 9].into_iter().for_each(|offset| claim.begin(offset));
        claim.finish(9);
        assert_eq!(claim.position(&none), Some(3));
        assert_eq!(claim.position(&[3].into()), Some(5));
        assert_eq!(claim.position(&[3, 5].into()), Some(10));
    }
}
