//! Runs workload W3 through the public API, on default settings, and prints one line of figures.

mod load;
mod w3;

use std::process::Stdio;
use std::time::Duration;

use amends::{Amends, Builder};
use anyhow::{Result, ensure};
use clap::Parser;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    /// `sqlite://FILE`, `postgres://…` or `kafka://…`
    #[arg(long, value_name = "URL")]
    store: String,
    /// With a broker, the handlers run in a second process
    #[arg(long, value_name = "URL")]
    broker: Option<String>,
    /// How many sagas are kept running
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    in_flight: u32,
    /// How long sagas are counted for
    #[arg(long, value_name = "S", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// Seconds of load before the counting begins
    #[arg(long, value_name = "S", default_value_t = 3)]
    warm_up: u16,
    /// Keeps the benchmark's tables and queues apart
    #[arg(long, value_name = "NAME", default_value = "bench")]
    namespace: String,
    /// Be the second process, until standard input closes
    #[arg(long, hide = true)]
    handlers: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let logs = tracing_subscriber::fmt().with_writer(std::io::stderr);
    logs.with_max_level(tracing_subscriber::filter::LevelFilter::WARN).init();

    let builder = Amends::builder().namespace(&arguments.namespace);
    let Some(broker) = &arguments.broker else {
        return measure(builder.participant(w3::participant()), &arguments).await;
    };
    if arguments.handlers {
        let amends = builder.broker(broker).participant(w3::participant()).start().await?;
        tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
        amends.shutdown().await;
        return Ok(());
    }
    let mut handlers = Command::new(std::env::current_exe()?);
    handlers.args(std::env::args_os().skip(1)).arg("--handlers").stdin(Stdio::piped());
    let mut handlers = handlers.spawn()?;
    let result = measure(builder.broker(broker), &arguments).await;
    handlers.wait().await?;
    result
}

async fn measure(builder: Builder, arguments: &Arguments) -> Result<()> {
    let amends = builder.store(&arguments.store).saga::<w3::W3>().start().await?;
    let [warm_up, length] = [arguments.warm_up.into(), arguments.seconds].map(Duration::from_secs);
    let report = load::run(amends.client()?, arguments.in_flight as usize, warm_up, length).await?;
    amends.shutdown().await;
    println!("{report}");
    ensure!(report.errors() == 0, "some sagas did not end as they should");
    Ok(())
}
