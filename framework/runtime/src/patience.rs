use std::fmt::Display;
use std::sync::Mutex;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::Instant;

use crate::lock;

const LOG_EVERY: Duration = Duration::from_secs(5);
/// With jitter a pause is up to twice this, which must be well inside the grace period.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Retries one kind of work without end, and logs its failures no more than every few seconds,
/// however many tasks share it.
#[derive(Debug)]
pub struct Patience {
    doing: &'static str,
    logged_at: Mutex<Option<Instant>>,
}

impl Patience {
    /// For work that logs describe as `doing`.
    pub fn new(doing: &'static str) -> Self {
        Self { doing, logged_at: Mutex::new(None) }
    }

    /// Logs `error`, unless one was logged just now.
    pub fn complain(&self, error: &dyn Display) {
        let mut logged_at = lock(&self.logged_at);
        if logged_at.is_none_or(|at| at.elapsed() >= LOG_EVERY) {
            *logged_at = Some(Instant::now());
            tracing::warn!(%error, "{} failed, and will be tried again", self.doing);
        }
    }

    /// Pauses that grow, with jitter, and never run out.
    pub fn pauses() -> Pauses {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(10))
            .with_max_delay(LONGEST_PAUSE);
        Pauses(pauses.with_jitter().without_max_times().build())
    }

    /// Runs `attempt` until it succeeds.
    pub async fn insist<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> T {
        let mut pauses = None;
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(error) => self.complain(&error),
            }
            pauses.get_or_insert_with(Self::pauses).take().await;
        }
    }
}

/// See [`Patience::pauses`].
#[derive(Debug)]
pub struct Pauses(ExponentialBackoff);

impl Pauses {
    /// Sleeps for the next pause.
    pub async fn take(&mut self) {
        tokio::time::sleep(self.0.next().unwrap_or(LONGEST_PAUSE)).await;
    }
}
