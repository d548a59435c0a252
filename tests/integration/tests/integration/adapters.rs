//! The test kit's suites, on each of our stores and transports.

use std::sync::Arc;

use amends::port::{Store, Transport};

use crate::world::{Pairing, World};

/// Removes its world when it is dropped.
struct Guard(World);

impl Drop for Guard {
    fn drop(&mut self) {
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(self.0.remove()));
    }
}

async fn store(pairing: &str) -> (Arc<dyn Store>, Guard) {
    let world = World::new(Pairing::named(pairing), Default::default()).await;
    (world.store().await, Guard(world))
}

async fn transport(pairing: &str) -> (Arc<dyn Transport>, Guard) {
    let (store, guard) = store(pairing).await;
    (guard.0.transport(store).await, guard)
}

mod sqlite {
    amends_testkit::store_suite!(super::store("sqlite"));
}

mod postgres {
    amends_testkit::store_suite!(super::store("postgres"));
}

mod in_process {
    amends_testkit::transport_suite!(super::transport("sqlite"));
}

mod rabbitmq {
    amends_testkit::transport_suite!(super::transport("sqlite_rabbitmq"));
}

mod kafka_store {
    amends_testkit::store_suite!(super::store("kafka"), with_owners);
}

mod kafka {
    amends_testkit::transport_suite!(super::transport("postgres_kafka"));
}
