//! Keeps a crowd from knocking on a database that is down.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use amends_runtime::lock;
use sqlx::Pool;
use sqlx::pool::PoolConnection;
use tokio::time::{Instant, sleep_until};

const KNOCK_EVERY: Duration = Duration::from_millis(100);

/// After a failure to connect, one caller at a time tries again, on behalf of all who wait.
#[derive(Default)]
pub(crate) struct Door {
    /// When and why the last try failed, if it did.
    shut: Mutex<Option<(Instant, String)>>,
    knocking: tokio::sync::Mutex<()>,
}

impl Door {
    pub(crate) async fn acquire<DB: sqlx::Database>(
        &self,
        pool: &Pool<DB>,
    ) -> sqlx::Result<PoolConnection<DB>> {
        let _turn = self.wait_for_turn().await?;
        let result = pool.acquire().await;
        // A pool that times out is busy, or has been pacing its own tries.
        let failure = result.as_ref().err().filter(|e| !matches!(e, sqlx::Error::PoolTimedOut));
        *lock(&self.shut) = failure.map(|error| (Instant::now(), error.to_string()));
        result
    }

    async fn wait_for_turn(&self) -> sqlx::Result<Option<tokio::sync::MutexGuard<'_, ()>>> {
        if lock(&self.shut).is_none() {
            return Ok(None);
        }
        let (arrived, turn) = (Instant::now(), self.knocking.lock().await);
        let Some((failed, reason)) = lock(&self.shut).clone() else { return Ok(None) };
        if failed > arrived {
            return Err(io::Error::other(reason).into());
        }
        sleep_until(failed + KNOCK_EVERY).await;
        Ok(Some(turn))
    }
}
