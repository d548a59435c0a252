use amends_core::wire::Envelope;
use async_trait::async_trait;

use super::PortError;

/// The table in which callers leave starts and signals, inside their own transactions.
#[async_trait]
pub trait PostBox: Send + Sync + 'static {
    /// The oldest posts that this process left, or that their writers have not relayed in time.
    async fn collect(&self, most: usize) -> Result<Vec<Post>, PortError>;

    /// Deletes posts that can no longer be lost.
    async fn remove(&self, posts: &[i64]) -> Result<(), PortError>;

    /// Leaves posts for a moment, after which any process may collect them.
    async fn postpone(&self, posts: &[i64]) -> Result<(), PortError>;
}

/// A row of a [`PostBox`].
#[derive(Clone, Debug)]
pub struct Post {
    /// Names the row. Posts are not committed in the order of their numbers.
    pub number: i64,
    /// The message.
    pub envelope: Envelope,
}
