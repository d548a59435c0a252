//! A chaos run: sagas and faults, shared out among the pairings.

mod report;
mod storm;

use std::path::Path;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

pub use self::report::Report;
use crate::Pairing;

/// While one pairing waits out a fault, the others use the processor.
const PAIRINGS_AT_ONCE: usize = 4;

/// How much a run does. The seed fixes the orders and the faults, but not their timing.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// How many sagas are started.
    pub sagas: u64,
    /// How many faults must strike while sagas are running.
    pub faults: u64,
    /// What both are drawn from.
    pub seed: u64,
}

/// Runs `plan` with nodes made from `program`, and prints each pairing's figures and their sum.
pub async fn run(program: &Path, pairings: &[Pairing], plan: Plan) -> Report {
    let began = Instant::now();
    println!("{} sagas and {} faults, from seed {}", plan.sagas, plan.faults, plan.seed);
    let (count, mut seeds) = (pairings.len() as u64, fastrand::Rng::with_seed(plan.seed));
    let runs = pairings.iter().zip(0..).map(|(pairing, index)| {
        let share = |whole: u64| whole / count + u64::from(index < whole % count);
        let (sagas, faults) = (share(plan.sagas), share(plan.faults));
        storm::run(program, *pairing, Plan { sagas, faults, seed: seeds.u64(..) })
    });
    let mut reports = stream::iter(runs).buffer_unordered(PAIRINGS_AT_ONCE);
    let mut total = Report::new("in all", plan);
    while let Some(report) = reports.next().await {
        println!("{report}");
        total.add(report);
    }
    total.took = began.elapsed();
    println!("{total}");
    total
}
