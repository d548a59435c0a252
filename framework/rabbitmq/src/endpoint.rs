//! Where the broker is, from its URL.

use std::fmt;

use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::uri::{AMQPScheme, AMQPUri};

/// Seconds. A dead connection is found after two of these; the broker would choose 60.
const HEARTBEAT: u16 = 10;
const FORM: &str =
    "write it as amqp://USER:PASSWORD@HOST:PORT/VHOST, with the password percent-encoded";

/// Its `Display` shows no secret.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) uri: AMQPUri,
    pub(crate) tls: OwnedTLSConfig,
}

impl Endpoint {
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        // A parser's own words may quote a part of a mistyped password.
        let invalid = || format!("the RabbitMQ URL is not valid; {FORM}");
        let mut uri: AMQPUri = url.parse().map_err(|_| invalid())?;
        if uri.vhost.contains('@') {
            return Err(invalid());
        }
        if uri.vhost.is_empty() {
            return Err(
                "the RabbitMQ URL ends in `/`, which names a virtual host with an empty name; \
                        leave the `/` out for the default one"
                    .into(),
            );
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT);

        let query = url.split_once('?').map_or("", |(_, query)| query);
        let file = |name: &str| {
            let path = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
            let read = |(_, path): (_, std::borrow::Cow<'_, str>)| {
                std::fs::read_to_string(&*path).map_err(|error| {
                    format!("cannot read the RabbitMQ URL's {name}, {path}: {error}")
                })
            };
            path.map(read).transpose()
        };
        let identity = match (file("certfile")?, file("keyfile")?) {
            (Some(pem), Some(key)) => {
                Some(OwnedIdentity::PKCS8 { pem: pem.into(), key: key.into() })
            }
            (None, None) => None,
            _ => {
                return Err(
                    "the RabbitMQ URL needs both `certfile` and `keyfile`, or neither".into()
                );
            }
        };
        let tls = OwnedTLSConfig { identity, cert_chain: file("cacertfile")? };
        match uri.scheme {
            AMQPScheme::AMQP if tls != OwnedTLSConfig::default() => {
                Err("the RabbitMQ URL names certificates, so it must begin with `amqps://`".into())
            }
            AMQPScheme::AMQPS if !cfg!(feature = "tls") => {
                Err("`amqps://` needs the `tls` feature of `amends`".into())
            }
            _ => Ok(Self { uri, tls }),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RabbitMQ at {}:{}", self.uri.authority.host, self.uri.authority.port)
    }
}
