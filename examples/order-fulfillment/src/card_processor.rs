//! Stands in for a card processor. It has its own tables and transactions, and knows nothing of
//! sagas. Like a real one, it answers a repeated idempotency key with its first answer.

use std::collections::HashMap;
use std::time::Duration;

use sqlx::AnyConnection;
use uuid::Uuid;

use crate::database::Database;

const TABLES: &str = "
CREATE TABLE IF NOT EXISTS {card_holds} (
    id TEXT PRIMARY KEY,
    reference TEXT NOT NULL,
    cents BIGINT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('held', 'captured', 'voided'))
);
CREATE TABLE IF NOT EXISTS {card_answers} (
    idempotency_key TEXT PRIMARY KEY,
    hold TEXT,
    cents BIGINT
)";

pub struct CardProcessor(Database);

pub enum Request {
    /// Holds money on a card, under the merchant's `reference`.
    Authorize { reference: String, card: String, cents: i64 },
    /// Takes the money that is held.
    Capture { hold: String },
    /// Lets the money go.
    Void { hold: String },
}

pub enum Answer {
    Approved { hold: String, cents: i64 },
    Declined,
}

impl CardProcessor {
    /// How long it honours a key. It forgets none; a real one often keeps them for a day.
    pub const REMEMBERS: Duration = Duration::MAX;

    pub async fn open(db: Database) -> sqlx::Result<Self> {
        db.create(TABLES).await?;
        Ok(Self(db))
    }

    /// Carries out `request`, unless one with this `key` has been.
    pub async fn submit(&self, key: &str, request: Request) -> sqlx::Result<Answer> {
        let mut transaction = self.0.begin().await?;
        let answer = self.carry_out(&mut transaction, request).await?;
        let (hold, cents) = match &answer {
            Answer::Approved { hold, cents } => (Some(hold.as_str()), Some(*cents)),
            Answer::Declined => (None, None),
        };
        let keep = self.0.sql(
            "INSERT INTO {card_answers} (idempotency_key, hold, cents) VALUES ($1, $2, $3)
             ON CONFLICT DO NOTHING",
        );
        let keep = sqlx::query(keep).bind(key).bind(hold).bind(cents);
        if keep.execute(&mut *transaction).await?.rows_affected() == 0 {
            transaction.rollback().await?;
            return self.look_up(key).await?.ok_or(sqlx::Error::RowNotFound);
        }
        transaction.commit().await?;
        Ok(answer)
    }

    /// The answer to the request with this `key`, if one has come.
    pub async fn look_up(&self, key: &str) -> sqlx::Result<Option<Answer>> {
        let find = self.0.sql("SELECT hold, cents FROM {card_answers} WHERE idempotency_key = $1");
        let row = sqlx::query_as(find).bind(key).fetch_optional(&self.0.pool).await?;
        Ok(row.map(|row| match row {
            (Some(hold), Some(cents)) => Answer::Approved { hold, cents },
            _ => Answer::Declined,
        }))
    }

    async fn carry_out(
        &self,
        transaction: &mut AnyConnection,
        request: Request,
    ) -> sqlx::Result<Answer> {
        match request {
            Request::Authorize { card, .. } if card == "declined" => Ok(Answer::Declined),
            Request::Authorize { reference, cents, .. } => {
                let hold = Uuid::new_v4().to_string();
                let add = self.0.sql(
                    "INSERT INTO {card_holds} (id, reference, cents, state)
                     VALUES ($1, $2, $3, 'held')",
                );
                sqlx::query(add)
                    .bind(&hold)
                    .bind(reference)
                    .bind(cents)
                    .execute(transaction)
                    .await?;
                Ok(Answer::Approved { hold, cents })
            }
            Request::Capture { hold } => self.close(transaction, hold, "captured").await,
            Request::Void { hold } => self.close(transaction, hold, "voided").await,
        }
    }

    async fn close(
        &self,
        transaction: &mut AnyConnection,
        hold: String,
        state: &str,
    ) -> sqlx::Result<Answer> {
        let close = self.0.sql(
            "UPDATE {card_holds} SET state = $2 WHERE id = $1 AND state = 'held' RETURNING cents",
        );
        let close = sqlx::query_scalar(close).bind(&hold).bind(state);
        let cents = close.fetch_optional(transaction).await?;
        Ok(cents.map_or(Answer::Declined, |cents| Answer::Approved { hold, cents }))
    }
}

/// The cents in holds that are in `state`, by reference.
pub async fn cents(db: &Database, state: &str) -> sqlx::Result<HashMap<String, i64>> {
    let sum = db.sql(
        "SELECT reference, CAST(sum(cents) AS BIGINT) FROM {card_holds}
         WHERE state = $1 GROUP BY reference",
    );
    Ok(HashMap::from_iter(sqlx::query_as(sum).bind(state).fetch_all(&db.pool).await?))
}
