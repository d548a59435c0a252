//! Callers who come at a fixed rate, whatever became of those before them.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, interval};

use crate::protocol::{Reply, Request};
use crate::{Order, Process, lock};

/// How long a caller waits. One who never gave up would itself be memory without a bound.
pub(super) const CALLER_WAITS: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Offers {
    pub(super) numbers: Range<u64>,
    /// Each start that was accepted, and how long that took.
    pub(super) accepted: Vec<(u64, Duration)>,
    pub(super) given_up: u64,
    pub(super) errors: Vec<String>,
}

/// Offers `rate` starts a second to `node` for `length`, and waits for the last answer.
pub(super) async fn make(
    node: Arc<Process>,
    first: u64,
    rate: f64,
    length: Duration,
    offers: Arc<Mutex<Offers>>,
) {
    let (began, mut ticks, mut callers) = (Instant::now(), interval(TICK), JoinSet::new());
    let mut next = first;
    while began.elapsed() < length {
        ticks.tick().await;
        let due = first + (began.elapsed().as_secs_f64() * rate) as u64;
        for number in std::mem::replace(&mut next, due)..due {
            callers.spawn(offer(node.clone(), number, offers.clone()));
        }
        lock(&offers).numbers = first..next;
        while callers.try_join_next().is_some() {}
    }
    callers.join_all().await;
}

async fn offer(node: Arc<Process>, number: u64, offers: Arc<Mutex<Offers>>) {
    let asked = Instant::now();
    let reply = node.ask(Request::Offer(Order::plain(number), CALLER_WAITS)).await;
    let mut offers = lock(&offers);
    match reply {
        Ok(Reply::Yes) => offers.accepted.push((number, asked.elapsed())),
        Ok(_) => offers.given_up += 1,
        Err(error) => offers.errors.push(error),
    }
}
