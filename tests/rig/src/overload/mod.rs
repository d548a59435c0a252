//! An overload run, on default settings: a flood of starts, and then a participant's outage.
//!
//! Callers only start sagas and never await them, so nothing but Amends can slow them down.

mod offers;
mod phase;

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};

use self::phase::{GIVE_UP_AFTER, Phase};
use crate::checker::{self, Findings, Record};
use crate::protocol::Role;
use crate::{Fleet, Load, Order, Pairing, Signal, Site, ledger};

/// Capacity is the rate at which sagas end while this many are kept running.
const IN_FLIGHT: usize = 512;
const WARM_UP: Duration = Duration::from_secs(5);
const MEASURE_FOR: Duration = Duration::from_secs(15);
/// Below this, too few sagas would be offered to show anything.
const LEAST_CAPACITY: f64 = 50.0;
/// The share of its capacity that must have returned at the end. It allows for a noisy machine.
const RETURNED: f64 = 0.6;
/// The most resends for each saga in a flood, in which every participant is well.
const FLOOD_RESENDS: f64 = 0.01;

/// Runs it, prints what it measures, and says whether all was within bounds.
pub async fn run(
    program: &Path,
    pairing: Pairing,
    flood: Duration,
    outage: Duration,
) -> Result<bool> {
    let fleet = Fleet::new(Site::private(pairing).await, program);
    fleet.add(if pairing.broker.is_some() { Role::ORCHESTRATOR } else { Role::BOTH });
    let participant = pairing.broker.map(|_| fleet.add(Role::PARTICIPANT));
    fleet.up().await;
    let load = Load::new(&fleet);

    let capacity = throughput(&load, numbers(0)).await;
    println!("{}: capacity is {capacity:.0} sagas/s", pairing.name);
    ensure!(capacity >= LEAST_CAPACITY, "the machine is too busy for an overload run");

    println!("\nstarts at three times capacity, for {flood:?}");
    let mut phases = vec![Phase::offer(&fleet, numbers(1), 3.0 * capacity, flood).await?];
    let mut complaints = phases[0].settle(&fleet, FLOOD_RESENDS).await?;

    if let Some(participant) = participant {
        println!("\nthe participant is down for {outage:?}, with starts at half of capacity");
        fleet.end(&participant, Signal::KILL).await;
        let phase = Phase::offer(&fleet, numbers(2), capacity / 2.0, outage).await?;
        fleet.add(participant.role);
        complaints.extend(phase.settle(&fleet, doublings(outage)).await?);
        phases.push(phase);
    }

    // Resends may still be in the queue when the last saga has ended, and starts wait for those too.
    let began = Instant::now();
    let first = timeout(GIVE_UP_AFTER, load.drive(Order::plain(numbers(3).start))).await;
    println!("\nthe next saga took {:.0?}", began.elapsed());
    complaints.extend(first.err().map(|_| "starts were still held back".into()));
    let after = throughput(&load, numbers(4)).await;
    println!("afterwards: {after:.0} sagas/s, {:.0}% of capacity", 100.0 * after / capacity);
    complaints.extend((after < RETURNED * capacity).then(|| "throughput did not return".into()));

    let letters = fleet.dead_letters().await;
    complaints.extend(fleet.shut_down().await);
    let findings = check(&fleet, load.records(), &phases).await?;
    println!("{findings}, dead letters {}", letters.len());
    complaints.extend(letters);
    complaints.extend((!findings.is_clean()).then(|| "the ledger is not as it should be".into()));
    complaints.iter().for_each(|complaint| println!("! {complaint}"));
    if complaints.is_empty() {
        println!("passed");
    } else {
        println!("FAILED; {}", fleet.keep_log());
    }
    Ok(complaints.is_empty())
}

/// The order numbers of one part of the run.
fn numbers(part: u64) -> Range<u64> {
    part << 32..(part + 1) << 32
}

/// How often a command may be resent in `outage`, if the pauses double from half of the default
/// timeout.
fn doublings(outage: Duration) -> f64 {
    (outage.as_secs_f64() / 15.0 + 1.0).log2()
}

async fn throughput(load: &Load<'_>, numbers: Range<u64>) -> f64 {
    let ended = || load.progress().borrow().ended;
    let measure = async {
        sleep(WARM_UP).await;
        let (before, began) = (ended(), Instant::now());
        sleep(MEASURE_FOR).await;
        (ended() - before) as f64 / began.elapsed().as_secs_f64()
    };
    let orders = stream::iter(numbers).take_until(sleep(WARM_UP + MEASURE_FOR));
    let flow = orders.for_each_concurrent(IN_FLIGHT, |number| load.drive(Order::plain(number)));
    tokio::join!(measure, amends_test_support::in_time("the last sagas to end", flow)).0
}

/// A start whose caller gave up may have taken effect, and must then have done so wholly.
async fn check(fleet: &Fleet, mut records: Vec<Record>, phases: &[Phase]) -> Result<Findings> {
    let ledger = ledger::read(&fleet.site).await?;
    let offered = |saga: &u64| phases.iter().any(|phase| phase.offered().contains(saga));
    let mut sagas: Vec<u64> = ledger.iter().map(|row| row.effect.saga).filter(offered).collect();
    sagas.extend(phases.iter().flat_map(Phase::accepted));
    sagas.sort_unstable();
    sagas.dedup();
    records.extend(sagas.iter().map(|saga| Record::new(Order::plain(*saga))));
    let mut findings = checker::check(&records, &ledger);
    findings.unreported.retain(|saga| !offered(saga));
    Ok(findings)
}
