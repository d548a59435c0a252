use std::sync::Arc;

use amends_runtime::SetupError;
use amends_runtime::port::{Setup, Store, Transport};

/// What carries a participant's commands. A URL converts into one.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Broker {
    /// Nothing: the participant is in this process. That is as durable as the store.
    #[default]
    InProcess,
    /// `amqp://…` or `amqps://…`.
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

impl Broker {
    pub(crate) async fn connect(
        &self,
        store: Option<&Arc<dyn Store>>,
        setup: &Setup,
        verify_topology: bool,
    ) -> Result<Arc<dyn Transport>, SetupError> {
        match (self, store) {
            (Self::Custom(transport), _) => Ok(transport.clone()),
            (Self::Url(url), _) => connect_url(url, setup, verify_topology).await,
            (Self::InProcess, Some(store)) => {
                Ok(Arc::new(amends_runtime::InProcess::new(store.clone())))
            }
            (Self::InProcess, None) => Err(SetupError::Wiring(vec![
                "this process runs no saga, so only a broker can bring it work; name one".into(),
            ])),
        }
    }
}

#[cfg_attr(not(feature = "rabbitmq"), expect(unused_variables))]
async fn connect_url(
    url: &str,
    setup: &Setup,
    verify_topology: bool,
) -> Result<Arc<dyn Transport>, SetupError> {
    let mistake = match url.split_once("://").map(|(scheme, _)| scheme) {
        #[cfg(feature = "rabbitmq")]
        Some("amqp" | "amqps") => {
            use amends_rabbitmq::{Provision, RabbitMq};
            let provision = if verify_topology { Provision::Verify } else { Provision::Declare };
            return Ok(Arc::new(RabbitMq::connect(url, &setup.namespace, provision).await?));
        }
        #[cfg(not(feature = "rabbitmq"))]
        Some("amqp" | "amqps") => "this broker needs the `rabbitmq` feature of `amends`",
        _ => "a broker's URL begins with `amqp://` or `amqps://`",
    };
    Err(SetupError::Misconfigured(mistake.into()))
}
