use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::id::{StepId, check_name};

/// What an event is about. With the run it is the event's id, so a repeat has the same one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Subject {
    Started,
    /// A step has gone as far forward as it will.
    Outcome(StepId),
    Waiting(StepId),
    Undone(StepId),
    /// This party has heard of the rollback or, as the arbiter, decided on it.
    Halted(Arc<str>),
    Signal(Uuid),
    Cancel,
    /// The arbiter was asked to cancel when it no longer could.
    TooLate,
    /// This party has stalled, or no longer has. The number counts its changes.
    Trouble(Arc<str>, u32),
    /// This party is to resume from that trouble.
    Resume(Arc<str>, u32),
    /// This party has heard nothing for so many rounds, and asks all to repeat themselves.
    Reminder(Arc<str>, u32),
    Completed,
    Compensated,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started => f.write_str("started"),
            Self::Outcome(step) => write!(f, "outcome.{step}"),
            Self::Waiting(step) => write!(f, "waiting.{step}"),
            Self::Undone(step) => write!(f, "undone.{step}"),
            Self::Halted(party) => write!(f, "halted.{party}"),
            Self::Signal(id) => write!(f, "signal.{id}"),
            Self::Cancel => f.write_str("cancel"),
            Self::TooLate => f.write_str("too-late"),
            Self::Trouble(party, number) => write!(f, "trouble.{party}.{number}"),
            Self::Resume(party, number) => write!(f, "resume.{party}.{number}"),
            Self::Reminder(party, round) => write!(f, "reminder.{party}.{round}"),
            Self::Completed => f.write_str("completed"),
            Self::Compensated => f.write_str("compensated"),
        }
    }
}

impl FromStr for Subject {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        fn parse<T: FromStr>(text: &str) -> Result<T, ()> {
            text.parse().map_err(drop)
        }
        let name = |party: &str| check_name("", party).map(|()| party.into()).map_err(drop);
        Ok(match text.splitn(4, '.').collect::<Vec<_>>()[..] {
            ["started"] => Self::Started,
            ["outcome", step] => Self::Outcome(parse(step)?),
            ["waiting", step] => Self::Waiting(parse(step)?),
            ["undone", step] => Self::Undone(parse(step)?),
            ["halted", party] => Self::Halted(name(party)?),
            ["signal", id] => Self::Signal(parse(id)?),
            ["cancel"] => Self::Cancel,
            ["too-late"] => Self::TooLate,
            ["trouble", party, number] => Self::Trouble(name(party)?, parse(number)?),
            ["resume", party, number] => Self::Resume(name(party)?, parse(number)?),
            ["reminder", party, round] => Self::Reminder(name(party)?, parse(round)?),
            ["completed"] => Self::Completed,
            ["compensated"] => Self::Compensated,
            _ => return Err(()),
        })
    }
}
