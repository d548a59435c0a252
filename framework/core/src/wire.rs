//! Messages as CloudEvents in binary mode: attributes in headers, and JSON as the body.
//!
//! Each transport adds its own prefix to the attributes' names. Unknown attributes are ignored.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::event::{self, Publication};
use crate::id::{self, DefinitionId, RunId, SagaRef};
use crate::message::{Answer, Fault, FaultKind, Message, Notice, Request, Response, SentSignal};
use crate::{Timestamp, limits};

/// A message as a broker or a table holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    /// CloudEvents attributes, by their bare names.
    pub attributes: BTreeMap<String, String>,
    /// The payload, untouched.
    pub body: Bytes,
}

/// An envelope does not hold a message of ours.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// A header is absent.
    #[error("the message has no `{0}` attribute")]
    Missing(&'static str),
    /// A header makes no sense.
    #[error("the message's `{0}` attribute is not valid: {1}")]
    Invalid(&'static str, String),
    /// A failure report or a cancellation has a body of another shape.
    #[error("the message's body gives no reason: {0}")]
    Report(String),
}

/// The body of a failure report or a cancellation.
#[derive(Serialize, Deserialize)]
struct Report {
    reason: String,
}

const FAULTS: [(FaultKind, &str); 3] =
    [(FaultKind::Transient, "failed"), (FaultKind::TimedOut, "timed-out"), (FaultKind::Bug, "bug")];

impl From<&Message> for Envelope {
    fn from(message: &Message) -> Self {
        let mut envelope = Self::default();
        let saga = match message {
            Message::Request(request) => {
                envelope.put_request(request);
                &request.saga
            }
            Message::Notice(saga, notice) => {
                envelope.put_notice(saga, notice);
                saga
            }
            Message::Event(event) => return event.into(),
        };
        envelope.put("specversion", "1.0");
        envelope.put("source", format_args!("/amends/{}", saga.definition.name));
        envelope.put("subject", &saga.key);
        envelope.put("saga", &saga.definition.name);
        envelope.put("sagaversion", saga.definition.version);
        envelope
    }
}

impl From<&Publication> for Envelope {
    fn from(event: &Publication) -> Self {
        let mut envelope = Self::default();
        envelope.put("specversion", "1.0");
        envelope.put("source", format_args!("/amends/{}", event::family(&event.name)));
        envelope.attributes.extend(event.extra.clone());
        envelope.put("kind", "event");
        envelope.put("id", &event.id);
        envelope.put("type", &event.name);
        envelope.put("subject", &event.key);
        Self { body: event.body.clone(), ..envelope }
    }
}

impl Envelope {
    fn put(&mut self, name: &str, value: impl ToString) {
        self.attributes.insert(name.to_owned(), value.to_string());
    }

    fn put_request(&mut self, request: &Request) {
        self.put("kind", if request.call.key.undo { "undo" } else { "command" });
        self.put("id", request.call);
        self.put("type", &request.name);
        self.put("correlationid", request.call.run.0);
        self.put("participant", &request.participant);
        self.put("attempt", request.attempt);
        self.put("timeoutms", u64::try_from(request.timeout.as_millis()).unwrap_or(u64::MAX));
        self.put("replylimit", request.reply_limit);
        self.body = request.body.clone();
    }

    fn put_notice(&mut self, saga: &SagaRef, notice: &Notice) {
        let nothing = Bytes::from_static(b"null");
        let (kind, id, body) = match notice {
            Notice::Response(Response { call, attempt, answer }) => {
                self.put("correlationid", call.run.0);
                self.put("causationid", call);
                self.put("attempt", attempt);
                let (kind, body) = match answer {
                    Answer::Replied(reply) => ("replied", reply.clone()),
                    Answer::Rejected(rejection) => ("rejected", rejection.clone()),
                    Answer::Undone => ("undone", nothing),
                    Answer::Failed(Fault { kind, reason }) => {
                        let name = FAULTS.iter().find(|fault| fault.0 == *kind);
                        (name.map_or("bug", |fault| fault.1), report(reason))
                    }
                };
                (kind, format!("{call}.{kind}.{attempt}"), body)
            }
            Notice::Start { run, input } => ("start", run.0.to_string(), input.clone()),
            Notice::Signal(signal) => {
                self.put("signal", &signal.name);
                ("signal", signal.id.to_string(), signal.body.clone())
            }
            Notice::Cancel(reason) => ("cancel", format!("{}.cancel", saga.id.0), report(reason)),
            Notice::Resume => ("resume", format!("{}.resume", saga.id.0), nothing),
            Notice::Tick { as_of, unconfirmed } => {
                self.put("asof", as_of.0);
                self.put("unconfirmed", unconfirmed);
                ("tick", format!("{}.{}", saga.id.0, as_of.0), nothing)
            }
        };
        self.put("kind", kind);
        self.put("id", id);
        self.put("type", format_args!("amends.{kind}"));
        self.body = body;
    }

    /// Reads the message.
    pub fn open(&self) -> Result<Message, WireError> {
        let kind = self.text("kind")?;
        if kind == "event" {
            return self.clone().open_event().map(Message::Event);
        }
        let name = self.text("saga")?;
        name.splitn(2, '@')
            .try_for_each(|part| id::check_name("", part))
            .map_err(|_| invalid("saga", name))?;
        let definition = DefinitionId { name: name.into(), version: self.parse("sagaversion")? };
        let saga = SagaRef::new(definition, self.text("subject")?)
            .map_err(|error| WireError::Invalid("subject", error.to_string()))?;
        let body = self.body.clone();
        let notice = match kind {
            "command" | "undo" => return self.open_request(saga, kind).map(Message::Request),
            "start" => Notice::Start { run: RunId(self.parse("id")?), input: body },
            "signal" => Notice::Signal(SentSignal {
                id: self.parse("id")?,
                name: self.name("signal")?,
                body,
            }),
            "cancel" => Notice::Cancel(self.reason()?),
            "resume" => Notice::Resume,
            "tick" => Notice::Tick {
                as_of: Timestamp(self.parse("asof")?),
                unconfirmed: self.parse("unconfirmed")?,
            },
            _ => Notice::Response(Response {
                answer: self.open_answer(kind)?,
                call: self.parse("causationid")?,
                attempt: self.parse("attempt")?,
            }),
        };
        Ok(Message::Notice(saga, notice))
    }

    /// Reads any producer's CloudEvent, which needs only an `id` and a `type`.
    pub fn open_event(mut self) -> Result<Publication, WireError> {
        let mut take = |name| self.attributes.remove(name).ok_or(WireError::Missing(name));
        let (id, name, key) = (take("id")?, take("type")?, take("subject").unwrap_or_default());
        event::check_type(&name).map_err(|_| invalid("type", &name))?;
        let own = format!("/amends/{}", event::family(&name));
        self.attributes.retain(|name, value| {
            !matches!(&**name, "kind" | "specversion") && (name != "source" || *value != own)
        });
        Ok(Publication { id, name, key, feed: None, extra: self.attributes, body: self.body })
    }

    fn open_request(&self, saga: SagaRef, kind: &str) -> Result<Request, WireError> {
        let request = Request {
            saga,
            call: self.parse("id")?,
            attempt: self.parse("attempt")?,
            participant: self.name("participant")?,
            name: self.name("type")?,
            timeout: Duration::from_millis(self.parse("timeoutms")?),
            reply_limit: self.parse("replylimit")?,
            body: self.body.clone(),
        };
        if request.call.key.undo != (kind == "undo") {
            return Err(WireError::Invalid("id", "only an undo's id ends in `.undo`".into()));
        }
        Ok(request)
    }

    fn open_answer(&self, kind: &str) -> Result<Answer, WireError> {
        Ok(match kind {
            "replied" => Answer::Replied(self.body.clone()),
            "rejected" => Answer::Rejected(self.body.clone()),
            "undone" => Answer::Undone,
            _ => {
                let fault = FAULTS.iter().find(|fault| fault.1 == kind);
                let (kind, _) = fault.ok_or_else(|| invalid("kind", kind))?;
                Answer::Failed(Fault { kind: *kind, reason: self.reason()? })
            }
        })
    }

    fn reason(&self) -> Result<String, WireError> {
        let report: Report = serde_json::from_slice(&self.body)
            .map_err(|error| WireError::Report(error.to_string()))?;
        Ok(limits::reason(&report.reason))
    }

    fn text(&self, name: &'static str) -> Result<&str, WireError> {
        self.attributes.get(name).map(String::as_str).ok_or(WireError::Missing(name))
    }

    fn parse<T: FromStr>(&self, name: &'static str) -> Result<T, WireError> {
        let text = self.text(name)?;
        text.parse().map_err(|_| invalid(name, text))
    }

    fn name(&self, name: &'static str) -> Result<Arc<str>, WireError> {
        let text = self.text(name)?;
        id::check_name(name, text).map_err(|_| invalid(name, text))?;
        Ok(text.into())
    }
}

fn report(reason: &str) -> Bytes {
    serde_json::json!(Report { reason: reason.to_owned() }).to_string().into()
}

fn invalid(name: &'static str, text: &str) -> WireError {
    WireError::Invalid(name, format!("{:?}", limits::reason(text)))
}
