//! `serve`: runs one service until it is asked to stop.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use amends::Amends;
use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use tokio::net::TcpListener;

use crate::cli::ServeOptions;
use crate::connection::Connection;
use crate::desk::Desk;
use crate::services::Service;
use crate::{asked_to_stop, host, http, input};

/// The API asks nobody who they are, so it is not offered to the network unless that is asked for.
const DEFAULT_ADDRESS: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 8080);
/// How long requests that are under way may put off the shutdown.
const LAST_REQUESTS: Duration = Duration::from_secs(3);

pub async fn serve(options: ServeOptions) -> Result<()> {
    let ServeOptions { service, stock, listen, connection } = options;
    let mut connection = Connection::new(connection)?;
    let is_orders = service == Service::Orders;
    ensure!(
        is_orders || connection.broker.is_some(),
        "serve {service} needs --broker: nothing else can bring it work from another process"
    );
    ensure!(
        is_orders || listen.is_none(),
        "--listen is for serve orders; {service} has no HTTP API"
    );
    let services: &[_] = if connection.broker.is_some() { &[service] } else { &Service::ALL };
    ensure!(
        stock.is_none() || services.contains(&Service::Inventory),
        "this process does not host inventory; give --stock to serve inventory"
    );
    let stock = stock.map(|path| input::read(&path, input::stock)).transpose()?;
    let listener = if is_orders { Some(bind(listen).await?) } else { None };

    let amends = host::start(&mut connection, services, stock.as_ref()).await?;
    let stop = asked_to_stop()?;
    let result = match listener {
        Some(listener) => serve_http(listener, &amends, &mut connection, stop).await,
        None => {
            println!("{service} is ready");
            stop.map(Ok).await
        }
    };
    amends.shutdown().await;
    result
}

async fn bind(address: Option<SocketAddr>) -> Result<TcpListener> {
    let address = address.unwrap_or(DEFAULT_ADDRESS.into());
    let failed = || format!("cannot listen on {address}; choose another address with --listen");
    TcpListener::bind(address).await.with_context(failed)
}

async fn serve_http(
    listener: TcpListener,
    amends: &Amends,
    connection: &mut Connection,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<()> {
    let desk = Desk::open(amends, connection.database(Service::Orders).await?).await?;
    println!("orders is ready at http://{}", listener.local_addr()?);
    let stop = stop.shared();
    tokio::select! {
        served = axum::serve(listener, http::router(desk)).with_graceful_shutdown(stop.clone()) => {
            Ok(served?)
        }
        () = stop.then(|()| tokio::time::sleep(LAST_REQUESTS)) => Ok(()),
    }
}
