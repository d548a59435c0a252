//! A saga whose commands go by RabbitMQ, and whose lifecycle events go to Kafka for others to tap.
//!
//! Usage: `two-brokers AMQP_URL KAFKA_URL [NAMESPACE]`.

use amends::{
    Amends, Command, Context, Definition, EventContext, Failure, Handle, Never, NoInbox,
    Participant, ReadOnly, Saga, Steps, Subscribe, Subscriber,
};
use anyhow::Context as _;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

#[derive(Serialize, Deserialize)]
struct Greet(String);

impl Command for Greet {
    const NAME: &str = "greet";
    const PARTICIPANT: &str = "reception";
    type Reply = String;
    type Rejection = Never;
    type Effect = ReadOnly;
}

struct Welcome;

impl Saga for Welcome {
    const NAME: &str = "welcome";
    const VERSION: u32 = 1;
    type Input = String;
    type Output = String;
    type Rejection = Never;

    fn define(mut saga: Steps<Self>) -> Definition<Self> {
        let greeting = saga.step(|s| Greet(s.input.clone()));
        saga.finish(move |s| s[greeting].clone())
    }
}

struct Reception;

impl Handle<Greet> for Reception {
    type Kind = NoInbox;

    async fn handle(
        &self,
        Greet(name): Greet,
        _: &mut Context<'_, NoInbox>,
    ) -> Result<String, Failure> {
        Ok(format!("Hello, {name}"))
    }
}

/// It knows the events' names and bodies, and nothing of the saga.
struct Analytics(mpsc::Sender<(String, String)>);

impl Subscribe<String> for Analytics {
    type Kind = NoInbox;

    async fn on(&self, body: String, cx: &mut EventContext<'_, NoInbox>) -> Result<(), Failure> {
        self.0.send((cx.event_type().into(), body)).await.map_err(Failure::transient)
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (rabbitmq, kafka) =
        arguments.next().zip(arguments.next()).context("give an AMQP and a Kafka URL")?;
    let (folder, (sender, mut tapped)) = (tempfile::tempdir()?, mpsc::channel(2));
    let analytics = Subscriber::new("analytics", Analytics(sender));
    let amends = Amends::builder()
        .namespace(arguments.next().unwrap_or("two-brokers".into()))
        .store(format!("sqlite://{}", folder.path().join("sagas.db").display()))
        .broker(rabbitmq)
        .route_events(Welcome::NAME, kafka)
        .saga::<Welcome>()
        .lifecycle_events::<Welcome>()
        .participant(Participant::new(Reception).serve::<Greet>())
        .subscriber(analytics.subscribe_to("welcome.started").subscribe_to("welcome.completed"))
        .start()
        .await?;

    amends.client::<Welcome>()?.start("visit-1", &"world".into()).await?;
    for _ in 0..2 {
        let (event, body) = tapped.recv().await.context("the subscriber has stopped")?;
        println!("{event}: {body}");
    }
    amends.shutdown().await;
    Ok(())
}
