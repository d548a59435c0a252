//! The pairings of store and broker, and which of them a scenario runs on.

/// Where sagas, or a participant's tables, are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Sqlite,
    Postgres,
}

/// What carries messages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    InProcess,
    RabbitMq,
}

#[derive(Clone, Copy)]
pub struct Pairing {
    pub store: Storage,
    pub carrier: Carrier,
    /// The participants' and the callers' own database.
    pub database: Storage,
}

impl Pairing {
    /// The pairing that a test is named after.
    pub fn named(name: &str) -> Self {
        use Carrier::{InProcess, RabbitMq};
        use Storage::{Postgres, Sqlite};
        let (store, carrier, database) = match name {
            "sqlite" => (Sqlite, InProcess, Sqlite),
            "postgres" => (Postgres, InProcess, Postgres),
            "sqlite_rabbitmq" => (Sqlite, RabbitMq, Sqlite),
            "postgres_rabbitmq" => (Postgres, RabbitMq, Postgres),
            _ => panic!("there is no pairing called {name}"),
        };
        Self { store, carrier, database }
    }
}

/// Makes a module of each scenario, with a test for each pairing in the group that `#[on]` names.
macro_rules! scenarios {
    ($($(#[doc = $doc:literal])* #[on($group:ident)]
        async fn $name:ident($world:ident: &World $(,)?) $body:block
    )*) => {$(
        $(#[doc = $doc])*
        async fn $name($world: &World) $body

        mod $name {
            group!($group, $name);
        }
    )*};
}

macro_rules! group {
    // It needs only the public API.
    (every_pairing, $name:ident) => {
        tests!($name: sqlite postgres sqlite_rabbitmq postgres_rabbitmq);
    };
    // It runs services apart, over any broker.
    (brokers, $name:ident) => {
        tests!($name: sqlite_rabbitmq postgres_rabbitmq);
    };
    // It reads the store's tables, or taps the ports of a SQL store and its transport.
    (sql_stores, $name:ident) => {
        tests!($name: sqlite postgres sqlite_rabbitmq postgres_rabbitmq);
    };
    // It needs what only Postgres has: row locks, or a network.
    (postgres_stores, $name:ident) => {
        tests!($name: postgres postgres_rabbitmq);
    };
    // No transport has a part in it.
    (databases, $name:ident) => {
        tests!($name: sqlite postgres);
    };
    // It speaks AMQP, or knows how RabbitMQ behaves.
    (amqp, $name:ident) => {
        tests!($name: postgres_rabbitmq);
    };
    ($pairing:ident, $name:ident) => {
        tests!($name: $pairing);
    };
}

macro_rules! tests {
    ($name:ident: $($pairing:ident)*) => {$(
        #[test]
        fn $pairing() {
            crate::world::run(stringify!($pairing), super::$name);
        }
    )*};
}
