//! A choreography on events alone, with no saga: the box office books a seat, the bank charges for
//! it, and the box office frees the seat again if the bank says no.
//!
//! Usage: `by-hand [BROKER_URL [NAMESPACE]]`. In real life each service has its own process and database.

use std::time::Duration;

use amends::{Amends, Event, EventContext, Failure, Subscribe, Subscriber, Transactional};
use serde::{Deserialize, Serialize};
use sqlx::{Sqlite, SqlitePool};

#[derive(Serialize, Deserialize)]
struct Booked {
    cents: u32,
}

impl Event for Booked {
    const NAME: &str = "seat.booked";
}

#[derive(Serialize, Deserialize)]
struct Charged {
    is_paid: bool,
}

impl Event for Charged {
    const NAME: &str = "card.charged";
}

type Cx<'a> = EventContext<'a, Transactional<Sqlite>>;

struct Bank;

impl Subscribe<Booked> for Bank {
    type Kind = Transactional<Sqlite>;

    async fn on(&self, Booked { cents }: Booked, cx: &mut Cx<'_>) -> Result<(), Failure> {
        let debit = sqlx::query("UPDATE account SET cents = cents - $1 WHERE cents >= $1");
        let is_paid = debit.bind(cents).execute(cx.transaction()).await?.rows_affected() == 1;
        let seat = cx.key().to_owned();
        Ok(cx.publish(&seat, &Charged { is_paid })?)
    }
}

struct BoxOffice;

impl Subscribe<Charged> for BoxOffice {
    type Kind = Transactional<Sqlite>;

    async fn on(&self, Charged { is_paid }: Charged, cx: &mut Cx<'_>) -> Result<(), Failure> {
        let (seat, state) = (cx.key().to_owned(), if is_paid { "sold" } else { "free" });
        let update = sqlx::query("UPDATE seats SET state = $1 WHERE seat = $2");
        update.bind(state).bind(seat).execute(cx.transaction()).await?;
        Ok(())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let url = format!("sqlite://{}?mode=rwc", folder.path().join("hall.db").display());
    let pool = SqlitePool::connect(&url).await?;
    let tables =
        "CREATE TABLE seats (seat TEXT, state TEXT); CREATE TABLE account AS SELECT 5000 AS cents";
    sqlx::raw_sql(tables).execute(&pool).await?;

    let mut arguments = std::env::args().skip(1);
    let builder = Amends::builder().store(url);
    let builder = arguments.next().into_iter().fold(builder, |it, broker| it.broker(broker));
    let amends = builder
        .namespace(arguments.next().unwrap_or("by-hand".into()))
        .subscriber(Subscriber::new("bank", Bank).database(pool.clone()).subscribe::<Booked>())
        .subscriber(
            Subscriber::new("box-office", BoxOffice).database(pool.clone()).subscribe::<Charged>(),
        )
        .start()
        .await?;

    let outbox = amends.outbox(&pool).await?;
    for (seat, cents) in [("A1", 3000), ("A2", 9000)] {
        let mut transaction = pool.begin().await?;
        sqlx::query("INSERT INTO seats VALUES ($1, 'booked')")
            .bind(seat)
            .execute(&mut *transaction)
            .await?;
        outbox.publish(&mut transaction, seat, &Booked { cents }).await?;
        transaction.commit().await?;

        let settled = "SELECT state FROM seats WHERE seat = $1 AND state <> 'booked'";
        let state: String = loop {
            match sqlx::query_scalar(settled).bind(seat).fetch_optional(&pool).await? {
                Some(state) => break state,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        };
        println!("{seat} is {state}");
    }
    amends.shutdown().await;
    Ok(())
}
