//! Notices a group member that has stopped fetching.
//!
//! A partition that goes unfetched gives no error, and nobody takes it over while its member stays
//! in the group. Joining again starts each partition's fetcher afresh.

use std::time::Duration;

use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use crate::claim::Claims;
use crate::client::PATIENCE;

/// A partition that is behind at the same offset at two looks this far apart stands still.
pub(crate) const LOOK_EVERY: Duration = Duration::from_secs(10);

/// Each assigned partition that has committed records which were not read, with its position.
pub(crate) fn behind(consumer: &StreamConsumer<Claims>) -> KafkaResult<Vec<(i32, i64)>> {
    let (read, mut behind) = (consumer.position()?, Vec::new());
    for element in read.elements() {
        let (topic, partition) = (element.topic(), element.partition());
        let (first, end) = consumer.fetch_watermarks(topic, partition, PATIENCE)?;
        let position = match element.offset() {
            Offset::Offset(position) => position,
            _ => committed(consumer, topic, partition)?.max(first),
        };
        behind.extend((position < end).then_some((partition, position)));
    }
    Ok(behind)
}

fn committed(consumer: &StreamConsumer<Claims>, topic: &str, partition: i32) -> KafkaResult<i64> {
    let mut wanted = TopicPartitionList::new();
    wanted.add_partition(topic, partition);
    let found = consumer.committed_offsets(wanted, PATIENCE)?;
    Ok(found.elements().first().and_then(|it| it.offset().to_raw()).unwrap_or(0))
}
