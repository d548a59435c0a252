use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hashlink::LinkedHashMap;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::port::{PortError, Post, PostBox, Transport};
use crate::{Crew, Patience, lock};

/// The most posts that are being published at once.
const WINDOW: usize = 512;
/// The most posts whose commits are watched for. Others are found by the same looks.
const MOST_EXPECTED: usize = 1024;
const QUICKEST_LOOK: Duration = Duration::from_millis(1);
const IDLE_LOOK: Duration = Duration::from_millis(500);

/// Moves starts and signals from a caller's outbox to the orchestrator.
///
/// A database does not say when a caller commits, short of a `NOTIFY`, which makes commits take
/// turns. So the relay looks: every millisecond at first, then at a hundredth of the post's age.
pub struct PostRelay {
    /// Posts that this process wrote and has not seen committed, oldest first.
    expected: Mutex<LinkedHashMap<i64, Instant>>,
    posted: Notify,
}

impl PostRelay {
    /// Starts relaying from `posts` to `transport`.
    pub fn start(posts: Arc<dyn PostBox>, transport: Arc<dyn Transport>, crew: &Crew) -> Arc<Self> {
        let relay = Arc::new(Self { expected: Mutex::default(), posted: Notify::new() });
        crew.spawn_chore(relay.clone().run(posts, transport));
        relay
    }

    /// Says that a transaction which is still open has written the post with this number.
    pub fn expect(&self, number: i64) {
        let mut expected = lock(&self.expected);
        expected.insert(number, Instant::now());
        if expected.len() > MOST_EXPECTED {
            expected.pop_front();
        }
        self.posted.notify_one();
    }

    async fn run(self: Arc<Self>, posts: Arc<dyn PostBox>, transport: Arc<dyn Transport>) {
        let patience = Patience::new("relaying from an outbox");
        let mut publishing = FuturesUnordered::new();
        let mut in_hand = HashSet::new();
        loop {
            for post in patience.insist(|| posts.collect(WINDOW)).await {
                lock(&self.expected).remove(&post.number);
                if in_hand.len() < WINDOW && in_hand.insert(post.number) {
                    publishing.push(publish(&*transport, post));
                }
            }
            let first = tokio::select! {
                Some(published) = publishing.next() => Some(published),
                () = self.next_look() => None,
            };
            let ready = std::iter::from_fn(|| publishing.next().now_or_never().flatten());
            let (mut sent, mut failed) = (Vec::new(), Vec::new());
            for (number, result) in first.into_iter().chain(ready) {
                in_hand.remove(&number);
                result
                    .inspect_err(|e| patience.complain(e))
                    .map_or(&mut failed, |()| &mut sent)
                    .push(number);
            }
            if !sent.is_empty() {
                patience.insist(|| posts.remove(&sent)).await;
            }
            if !failed.is_empty() {
                patience.insist(|| posts.postpone(&failed)).await;
            }
        }
    }

    async fn next_look(&self) {
        let age = lock(&self.expected).back().map(|(_, written)| written.elapsed());
        let pause = age.map_or(IDLE_LOOK, |age| (age / 100).clamp(QUICKEST_LOOK, IDLE_LOOK));
        tokio::select! {
            () = sleep(pause) => {}
            () = async { self.posted.notified().await; sleep(QUICKEST_LOOK).await } => {}
        }
    }
}

fn publish(
    transport: &dyn Transport,
    Post { number, envelope }: Post,
) -> impl Future<Output = (i64, Result<(), PortError>)> + use<> {
    let confirm = envelope.open().map(|message| transport.publish(message));
    async move {
        match confirm {
            Ok(confirm) => (number, confirm.await),
            Err(error) => (number, Err(PortError::Refused(format!("post {number}: {error}")))),
        }
    }
}
