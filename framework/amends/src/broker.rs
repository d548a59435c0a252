use std::sync::Arc;

use amends_runtime::port::Transport;

/// What carries commands or events. A URL converts into one.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Broker {
    /// Nothing: the handlers are in this process. That is as durable as the store.
    #[default]
    InProcess,
    /// `amqp://…`, `amqps://…` or `kafka://…`.
    Url(String),
    /// A transport of your own. It is closed at shutdown.
    Custom(Arc<dyn Transport>),
}

impl From<String> for Broker {
    fn from(url: String) -> Self {
        Self::Url(url)
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Broker {
    fn from(url: &T) -> Self {
        Self::Url(url.as_ref().to_owned())
    }
}

impl PartialEq for Broker {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::InProcess, Self::InProcess) => true,
            (Self::Url(one), Self::Url(other)) => one == other,
            (Self::Custom(one), Self::Custom(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}
