//! What the owner of a step tells the others of it.

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::{Cause, Timestamp};

/// The body of a step's event.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) commands: Vec<Raw>,
    /// One for each command, `null` unless the log says that it was replied to.
    pub(crate) replies: Vec<Raw>,
    pub(crate) log: Vec<Line>,
    /// Asks the arbiter to roll back.
    pub(crate) cause: Option<Cause<Raw>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Line {
    pub(crate) at: Timestamp,
    pub(crate) item: u32,
    pub(crate) what: What,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum What {
    Sent,
    Replied,
    Rejected(Raw),
    Abandoned,
    Undone,
    Setback { undo: bool, attempt: u32, reason: String },
    Decided(bool),
    Waiting(Timestamp),
    Heard { id: Uuid, signal: Raw },
}

/// A payload, which is set into JSON as it is, and stored as bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Raw(pub(crate) Bytes);

impl Raw {
    pub(crate) const NULL: Self = Self(Bytes::from_static(b"null"));

    pub(crate) fn wrap(cause: &Cause<Bytes>) -> Cause<Self> {
        cause.map(|json| Self(json.clone()))
    }

    pub(crate) fn unwrap(cause: &Cause<Self>) -> Cause<Bytes> {
        cause.map(|raw| raw.0.clone())
    }
}

impl Serialize for Raw {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        let json: &RawValue = serde_json::from_slice(&self.0).map_err(serde::ser::Error::custom)?;
        json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Bytes::deserialize(deserializer).map(Self);
        }
        let json = Box::<str>::from(Box::<RawValue>::deserialize(deserializer)?);
        Ok(Self(json.into_boxed_bytes().into()))
    }
}
