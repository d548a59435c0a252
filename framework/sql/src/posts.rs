//! The table of starts and signals that callers made inside their own transactions.
//!
//! Rows are read by who may take them and then deleted, never by a cursor, which would skip a row
//! that commits late.

use std::sync::Arc;

use amends_core::message::Message;
use amends_core::wire::Envelope;
use amends_runtime::port::{PortError, Post, PostBox};
use async_trait::async_trait;
use sqlx::SqlStr;
use uuid::Uuid;

use crate::backend::{Backend, attributes, bytes, int, only, text};
use crate::database::Database;
use crate::error::outage;

pub(crate) struct Posts<DB: Backend> {
    database: Arc<Database<DB>>,
    /// Names this process, which has its posts to itself for their first two seconds.
    writer: i64,
    leave: SqlStr,
    collect: SqlStr,
    remove: SqlStr,
    postpone: SqlStr,
}

impl<DB: Backend> Posts<DB> {
    pub(crate) fn new(database: Arc<Database<DB>>) -> Self {
        let sql = &database.sql;
        let listed = sql.pick(
            "number IN (SELECT json_array_elements_text($1::json)::bigint)",
            "number IN (SELECT value FROM json_each($1))",
        );
        Self {
            writer: Uuid::new_v4().as_u64_pair().1.cast_signed(),
            leave: sql.both(
                "INSERT INTO {posts} (writer, due_at, attributes, body)
                 VALUES ($1, {now} + 2000, $2, $3) RETURNING number",
            ),
            collect: sql.both(
                "SELECT number, attributes, body FROM {posts}
                 WHERE writer = $1 OR due_at <= (SELECT {now}) ORDER BY number LIMIT $2",
            ),
            remove: sql.both(&format!("DELETE FROM {{posts}} WHERE {listed}")),
            postpone: sql.both(&format!(
                "UPDATE {{posts}} SET writer = 0, due_at = {{now}} + 1000 WHERE {listed}"
            )),
            database,
        }
    }

    /// Writes a post in the caller's transaction, and gives its number.
    pub(crate) async fn leave(
        &self,
        transaction: &mut DB::Connection,
        message: &Message,
    ) -> sqlx::Result<i64> {
        let envelope = Envelope::from(message);
        let attributes = attributes(&envelope);
        let params = [int(self.writer), text(&attributes), bytes(&envelope.body)];
        only(DB::fetch(transaction, &self.leave, &params).await?)?.int(0)
    }

    async fn change(&self, sql: &SqlStr, posts: &[i64]) -> Result<(), PortError> {
        let numbers = serde_json::json!(posts).to_string();
        self.database.write(sql, &[text(&numbers)]).await.map(drop).map_err(outage)
    }
}

#[async_trait]
impl<DB: Backend> PostBox for Posts<DB> {
    async fn collect(&self, most: usize) -> Result<Vec<Post>, PortError> {
        let params = [int(self.writer), int(most as i64)];
        let rows = self.database.read(&self.collect, &params).await.map_err(outage)?;
        let posts =
            rows.iter().map(|row| Ok(Post { number: row.int(0)?, envelope: row.envelope(1)? }));
        posts.collect::<sqlx::Result<_>>().map_err(outage)
    }

    async fn remove(&self, posts: &[i64]) -> Result<(), PortError> {
        self.change(&self.remove, posts).await
    }

    async fn postpone(&self, posts: &[i64]) -> Result<(), PortError> {
        self.change(&self.postpone, posts).await
    }
}
