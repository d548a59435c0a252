use std::time::Duration;

use amends_core::wire::Envelope;
use async_trait::async_trait;

use super::PortError;

/// A table in which callers leave starts and signals, or events, inside their own transactions.
#[async_trait]
pub trait PostBox: Send + Sync + 'static {
    /// The oldest posts that this process left, or that their writers have not relayed in time.
    /// It leaves out the keys that are `busy`, and posts for other [carriers](super::Transport::carrier).
    async fn collect(
        &self,
        most: usize,
        busy: &[&str],
        carriers: &[&str],
    ) -> Result<Vec<Post>, PortError>;

    /// Deletes posts that can no longer be lost.
    async fn remove(&self, posts: &[i64]) -> Result<(), PortError>;

    /// Notes why posts were not sent, and leaves them to `rest`. Then any process may collect them.
    async fn postpone(&self, posts: &[i64], rest: Duration, reason: &str) -> Result<(), PortError>;
}

/// A row of a [`PostBox`].
#[derive(Clone, Debug)]
pub struct Post {
    /// Names the row. Posts are not committed in the order of their numbers.
    pub number: i64,
    /// Posts with the same key are sent one after the other.
    pub key: String,
    /// The kind of transport that its writer meant it for, if that matters.
    pub carrier: Option<String>,
    /// The message.
    pub envelope: Envelope,
}
