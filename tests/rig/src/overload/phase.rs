//! One stretch of an overload run: what is measured in it, and what that must stay within.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, interval, sleep};

use super::offers::{self, CALLER_WAITS, Offers};
use crate::{Fleet, Step, ledger, lock};

const SAMPLES: u32 = 12;
const MIB: u64 = 1 << 20;
/// By how much a node's memory may still grow in the second half of a phase.
const GROWTH: u64 = 32 * MIB;
/// If no saga ends for this long, the backlog counts as stuck.
pub(super) const GIVE_UP_AFTER: Duration = Duration::from_secs(150);
/// A caller who waits this long has been slowed.
const SLOWED: Duration = Duration::from_millis(500);
/// How many sagas' histories are read to count resends.
const HISTORIES: usize = 2000;

pub(super) struct Phase {
    offers: Offers,
    /// Each node's resident memory, at each sample.
    memory: Vec<Vec<u64>>,
    before: Counts,
}

/// What the ledger says of all sagas so far.
#[derive(Clone, Copy)]
struct Counts {
    begun: u64,
    completed: u64,
    compensated: u64,
}

impl Counts {
    async fn read(fleet: &Fleet) -> sqlx::Result<Self> {
        let count = |step| ledger::count(&fleet.site, step, false);
        let (completed, compensated) = (count(Step::Capture).await?, count(Step::Close).await?);
        Ok(Self { completed, compensated, begun: count(Step::Reserve).await? })
    }

    fn ended(self) -> u64 {
        self.completed + self.compensated
    }
}

impl Phase {
    /// Offers starts, and prints how things go.
    pub(super) async fn offer(
        fleet: &Fleet,
        numbers: Range<u64>,
        rate: f64,
        length: Duration,
    ) -> Result<Self> {
        let (before, offers) = (Counts::read(fleet).await?, Arc::<Mutex<Offers>>::default());
        let node = fleet.orchestrator().context("the orchestrator has ended")?;
        let callers = tokio::spawn(offers::make(node, numbers.start, rate, length, offers.clone()));
        let (began, mut memory) = (Instant::now(), Vec::new());
        let mut ticks = interval((length / SAMPLES).max(Duration::from_millis(1)));
        println!("  second   offered  accepted   gave up     ended  MiB resident, by node");
        for _ in 0..=SAMPLES {
            ticks.tick().await;
            let ended = Counts::read(fleet).await?.ended() - before.ended();
            let sample: Vec<_> = fleet.nodes().iter().map(|it| it.memory().unwrap_or(0)).collect();
            let resident: Vec<_> = sample.iter().map(|bytes| bytes / MIB).collect();
            let Offers { numbers, accepted, given_up, .. } = &*lock(&offers);
            let (second, offered) = (began.elapsed().as_secs(), numbers.end - numbers.start);
            let accepted = accepted.len();
            println!("{second:8}{offered:10}{accepted:10}{given_up:10}{ended:10}  {resident:?}");
            memory.push(sample);
        }
        callers.await?;
        let offers = std::mem::take(&mut *lock(&offers));
        Ok(Self { offers, memory, before })
    }

    pub(super) fn offered(&self) -> &Range<u64> {
        &self.offers.numbers
    }

    pub(super) fn accepted(&self) -> impl Iterator<Item = u64> {
        self.offers.accepted.iter().map(|(number, _)| *number)
    }

    /// Waits for the backlog to clear, prints the phase's figures, and gives what is wrong.
    pub(super) async fn settle(&self, fleet: &Fleet, most_resends: f64) -> Result<Vec<String>> {
        let (began, accepted) = (Instant::now(), self.offers.accepted.len());
        let (cleared, counts) = self.clear(fleet).await?;
        println!("  the backlog took {:.0?} to clear", began.elapsed());

        let mut waits: Vec<_> = self.offers.accepted.iter().map(|(_, wait)| *wait).collect();
        waits.sort_unstable();
        let [median, p99] =
            [50, 99].map(|p| waits.get(accepted * p / 100).copied().unwrap_or_default());
        let given_up = self.offers.given_up;
        println!(
            "  {accepted} callers were accepted, after {median:.0?} (median) and {p99:.0?} (p99); \
             {given_up} gave up after {CALLER_WAITS:?}"
        );
        let (resends, compensated) =
            (self.resends(fleet).await, counts.compensated - self.before.compensated);
        println!(
            "  {resends:.3} resends a saga (at most {most_resends:.2}); {compensated} compensated"
        );

        let complaints = [
            (accepted == 0, "no start was accepted"),
            (given_up == 0 && p99 < SLOWED, "no caller was slowed"),
            (!cleared, "the backlog did not clear"),
            (self.memory_grows(), "memory was still growing"),
            (resends > most_resends, "there was a storm of resends"),
            (compensated > 0, "sagas were compensated"),
        ];
        let complaints = complaints.into_iter().filter(|(is_so, _)| *is_so);
        let errors = self.offers.errors.first().map(|error| format!("a start failed: {error}"));
        Ok(complaints.map(|(_, words)| words.to_owned()).chain(errors).collect())
    }

    async fn clear(&self, fleet: &Fleet) -> Result<(bool, Counts)> {
        let due = self.before.ended() + self.offers.accepted.len() as u64;
        let (mut ended, mut moved) = (0, Instant::now());
        loop {
            let counts = Counts::read(fleet).await?;
            if std::mem::replace(&mut ended, counts.ended()) != ended {
                moved = Instant::now();
            }
            let cleared = ended >= due.max(counts.begun);
            if cleared || moved.elapsed() > GIVE_UP_AFTER {
                return Ok((cleared, counts));
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Resends for each saga, from the histories of an even sample of the sagas.
    async fn resends(&self, fleet: &Fleet) -> f64 {
        let sample = self.accepted().step_by(self.offers.accepted.len() / HISTORIES + 1);
        let stories = stream::iter(sample).map(|saga| fleet.story(saga)).buffer_unordered(8);
        let stories: Vec<_> = stories.collect().await;
        stories.iter().map(|story| story.setbacks).sum::<usize>() as f64
            / stories.len().max(1) as f64
    }

    fn memory_grows(&self) -> bool {
        let (early, late) = self.memory.split_at(self.memory.len().div_ceil(2));
        let peak = |samples: &[Vec<u64>], node: usize| samples.iter().map(|it| it[node]).max();
        (0..early[0].len()).any(|node| peak(late, node) > peak(early, node).map(|it| it + GROWTH))
    }
}
