//! Subscribers: the handlers that users write for events, and the host that runs each once.

mod builder;
mod contract;
mod host;
mod listener;

pub use self::builder::{Listening, Subscriber};
pub use self::contract::{EventContext, Subscribe};
pub use self::host::start_all;
pub use self::listener::{Listener, Listens};
