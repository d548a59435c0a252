//! The actor that takes whatever is waiting for its share of the sagas, and commits it at once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use amends_core::id::{RunId, SagaId};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::time::Instant;

use super::Core;
use super::cache::Cache;
use super::decide::{Decision, Found, decide};
use super::mailbox::{Mailbox, Task, Work};
use super::outbox::{Outbox, Parcel};
use crate::Patience;
use crate::port::{Commit, PortError, Ruling};

/// Bytes of cached state, over all lanes.
const CACHE: usize = 48 << 20;
/// How soon an idle lane looks whether its outbox rows can be deleted or need renewing.
const TIDY_AFTER: Duration = Duration::from_millis(50);

/// Tells a lane to look in its mailbox.
pub(super) struct Wake;

/// The lane with this index.
pub(super) struct LaneActor(pub(super) Arc<Core>, pub(super) usize);

#[cfg_attr(feature = "ractor-async-trait", ractor::async_trait)]
impl Actor for LaneActor {
    type Msg = Wake;
    type State = Lane;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Wake>, (): ()) -> Result<Lane, ActorProcessingErr> {
        let lane = Lane::new(self.0.clone(), self.1);
        lane.mailbox().attach(myself);
        Ok(lane)
    }

    async fn handle(
        &self,
        myself: ActorRef<Wake>,
        Wake: Wake,
        lane: &mut Lane,
    ) -> Result<(), ActorProcessingErr> {
        lane.work().await;
        if let Some(delay) = lane.next_alarm() {
            myself.send_after(delay, || Wake);
        }
        Ok(())
    }

    async fn post_stop(
        &self,
        _: ActorRef<Wake>,
        lane: &mut Lane,
    ) -> Result<(), ActorProcessingErr> {
        let commit = lane.outbox.hand_over();
        if !commit.closed.is_empty() {
            // If this fails the rows expire, and are swept all the same.
            _ = lane.core.store.commit(&commit).await;
        }
        Ok(())
    }
}

pub(super) struct Lane {
    core: Arc<Core>,
    index: usize,
    cache: Cache,
    outbox: Outbox,
    patience: Patience,
    /// When the lane will be woken even if no work comes.
    alarm: Option<Instant>,
}

/// One saga's part in a round.
struct Part {
    work: Work,
    decision: Decision,
    /// The run and revision that it was decided on.
    basis: Option<(RunId, i64)>,
    /// Whether it was decided on what the store said in this round.
    fresh: bool,
    /// Whether the store bore the decision out.
    holds: bool,
}

impl Part {
    fn ruling(&mut self) -> Ruling {
        let heard = self.work.jobs.iter().zip(&self.decision.verdicts);
        let heard = heard.filter_map(|(job, verdict)| Some((job.origin.clone()?, verdict.clone())));
        let (heard, requests) = (heard.collect(), std::mem::take(&mut self.decision.requests));
        Ruling { saga: self.work.saga, basis: self.basis, requests, heard }
    }
}

impl Lane {
    fn new(core: Arc<Core>, index: usize) -> Self {
        let cache = Cache::new(CACHE / core.mailboxes.len());
        let patience = Patience::new("committing sagas");
        Self { core, index, cache, outbox: Outbox::default(), patience, alarm: None }
    }

    fn mailbox(&self) -> &Mailbox {
        &self.core.mailboxes[self.index]
    }

    /// Goes on until the mailbox is empty.
    async fn work(&mut self) {
        loop {
            let batch = self.mailbox().take();
            if batch.is_empty() {
                break;
            }
            self.see_through(batch).await;
        }
        if self.alarm.take_if(|alarm| *alarm <= Instant::now()).is_some() {
            self.see_through(Vec::new()).await;
        }
    }

    fn next_alarm(&mut self) -> Option<Duration> {
        let now = Instant::now();
        let tidy = (!self.outbox.is_empty()).then(|| now + TIDY_AFTER);
        let due = tidy.into_iter().chain(self.mailbox().next_retry()).min()?;
        self.alarm.is_none_or(|alarm| due < alarm).then(|| *self.alarm.insert(due) - now)
    }

    /// Commits `batch`, waiting out an outage. If the store refuses it, its halves are tried, so
    /// that only the saga at fault is put back.
    async fn see_through(&mut self, batch: Vec<Work>) {
        let (suspects, batch): (Vec<_>, Vec<_>) = batch.into_iter().partition(|work| work.alone);
        let mut batches: Vec<_> =
            suspects.into_iter().map(|work| vec![work]).chain([batch]).collect();
        let mut pauses = None;
        while let Some(batch) = batches.pop() {
            let Err((mut batch, error)) = self.round(batch).await else { continue };
            self.patience.complain(&error);
            match error {
                PortError::Unavailable(_) => {
                    self.core.clock.disturb();
                    pauses.get_or_insert_with(Patience::pauses).take().await;
                    batches.push(batch);
                }
                PortError::Refused(_) if batch.len() > 1 => {
                    let half = batch.split_off(batch.len() / 2);
                    batches.extend([half, batch]);
                }
                PortError::Refused(_) => {
                    batch.into_iter().for_each(|work| self.mailbox().set_aside(work));
                }
            }
        }
    }

