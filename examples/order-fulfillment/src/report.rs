//! The books, read from the participants' own tables and not from the sagas.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::card_processor;
use crate::connection::Connection;
use crate::database::Database;
use crate::services::inventory::Stock;
use crate::services::{Service, inventory, orders, shipping};

#[derive(Serialize)]
struct Report {
    orders: Vec<Entry>,
    stock: Stock,
}

#[derive(Serialize)]
struct Entry {
    id: String,
    outcome: Option<String>,
    reason: Option<String>,
    charged_cents: i64,
    held_cents: i64,
    shipments: i64,
}

pub struct Reporter {
    path: PathBuf,
    databases: HashMap<Service, Database>,
}

impl Reporter {
    /// Finds what would stop the report from being written, before the orders are run.
    pub async fn open(path: PathBuf, connection: &mut Connection) -> Result<Self> {
        let folder = std::path::absolute(&path)?.parent().map(Path::to_owned);
        let shown = path.display();
        ensure!(
            folder.is_some_and(|it| it.is_dir()),
            "--report {shown}: its folder does not exist"
        );
        let replaceable = fs::symlink_metadata(&path).ok().is_none_or(|found| found.is_file());
        ensure!(replaceable, "--report {shown}: it is not a plain file, and would be replaced");

        let mut databases = HashMap::new();
        for service in [Service::Orders, Service::Inventory, Service::Payment, Service::Shipping] {
            databases.insert(service, connection.database(service).await?);
        }
        Ok(Self { path, databases })
    }

    pub async fn write(&self) -> Result<()> {
        let mut json = serde_json::to_vec(&self.read().await.context("cannot read the books")?)?;
        json.push(b'\n');
        replace(&self.path, &json).with_context(|| format!("cannot write {}", self.path.display()))
    }

    async fn read(&self) -> Result<Report> {
        let rows = orders::all(&self.databases[&Service::Orders]).await?;
        let all_worked = rows.iter().any(|row| row.outcome.as_deref() == Some("completed"));
        let (mut stock, mut charged, mut held, mut parcels) = Default::default();
        if let Some(db) = self.holding("stock", Service::Inventory, all_worked).await? {
            stock = inventory::on_hand(db).await?;
        }
        if let Some(db) = self.holding("card_holds", Service::Payment, all_worked).await? {
            charged = card_processor::cents(db, "captured").await?;
            held = card_processor::cents(db, "held").await?;
        }
        if let Some(db) = self.holding("shipments", Service::Shipping, all_worked).await? {
            parcels = shipping::parcels(db).await?;
        }
        let entry = |orders::Row { form, outcome, reason }| {
            let of = |figures: &HashMap<String, i64>| figures.get(&form.id).copied().unwrap_or(0);
            let (charged_cents, held_cents, shipments) = (of(&charged), of(&held), of(&parcels));
            Entry { id: form.id, outcome, reason, charged_cents, held_cents, shipments }
        };
        Ok(Report { orders: rows.into_iter().map(entry).collect(), stock })
    }

    /// The database of `service`, if it has `table`. A remote service that no order needed may
    /// never have started; one that `has_worked` must have its tables somewhere else.
    async fn holding(
        &self,
        table: &str,
        service: Service,
        has_worked: bool,
    ) -> Result<Option<&Database>> {
        let db = &self.databases[&service];
        let found = db.has_table(table).await?;
        ensure!(
            found || !has_worked,
            "the tables of {service} are elsewhere; say where with --database {service}=URL"
        );
        Ok(found.then_some(db))
    }
}

/// Whoever reads `path`, also after a crash, finds the old file or the whole new one.
fn replace(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
    let mut file = File::create(&partial)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(partial, path)
}
