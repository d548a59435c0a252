//! Callers who await an outcome. A lane tells them at once; an end on another replica is polled.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use amends_core::id::{RunId, SagaId, SagaRef};
use amends_core::state::{Ending, StateError};
use amends_core::{Outcome, Saga};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Core;
use crate::port::PortError;
use crate::{Error, Patience, lock};

/// The pause between polls while sagas have been ending elsewhere, and while they have not.
const EAGER: Duration = Duration::from_millis(4);
const LAZY: Duration = Duration::from_millis(100);
const STAY_EAGER: Duration = Duration::from_secs(10);
const BATCH: usize = 1024;

/// Which run has ended, and how.
type News = (RunId, Result<Ending, (SagaRef, StateError)>);

#[derive(Default)]
pub(crate) struct Waiters(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    waiting: HashMap<SagaId, Vec<oneshot::Sender<News>>>,
    closed: bool,
}

/// One caller's interest in one saga. Dropping it forgets the caller.
pub(crate) struct Watch {
    waiters: Arc<Waiters>,
    saga: SagaId,
    news: oneshot::Receiver<News>,
}

impl Waiters {
    pub(crate) fn watch(self: &Arc<Self>, saga: SagaId) -> Watch {
        let (sender, news) = oneshot::channel();
        let mut inner = lock(&self.0);
        if !inner.closed {
            inner.waiting.entry(saga).or_default().push(sender);
        }
        Watch { waiters: self.clone(), saga, news }
    }

    /// Tells all who wait for `saga`, and says whether there were any.
    pub(super) fn announce(&self, saga: SagaId, news: News) -> bool {
        let Some(waiting) = lock(&self.0).waiting.remove(&saga) else { return false };
        waiting.into_iter().for_each(|waiter| _ = waiter.send(news.clone()));
        true
    }

    pub(super) fn close(&self) {
        *lock(&self.0) = Inner { closed: true, ..Inner::default() };
    }
}

impl Watch {
    pub(crate) async fn outcome<S: Saga>(mut self, run: RunId) -> Result<Outcome<S>, Error> {
        let mut news = (&mut self.news).await;
        // A replica that lags its store can have told of the run that had the key before.
        if news.as_ref().is_ok_and(|(ended, _)| *ended != run) {
            news = (&mut self.waiters.watch(self.saga).news).await;
        }
        match news.map_err(|_| Error::ShutDown)?.1 {
            Ok(ending) => Ok(ending.decode()?),
            Err((saga, error)) => Err(Error::Unrunnable { saga, reason: error.to_string() }),
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.news.close();
        let waiting = &mut lock(&self.waiters.0).waiting;
        if let Some(others) = waiting.get_mut(&self.saga) {
            others.retain(|waiter| !waiter.is_closed());
            if others.is_empty() {
                waiting.remove(&self.saga);
            }
        }
    }
}

pub(super) async fn poll(core: Arc<Core>) {
    let patience = Patience::new("looking for outcomes");
    let mut eager_until = Instant::now();
    loop {
        let began = Instant::now();
        let sagas: Vec<SagaId> = lock(&core.waiters.0).waiting.keys().copied().collect();
        for batch in sagas.chunks(BATCH) {
            if patience.insist(|| announce_ended(&core, batch)).await {
                eager_until = began + STAY_EAGER;
            }
        }
        // However many wait, polling takes only a small share of the time.
        let (pause, share) = if began < eager_until { (EAGER, 4) } else { (LAZY, 50) };
        let cost = (began.elapsed() * share).min(Duration::from_secs(1));
        tokio::time::sleep(pause.max(cost)).await;
    }
}

/// Says whether any of `sagas` had ended without a lane of this replica saying so.
async fn announce_ended(core: &Core, sagas: &[SagaId]) -> Result<bool, PortError> {
    let summaries = core.store.peek(sagas).await?;
    let ended = summaries.iter().filter(|summary| summary.status.has_ended());
    let ended: Vec<SagaId> = ended.map(|summary| summary.id).collect();
    let records = if ended.is_empty() { Vec::new() } else { core.store.load(&ended).await? };
    let mut elsewhere = false;
    for stored in records.into_iter().map(|record| record.stored) {
        let news = stored.open().map(|state| state.ending()).map_err(|e| (stored.saga.clone(), e));
        if let Some(news) = news.transpose() {
            elsewhere |= core.waiters.announce(stored.saga.id, (stored.run, news));
        }
    }
    Ok(elsewhere)
}
