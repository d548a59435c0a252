//! Client calls that wait for their verdicts to come round through the state topic.

use std::collections::HashMap;
use std::sync::Mutex;

use amends_runtime::lock;
use amends_runtime::port::{Miss, Verdict};
use tokio::sync::oneshot;
use uuid::Uuid;

#[derive(Default)]
pub(super) struct Asks(Mutex<HashMap<Uuid, oneshot::Sender<Verdict>>>);

/// One call. Dropping it forgets the call.
pub(super) struct Ask<'a> {
    asks: &'a Asks,
    pub(super) id: Uuid,
    verdict: oneshot::Receiver<Verdict>,
}

impl Asks {
    pub(super) fn open(&self) -> Ask<'_> {
        let (id, (sender, verdict)) = (Uuid::new_v4(), oneshot::channel());
        lock(&self.0).insert(id, sender);
        Ask { asks: self, id, verdict }
    }

    /// Passes on those of `verdicts` that calls in this process wait for.
    pub(super) fn answer(&self, verdicts: Vec<(Uuid, Verdict)>) {
        let mut asks = lock(&self.0);
        for (id, verdict) in verdicts {
            _ = asks.remove(&id).map(|ask| ask.send(verdict));
        }
    }
}

impl Ask<'_> {
    pub(super) async fn verdict(&mut self) -> Verdict {
        (&mut self.verdict).await.unwrap_or(Err(Miss::Dropped))
    }
}

impl Drop for Ask<'_> {
    fn drop(&mut self) {
        lock(&self.asks.0).remove(&self.id);
    }
}
