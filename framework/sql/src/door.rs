//! Keeps a crowd from pressing on a pool that is busy, or a database that is down.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use amends_runtime::lock;
use sqlx::Pool;
use sqlx::pool::PoolConnection;
use tokio::sync::{MutexGuard, Semaphore};
use tokio::time::{Instant, sleep_until};

const KNOCK_EVERY: Duration = Duration::from_millis(100);

/// After a failure to get a connection, one caller at a time tries again, on behalf of all who wait.
pub(crate) struct Door {
    /// Only this many wait inside the pool. In a long line there, each would get its connection
    /// just as its time ran out, and the pool would close that connection and have to make another.
    places: Semaphore,
    /// When and why the last try failed, if it did.
    shut: Mutex<Option<(Instant, String)>>,
    knocking: tokio::sync::Mutex<()>,
}

impl Door {
    pub(crate) fn new<DB: sqlx::Database>(pool: &Pool<DB>) -> Self {
        let places = Semaphore::new(pool.options().get_max_connections().max(1) as usize);
        Self { places, shut: Mutex::default(), knocking: tokio::sync::Mutex::default() }
    }

    pub(crate) async fn acquire<DB: sqlx::Database>(
        &self,
        pool: &Pool<DB>,
    ) -> sqlx::Result<PoolConnection<DB>> {
        let arrived = Instant::now();
        let _place = self.places.acquire().await;
        let _turn = self.wait_for_turn(arrived).await?;
        let result = pool.acquire().await;
        *lock(&self.shut) = result.as_ref().err().map(|error| (Instant::now(), error.to_string()));
        result
    }

    async fn wait_for_turn(&self, arrived: Instant) -> sqlx::Result<Option<MutexGuard<'_, ()>>> {
        if lock(&self.shut).is_none() {
            return Ok(None);
        }
        let turn = self.knocking.lock().await;
        let Some((failed, reason)) = lock(&self.shut).clone() else { return Ok(None) };
        if failed > arrived {
            return Err(io::Error::other(reason).into());
        }
        sleep_until(failed + KNOCK_EVERY).await;
        Ok(Some(turn))
    }
}
