//! Kafka for Amends: a transport, and a store that keeps sagas in a compacted topic.

mod claim;
mod client;
mod cluster;
mod codec;
mod consumer;
mod gauge;
mod renewable;
mod settings;

mod store;
mod topics;
mod transport;

pub use store::KafkaStore;
pub use transport::Kafka;
