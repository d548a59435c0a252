//! Payloads: JSON, encoded once and then carried as opaque bytes.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::limits::{self, TooLarge};

/// A value cannot be carried, or bytes are not the value that was expected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PayloadError {
    /// It is past its limit.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// Its `Serialize` failed.
    #[error("{0} cannot be written as JSON: {1}")]
    Unwritable(&'static str, String),
    /// It is not JSON of the right shape.
    #[error("{0} cannot be read: {1}")]
    Unreadable(&'static str, String),
}

impl From<PayloadError> for String {
    fn from(error: PayloadError) -> Self {
        error.to_string()
    }
}

/// Encodes `value`, which errors call `what`.
pub fn encode<T: Serialize + ?Sized>(what: &'static str, value: &T) -> Result<Bytes, PayloadError> {
    encode_within(what, value, limits::PAYLOAD)
}

/// The same, with another limit than [`limits::PAYLOAD`].
pub fn encode_within<T: Serialize + ?Sized>(
    what: &'static str,
    value: &T,
    limit: usize,
) -> Result<Bytes, PayloadError> {
    let json = serde_json::to_vec(value)
        .map_err(|error| PayloadError::Unwritable(what, error.to_string()))?;
    limits::check(what, json.len(), "bytes", limit)?;
    Ok(json.into())
}

/// Decodes `json`, which errors call `what`.
pub fn decode<T: DeserializeOwned>(what: &'static str, json: &[u8]) -> Result<T, PayloadError> {
    decode_within(what, json, limits::PAYLOAD)
}

/// The same, with another limit than [`limits::PAYLOAD`].
pub fn decode_within<T: DeserializeOwned>(
    what: &'static str,
    json: &[u8],
    limit: usize,
) -> Result<T, PayloadError> {
    limits::check(what, json.len(), "bytes", limit)?;
    serde_json::from_slice(json)
        .map_err(|error| PayloadError::Unreadable(what, limits::reason(&error.to_string())))
}

/// Whether two payloads differ at most in spacing and in the order of their objects' keys, as two
/// encodings of one `HashMap` do. Numbers are compared as text, so no digit is rounded away.
pub fn equivalent(one: &[u8], other: &[u8]) -> bool {
    one == other || both(one, other).is_some_and(|(one, other)| alike(one, other, 128))
}

fn alike(one: &RawValue, other: &RawValue, depth: u8) -> bool {
    let (one, other) = (one.get().as_bytes(), other.get().as_bytes());
    if one == other || depth == 0 {
        return one == other;
    }
    let inside = |(one, other)| alike(one, other, depth - 1);
    if let Some((one, other)) = both::<BTreeMap<String, &RawValue>>(one, other) {
        one.keys().eq(other.keys()) && one.into_values().zip(other.into_values()).all(inside)
    } else if let Some((one, other)) = both::<Vec<&RawValue>>(one, other) {
        one.len() == other.len() && one.into_iter().zip(other).all(inside)
    } else {
        false
    }
}

fn both<'a, T: serde::Deserialize<'a>>(one: &'a [u8], other: &'a [u8]) -> Option<(T, T)> {
    serde_json::from_slice(one).ok().zip(serde_json::from_slice(other).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_order_does_not_make_two_inputs_differ_but_a_far_digit_does() {
        assert!(equivalent(br#"[{"a":1,"b":[2]}]"#, br#"[{"b": [2], "a": 1}]"#));
        assert!(!equivalent(b"[1,2]", b"[2,1]"));
        assert!(!equivalent(br#"{"a":1}"#, br#"{"b":1}"#));
        assert!(!equivalent(b"[100000000000000000000001]", b"[100000000000000000000002]"));
    }
}
