//! Starts Amends with the services that this process hosts.

use amends::Amends;
use anyhow::{Context, Result};
use order_saga::OrderFulfillment;

use crate::cli::Mode;
use crate::connection::Connection;
use crate::services::inventory::Stock;
use crate::services::{Service, inventory, notification, orders, payment, shipping};

/// Puts `stock` on the shelves, and only then starts `services`. The orders service brings the
/// orchestrator with it, or starts the choreography.
pub async fn start(
    connection: &mut Connection,
    services: &[Service],
    stock: Option<&Stock>,
) -> Result<Amends> {
    if let Some(stock) = stock {
        let db = connection.database(Service::Inventory).await?;
        inventory::stock_once(&db, stock).await.context("cannot stock the inventory")?;
    }
    let mut amends = Amends::builder().namespace(connection.namespace.as_str());
    if let Some(broker) = &connection.broker {
        amends = amends.broker(broker);
    }
    if services.contains(&Service::Orders) {
        let store = connection.store.as_ref();
        let store = store.context("orders needs a store for its sagas; name one with --store")?;
        amends = match connection.mode {
            Mode::Orchestration => amends.store(store).saga::<OrderFulfillment>(),
            Mode::Choreography => amends.store(store).choreography::<OrderFulfillment>(),
        };
    } else if let (Mode::Choreography, &[service]) = (connection.mode, services) {
        amends = amends.store(connection.url(service)?.1).take_part::<OrderFulfillment>();
    }
    for &service in services {
        let db = connection.database(service).await?;
        let installed = match service {
            Service::Orders => orders::install(amends, db).await,
            Service::Inventory => inventory::install(amends, db).await,
            Service::Payment => payment::install(amends, db).await,
            Service::Shipping => shipping::install(amends, db).await,
            Service::Notification => notification::install(amends, db).await,
        };
        amends = installed.with_context(|| format!("cannot create the tables of {service}"))?;
    }
    Ok(amends.start().await?)
}