    /// Reads, decides, commits, and only then sends and answers.
    async fn round(&mut self, batch: Vec<Work>) -> Result<(), (Vec<Work>, PortError)> {
        let found = match self.find(&batch).await {
            Ok(found) => found,
            Err(error) => return Err((batch, error)),
        };
        let (began, now) = (Instant::now(), self.core.clock.now());
        let part = |(work, (found, fresh)): (Work, (Found, bool))| {
            let basis = found.basis();
            let decision = decide(&self.core.graphs, found, &work.jobs, now);
            Part { work, decision, basis, fresh, holds: false }
        };
        let mut parts: Vec<Part> = batch.into_iter().zip(found).map(part).collect();
        let parcels = match self.commit(&mut parts).await {
            Ok(parcels) => parcels,
            Err(error) => return Err((parts.into_iter().map(|part| part.work).collect(), error)),
        };
        self.core.relay.send(&self.core, parcels, began);
        parts.into_iter().for_each(|part| self.conclude(part));
        Ok(())
    }

    /// Each saga from the cache or the store, and whether that is fresh. A start is first taken
    /// to be new, which saves the read.
    async fn find(&mut self, batch: &[Work]) -> Result<Vec<(Found, bool)>, PortError> {
        let guess = |work: &Work| match (self.cache.take(work.saga), &work.jobs[0].task) {
            (Some(known), _) => Some(Found::Cached(known)),
            (None, Task::Start { .. }) if work.tries == 0 => Some(Found::Absent),
            (None, _) => None,
        };
        let guesses: Vec<_> = batch.iter().map(guess).collect();
        let unknown = batch.iter().zip(&guesses).filter(|(_, guess)| guess.is_none());
        let unknown: Vec<SagaId> = unknown.map(|(work, _)| work.saga).collect();
        let mut loaded = HashMap::new();
        if !unknown.is_empty() {
            let records = self.core.store.load(&unknown).await?;
            loaded.extend(records.into_iter().map(|record| (record.stored.saga.id, record)));
        }
        let found = batch.iter().zip(guesses).map(|(work, guess)| match guess {
            Some(guess) => (guess, false),
            None => (loaded.remove(&work.saga).map_or(Found::Absent, Found::Loaded), true),
        });
        Ok(found.collect())
    }

    /// Commits, marks the parts that hold, and gives the requests that are left to publish.
    async fn commit(&mut self, parts: &mut [Part]) -> Result<Vec<Parcel>, PortError> {
        if self.core.store.owners().is_some() {
            let rulings = parts.iter_mut().map(Part::ruling).collect();
            return self
                .write(parts, Commit { rulings, ..Commit::default() })
                .await
                .map(|_| Vec::new());
        }
        self.verify_unwritten(parts).await?;
        let mut parcels: Vec<Parcel> =
            parts.iter_mut().filter_map(|part| Parcel::new(&mut part.decision.requests)).collect();
        let change = self.outbox.prepare(&parcels, self.core.clock.now());
        let written = self.write(parts, change.commit()).await?;
        self.outbox.apply(change);
        parcels.retain(|parcel| parcel.keep_if(written.contains(&parcel.saga.id)));
        Ok(parcels)
    }

    /// Adds the parts' writes to `commit`, and gives the sagas for which it holds.
    async fn write(
        &self,
        parts: &mut [Part],
        mut commit: Commit,
    ) -> Result<HashSet<SagaId>, PortError> {
        commit.writes.extend(parts.iter_mut().filter_map(|part| part.decision.write.take()));
        if commit.writes.is_empty() && commit.closed.is_empty() && commit.rulings.is_empty() {
            return Ok(HashSet::new());
        }
        let held: HashSet<SagaId> = self.core.store.commit(&commit).await?.into_iter().collect();
        parts.iter_mut().for_each(|part| part.holds |= held.contains(&part.work.saga));
        if let Some(soonest) = commit.writes.iter().filter_map(|write| write.wake_at).min() {
            self.core.alarm.ring_by(soonest);
        }
        Ok(held)
    }

    /// A decision to change nothing needs the version check as much as a write does: a stale
    /// cache would otherwise drop a good reply.
    async fn verify_unwritten(&self, parts: &mut [Part]) -> Result<(), PortError> {
        let mut guessed = HashMap::new();
        for part in parts.iter_mut().filter(|part| part.decision.write.is_none()) {
            part.holds = part.fresh;
            if !part.fresh {
                guessed.insert(part.work.saga, part);
            }
        }
        if guessed.is_empty() {
            return Ok(());
        }
        for stored in self.core.store.peek(&guessed.keys().copied().collect::<Vec<_>>()).await? {
            if let Some(part) = guessed.get_mut(&stored.id) {
                part.holds = part.basis == Some((stored.run, stored.revision));
            }
        }
        Ok(())
    }

    fn conclude(&mut self, Part { work, decision, holds, .. }: Part) {
        if !holds {
            return self.mailbox().put_back(work);
        }
        if let Some(known) = decision.known {
            match known.state.ending() {
                Some(ending) => _ = self.core.waiters.announce(work.saga, Ok(ending)),
                None => self.cache.put(known),
            }
        }
        for (job, verdict) in work.jobs.into_iter().zip(decision.verdicts) {
            _ = job.done.send(verdict);
        }
    }
}
