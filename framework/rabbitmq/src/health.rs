use std::sync::{Arc, Mutex};

use amends_runtime::lock;
use tokio::time::Instant;

/// Since when every consumer and the publisher have been working.
#[derive(Clone)]
pub(crate) struct Health(Arc<Mutex<Inner>>);

struct Inner {
    outages: usize,
    since: Instant,
}

/// The transport is unhealthy for as long as one of these lives.
pub(crate) struct Outage(Health);

impl Default for Health {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Inner { outages: 0, since: Instant::now() })))
    }
}

impl Health {
    pub(crate) fn since(&self) -> Option<Instant> {
        let inner = lock(&self.0);
        (inner.outages == 0).then_some(inner.since)
    }

    pub(crate) fn outage(&self) -> Outage {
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
