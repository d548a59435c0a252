//! Sends parcels. Nothing in its table stops an order from being shipped twice: the inbox does.

use std::collections::HashMap;

use amends::{Builder, Context, Failure, Handle, Participant, Transactional};
use order_saga::shipping::{Ship, Shipment};
use sqlx::Any;
use uuid::Uuid;

use crate::database::Database;

const TABLES: &str = "CREATE TABLE IF NOT EXISTS {shipments} (
    tracking TEXT PRIMARY KEY,
    order_id TEXT NOT NULL,
    items TEXT NOT NULL
)";

pub async fn install(amends: Builder, db: Database) -> sqlx::Result<Builder> {
    db.create(TABLES).await?;
    let pool = db.pool.clone();
    Ok(amends.participant(Participant::new(Shipping(db)).database(pool).serve::<Ship>()))
}

struct Shipping(Database);

impl Handle<Ship> for Shipping {
    type Kind = Transactional<Any>;

    async fn handle(
        &self,
        Ship { order, items }: Ship,
        cx: &mut Context<'_, Self::Kind>,
    ) -> Result<Shipment, Failure> {
        let tracking = Uuid::new_v4().simple().to_string();
        let items = serde_json::to_string(&items).map_err(Failure::bug)?;
        let add =
            self.0.sql("INSERT INTO {shipments} (tracking, order_id, items) VALUES ($1, $2, $3)");
        sqlx::query(add).bind(&tracking).bind(order).bind(items).execute(cx.transaction()).await?;
        Ok(Shipment { tracking })
    }
}

/// How many parcels were sent for each order.
pub async fn parcels(db: &Database) -> sqlx::Result<HashMap<String, i64>> {
    let count = db.sql("SELECT order_id, count(*) FROM {shipments} GROUP BY order_id");
    Ok(HashMap::from_iter(sqlx::query_as(count).fetch_all(&db.pool).await?))
}
