use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use amends_core::message::{Message, Notice};
use amends_core::wire::Envelope;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hashlink::LinkedHashMap;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::orchestrator::Core;
use crate::port::{PortError, PostBox, Transport};
use crate::{Crew, Orchestrator, Patience, Routes, lock};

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
    /// Starts relaying from `posts`.
    pub fn start(posts: Arc<dyn PostBox>, entrance: Entrance, crew: &Crew) -> Arc<Self> {
        let relay = Arc::new(Self { expected: Mutex::default(), posted: Notify::new() });
        crew.spawn_chore(relay.clone().run(posts, entrance));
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

    async fn run(self: Arc<Self>, posts: Arc<dyn PostBox>, entrance: Entrance) {
        let patience = Patience::new("relaying from an outbox");
        let order = tokio::sync::Mutex::new(());
        let mut publishing = FuturesUnordered::new();
        let mut in_hand = HashSet::new();
        loop {
            for post in patience.insist(|| posts.collect(WINDOW)).await {
                lock(&self.expected).remove(&post.number);
                if in_hand.len() < WINDOW && in_hand.insert(post.number) {
                    publishing.push(
                        entrance.publish(post.envelope, &order).map(move |it| (post.number, it)),
                    );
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

/// The way from an outbox to the orchestrators.
#[derive(Clone)]
pub struct Entrance {
    transport: Arc<dyn Transport>,
    /// This process's own, which knows when starts must wait.
    orchestrator: Option<Arc<Core>>,
}

impl Entrance {
    /// For a process with these routes, and perhaps an orchestrator.
    pub fn new(routes: &Routes, orchestrator: Option<&Orchestrator>) -> Self {
        Self {
            transport: routes.home().clone(),
            orchestrator: orchestrator.map(Orchestrator::core),
        }
    }

    /// A start waits in its table while the orchestrator is overloaded. So do the posts behind it,
    /// since one may be a signal for its saga.
    async fn publish(
        &self,
        post: Envelope,
        order: &tokio::sync::Mutex<()>,
    ) -> Result<(), PortError> {
        let message = post.open().map_err(|error| PortError::Refused(error.to_string()))?;
        let turn = order.lock().await;
        let _pass = match (&message, &self.orchestrator) {
            (Message::Notice(saga, Notice::Start { .. } | Notice::Tick { .. }), Some(core)) => {
                core.admit(&saga.definition).await
            }
            _ => None,
        };
        let confirm = self.transport.publish(message);
        drop(turn);
        confirm.await
    }
}
