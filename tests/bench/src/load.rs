//! A closed loop: each caller starts a saga, awaits its outcome, checks it, and starts the next.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use amends::Client;
use anyhow::{Result, ensure};
use tokio::task::JoinSet;

use crate::w3::{Order, W3};

const GIVE_UP_AFTER: Duration = Duration::from_mins(1);

struct Load {
    client: Client<W3>,
    /// Keeps this run's keys apart from earlier runs'.
    run: u128,
    started: AtomicU64,
    /// Sagas that end in this time are counted.
    window: Range<Instant>,
}

/// What one caller saw, or all of them.
#[derive(Default)]
struct Tally {
    latencies: Vec<Duration>,
    compensated: usize,
    errors: usize,
}

pub struct Report {
    in_flight: usize,
    length: Duration,
    started: u64,
    tally: Tally,
}

pub async fn run(
    client: Client<W3>,
    in_flight: usize,
    warm_up: Duration,
    length: Duration,
) -> Result<Report> {
    let (run, from) = (SystemTime::UNIX_EPOCH.elapsed()?.as_millis(), Instant::now() + warm_up);
    let load =
        Arc::new(Load { client, run, started: AtomicU64::new(0), window: from..from + length });
    let callers: JoinSet<Tally> = (0..in_flight).map(|_| load.clone().call()).collect();
    let mut tally = Tally::default();
    for caller in callers.join_all().await {
        tally.latencies.extend(caller.latencies);
        tally.compensated += caller.compensated;
        tally.errors += caller.errors;
    }
    tally.latencies.sort_unstable();
    Ok(Report { in_flight, length, started: load.started.load(Ordering::Relaxed), tally })
}

impl Load {
    async fn call(self: Arc<Self>) -> Tally {
        let mut tally = Tally::default();
        while tally.errors == 0 && Instant::now() < self.window.end {
            let order = Order::new(self.run, self.started.fetch_add(1, Ordering::Relaxed));
            let began = Instant::now();
            if let Err(error) = self.see_through(&order).await {
                eprintln!("saga {}: {error:#}", order.id);
                tally.errors += 1;
            } else if self.window.contains(&Instant::now()) {
                tally.latencies.push(began.elapsed());
                tally.compensated += usize::from(order.is_refused());
            }
        }
        tally
    }

    async fn see_through(&self, order: &Order) -> Result<()> {
        let saga = async { self.client.start(&order.id, order).await?.outcome().await };
        let outcome = tokio::time::timeout(GIVE_UP_AFTER, saga).await??;
        ensure!(order.ended_rightly(&outcome), "it ended as {outcome:?}");
        Ok(())
    }
}

impl Report {
    pub fn errors(&self) -> usize {
        self.tally.errors
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { in_flight, length, started, tally: Tally { latencies, compensated, errors } } =
            self;
        let rate = latencies.len() as f64 / length.as_secs_f64();
        let completed = latencies.len() - compensated;
        let [p50, p99] = [50, 99].map(|percent| {
            let latency = latencies.get(latencies.len() * percent / 100);
            latency.map_or(f64::NAN, |latency| latency.as_secs_f64() * 1000.0)
        });
        write!(
            f,
            "in_flight={in_flight} sagas_per_s={rate:.1} completed={completed} \
             compensated={compensated} errors={errors} p50_ms={p50:.2} p99_ms={p99:.2} \
             started={started}"
        )
    }
}
