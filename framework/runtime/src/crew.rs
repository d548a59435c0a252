use std::fmt::Display;
use std::sync::Arc;

use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::Patience;

/// Background tasks that stop together: gently when asked, or at once when their owner is dropped.
#[derive(Clone, Debug)]
pub struct Crew {
    tasks: TaskTracker,
    stopping: CancellationToken,
    aborted: CancellationToken,
}

/// Aborts a [`Crew`], and every crew made from it, when its last clone is dropped.
#[derive(Clone, Debug)]
pub struct KeepAlive(Arc<DropGuard>);

impl KeepAlive {
    /// Aborts the crews now, as a crash would.
    pub fn abort(&self) {
        self.0.token().cancel();
    }
}

impl Crew {
    /// A crew with no tasks, and what keeps it running.
    pub fn new() -> (Self, KeepAlive) {
        let aborted = CancellationToken::new();
        (Self::under(&aborted), KeepAlive(Arc::new(aborted.drop_guard())))
    }

    /// A crew that is aborted with this one, and stopped by itself.
    #[must_use]
    pub fn another(&self) -> Self {
        Self::under(&self.aborted)
    }

    fn under(aborted: &CancellationToken) -> Self {
        let aborted = aborted.child_token();
        Self { tasks: TaskTracker::new(), stopping: aborted.child_token(), aborted }
    }

    /// Runs a task that [`stop`](Self::stop) waits for.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.aborted.clone().run_until_cancelled_owned(task));
    }

    /// Runs a task that [`stop`](Self::stop) drops.
    pub fn spawn_chore(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// Runs `work`, unless the crew is asked to stop first.
    pub async fn unless_stopping<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(work).await
    }

    /// Tries once, and then again and again unless the crew is asked to stop.
    pub async fn persist<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        patience: &Patience,
        attempt: impl Fn() -> F,
    ) -> Option<T> {
        match attempt().await {
            Ok(value) => return Some(value),
            Err(error) => patience.complain(&error),
        }
        Box::pin(self.unless_stopping(patience.insist(attempt))).await
    }

    /// Ends when the crew is asked to stop.
    pub async fn stopping(&self) {
        self.stopping.cancelled().await;
    }

    /// Whether the crew has been asked to stop.
    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Asks the tasks to finish what they have in hand.
    pub fn ask_to_stop(&self) {
        self.stopping.cancel();
    }

    /// Asks the tasks to stop, and waits until they have.
    pub async fn stop(&self) {
        self.ask_to_stop();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
