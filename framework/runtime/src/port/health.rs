use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use crate::lock;

/// Since when all the parts of a transport have been working.
#[derive(Clone)]
pub struct Health(Arc<Mutex<Inner>>);

struct Inner {
    outages: usize,
    since: Instant,
}

/// The transport is unhealthy for as long as one of these lives.
pub struct Outage(Health);

impl Default for Health {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Inner { outages: 0, since: Instant::now() })))
    }
}

impl Health {
    /// `None` during an outage.
    pub fn since(&self) -> Option<Instant> {
        let inner = lock(&self.0);
        (inner.outages == 0).then_some(inner.since)
    }

    /// Begins an outage. Dropped at once, it marks a break.
    pub fn outage(&self) -> Outage {
        lock(&self.0).outages += 1;
        Outage(self.clone())
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        let mut inner = lock(&self.0.0);
        (inner.outages, inner.since) = (inner.outages - 1, Instant::now());
    }
}
