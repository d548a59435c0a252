//! `tests/chaos`, and the nodes that it starts.

use std::process::ExitCode;
use std::time::Duration;

use amends_chaos::{PAIRINGS, Pairing, chaos, node, overload};
use anyhow::{Result, bail};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
#[command(about, name = "tests/chaos", bin_name = "tests/chaos")]
struct Arguments {
    /// How many sagas are run, over all pairings
    #[arg(long, value_name = "N", default_value_t = 20_000, conflicts_with = "overload")]
    sagas: u64,
    /// How many faults strike, over all pairings [default: one for 1,000 sagas, and at least 40]
    #[arg(long, value_name = "N", conflicts_with = "overload")]
    faults: Option<u64>,
    /// Draws the orders and the faults [default: at random]
    #[arg(long, value_name = "S", conflicts_with = "overload")]
    seed: Option<u64>,
    /// Run one pairing, such as postgres+rabbitmq
    #[arg(long, value_name = "PAIRING", value_parser = Pairing::named)]
    only: Option<Pairing>,
    /// Instead of faults: a flood of starts, then a participant's outage, on one pairing
    #[arg(long)]
    overload: bool,
    /// How long starts are offered at three times capacity
    #[arg(long, value_name = "SECONDS", default_value_t = 120, requires = "overload")]
    flood: u32,
    /// How long the participant is down, if a broker sets it apart
    #[arg(long, value_name = "SECONDS", default_value_t = 600, requires = "overload")]
    outage: u32,
    /// Be a node
    #[arg(long, hide = true)]
    node: bool,
}

fn main() -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let passed = runtime.block_on(run(Arguments::parse()));
    // A node's read of its standard input cannot be interrupted.
    runtime.shutdown_background();
    Ok(if passed? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn run(arguments: Arguments) -> Result<bool> {
    if arguments.node {
        return node::run().await.map(|()| true);
    }
    // Dropping the run stops its nodes and servers.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        passed = drive(arguments) => passed,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}

async fn drive(arguments: Arguments) -> Result<bool> {
    let Arguments { sagas, faults, seed, only, flood, outage, .. } = arguments;
    // This names the running binary even after a build has replaced its file.
    let program = std::path::PathBuf::from(format!("/proc/{}/exe", std::process::id()));
    let pairings = only.as_ref().map_or(PAIRINGS, std::slice::from_ref);
    if arguments.overload {
        let [flood, outage] = [flood, outage].map(|seconds| Duration::from_secs(seconds.into()));
        return overload::run(&program, pairings[0], flood, outage).await;
    }
    let faults = faults.unwrap_or((sagas / 1000).max(40));
    let plan =
        chaos::Plan { sagas, faults, seed: seed.unwrap_or_else(|| fastrand::u64(..1 << 32)) };
    Ok(chaos::run(&program, pairings, plan).await.passed())
}
