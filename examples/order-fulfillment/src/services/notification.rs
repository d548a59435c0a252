//! Writes to customers. Its handler has `NoInbox`: it may run any number of times, and is
//! idempotent by itself. Amends keeps no table in this service's database.

use amends::{Builder, Context, Failure, Handle, NoInbox, Participant};
use order_saga::notification::Notify;

use crate::database::Database;

const TABLES: &str = "CREATE TABLE IF NOT EXISTS {notifications} (
    id TEXT PRIMARY KEY,
    order_id TEXT NOT NULL,
    message TEXT NOT NULL
)";

pub async fn install(amends: Builder, db: Database) -> sqlx::Result<Builder> {
    db.create(TABLES).await?;
    Ok(amends.participant(Participant::new(Notification(db)).serve::<Notify>()))
}

struct Notification(Database);

impl Handle<Notify> for Notification {
    type Kind = NoInbox;

    async fn handle(
        &self,
        Notify { order, text }: Notify,
        cx: &mut Context<'_, NoInbox>,
    ) -> Result<(), Failure> {
        let add = self.0.sql(
            "INSERT INTO {notifications} (id, order_id, message) VALUES ($1, $2, $3)
             ON CONFLICT DO NOTHING",
        );
        let add = sqlx::query(add).bind(cx.idempotency_key()).bind(order).bind(text);
        add.execute(&self.0.pool).await?;
        Ok(())
    }
}
