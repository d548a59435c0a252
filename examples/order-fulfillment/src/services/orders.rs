//! Keeps the customer's view of each order. The [desk](crate::desk) adds a row, and the saga's
//! last command settles it.

use amends::{Builder, Context, Failure, Handle, Participant, Transactional};
use order_saga::orders::{ConfirmOrder, RejectOrder};
use sqlx::{Any, AnyConnection};

use crate::database::Database;
use crate::input::OrderForm;

const TABLES: &str = "CREATE TABLE IF NOT EXISTS {orders} (
    id TEXT PRIMARY KEY,
    form TEXT NOT NULL,
    outcome TEXT,
    reason TEXT
)";

pub async fn install(amends: Builder, db: Database) -> sqlx::Result<Builder> {
    db.create(TABLES).await?;
    let pool = db.pool.clone();
    let orders = Participant::new(Orders(db)).database(pool);
    Ok(amends.participant(orders.serve::<ConfirmOrder>().serve::<RejectOrder>()))
}

struct Orders(Database);

impl Handle<ConfirmOrder> for Orders {
    type Kind = Transactional<Any>;

    async fn handle(
        &self,
        ConfirmOrder { order }: ConfirmOrder,
        cx: &mut Context<'_, Self::Kind>,
    ) -> Result<(), Failure> {
        self.settle(cx.transaction(), &order, "completed", None).await
    }
}

impl Handle<RejectOrder> for Orders {
    type Kind = Transactional<Any>;

    async fn handle(
        &self,
        RejectOrder { order, reason }: RejectOrder,
        cx: &mut Context<'_, Self::Kind>,
    ) -> Result<(), Failure> {
        self.settle(cx.transaction(), &order, "compensated", Some(reason)).await
    }
}

impl Orders {
    async fn settle(
        &self,
        transaction: &mut AnyConnection,
        id: &str,
        outcome: &str,
        reason: Option<String>,
    ) -> Result<(), Failure> {
        let settle = self.0.sql("UPDATE {orders} SET outcome = $2, reason = $3 WHERE id = $1");
        let settle = sqlx::query(settle).bind(id).bind(outcome).bind(reason);
        match settle.execute(transaction).await?.rows_affected() {
            0 => Err(Failure::bug("the order is not in the database of the orders service")),
            _ => Ok(()),
        }
    }
}

/// An order, and what has become of it.
pub struct Row {
    pub form: OrderForm,
    /// `completed` or `compensated`, once it is settled.
    pub outcome: Option<String>,
    /// Why it was compensated.
    pub reason: Option<String>,
}

impl Row {
    fn read(
        (form, outcome, reason): (String, Option<String>, Option<String>),
    ) -> sqlx::Result<Self> {
        let form = serde_json::from_str(&form).map_err(sqlx::Error::decode)?;
        Ok(Self { form, outcome, reason })
    }
}

/// Adds an order, and says whether its id was free.
pub async fn insert(
    db: &Database,
    transaction: &mut AnyConnection,
    form: &OrderForm,
) -> sqlx::Result<bool> {
    let json = serde_json::to_string(form).map_err(|error| sqlx::Error::Encode(error.into()))?;
    let add = db.sql("INSERT INTO {orders} (id, form) VALUES ($1, $2) ON CONFLICT DO NOTHING");
    let added = sqlx::query(add).bind(&form.id).bind(json).execute(transaction).await?;
    Ok(added.rows_affected() > 0)
}

pub async fn find(db: &Database, id: &str) -> sqlx::Result<Option<Row>> {
    // Postgres takes no NUL in text, so no id has one.
    if id.contains('\0') {
        return Ok(None);
    }
    let find = db.sql("SELECT form, outcome, reason FROM {orders} WHERE id = $1");
    sqlx::query_as(find).bind(id).fetch_optional(&db.pool).await?.map(Row::read).transpose()
}

/// Every order that was ever placed.
pub async fn all(db: &Database) -> sqlx::Result<Vec<Row>> {
    if !db.has_table("orders").await? {
        return Ok(Vec::new());
    }
    let all = db.sql("SELECT form, outcome, reason FROM {orders} ORDER BY id");
    sqlx::query_as(all).fetch_all(&db.pool).await?.into_iter().map(Row::read).collect()
}
