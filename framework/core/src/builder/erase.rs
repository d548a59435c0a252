//! Turns typed closures and contracts into functions on bytes.

use std::sync::Arc;

use bytes::Bytes;

use super::Scope;
use crate::contract::{Rejection, RejectsAs};
use crate::graph::{Call, Closure, Reader, Role};
use crate::guard::guard;
use crate::id::StepId;
use crate::state::Progress;
use crate::{Command, Data, Never, Saga, json, limits};

const DEFAULT_IN_FLIGHT: usize = 64;
const NOT_RUN: &str = "a slot was read although its step has not run";

pub(super) fn closure<S: Saga, T>(
    work: impl Fn(&Scope<'_, S>) -> Result<T, String> + Send + Sync + 'static,
) -> Closure<T> {
    Arc::new(move |facts| guard(|| work(&Scope::new(facts)?)))
}

pub(super) fn validate<T: Data>(what: &'static str, json: &[u8]) -> Result<(), String> {
    guard(|| Ok(json::decode::<T>(what, json).map(drop)?))
}

pub(super) fn single<S: Saga, C: Command<Rejection: RejectsAs<S::Rejection>>>(
    role: Role,
    command: impl Fn(&Scope<'_, S>) -> C + Send + Sync + 'static,
) -> Call {
    call(role, move |s| Ok(vec![command(s)]))
}

pub(super) fn call<S: Saga, C: Command<Rejection: RejectsAs<S::Rejection>>>(
    role: Role,
    commands: impl Fn(&Scope<'_, S>) -> Result<Vec<C>, String> + Send + Sync + 'static,
) -> Call {
    Call {
        convert_rejection: convert::<C::Rejection, S::Rejection>,
        ..unrejectable(role, commands)
    }
}

pub(super) fn unrejectable<S: Saga, C: Command>(
    role: Role,
    commands: impl Fn(&Scope<'_, S>) -> Result<Vec<C>, String> + Send + Sync + 'static,
) -> Call {
    Call {
        name: C::NAME.into(),
        participant: C::PARTICIPANT.into(),
        undo: C::undo_name().map(Into::into),
        role,
        fans_out: false,
        in_flight: DEFAULT_IN_FLIGHT,
        timeout: C::TIMEOUT,
        retry: C::RETRY,
        commands: closure(move |s| encode_all(&commands(s)?)),
        check_reply: |json| validate::<C::Reply>("the reply", json),
        convert_rejection: convert::<Never, Never>,
    }
}

fn encode_all<C: Command>(commands: &[C]) -> Result<Vec<Bytes>, String> {
    limits::check("the fan-out", commands.len(), "items", limits::FAN_OUT)
        .map_err(|error| error.to_string())?;
    let mut total = 0;
    let encode = |command| {
        let json = json::encode("the command", command)?;
        total += json.len();
        limits::check("the fan-out so far", total, "bytes", limits::FAN_OUT_BYTES)
            .map_err(|error| error.to_string())?;
        Ok(json)
    };
    commands.iter().map(encode).collect()
}

fn convert<From: Rejection + RejectsAs<To>, To: Rejection>(json: &Bytes) -> Result<Bytes, String> {
    guard(|| Ok(json::encode("the rejection", &From::decode(json)?.convert())?))
}

pub(super) fn reply<C: Command>(step: StepId) -> Reader {
    Arc::new(move |facts| {
        let reply = decode_replies::<C>(facts.state.progress(step))?.pop().ok_or(NOT_RUN)?;
        Ok(Box::new(reply))
    })
}

pub(super) fn replies<C: Command>(step: StepId) -> Reader {
    Arc::new(move |facts| Ok(Box::new(decode_replies::<C>(facts.state.progress(step))?)))
}

fn decode_replies<C: Command>(progress: &Progress) -> Result<Vec<C::Reply>, String> {
    let Progress::Calling(items) = progress else { return Err(NOT_RUN.into()) };
    let decode = |reply: &Option<Bytes>| -> Result<C::Reply, String> {
        Ok(json::decode("a stored reply", reply.as_ref().ok_or(NOT_RUN)?)?)
    };
    items.replies.iter().map(decode).collect()
}

pub(super) fn signal<G: Data>(step: StepId) -> Reader {
    Arc::new(move |facts| match facts.state.progress(step) {
        Progress::Heard(it) => Ok(Box::new(json::decode::<G>("a stored signal", &it.body)?)),
        _ => Err(NOT_RUN.into()),
    })
}
