use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use amends_core::id::{RunId, SagaId, SagaRef};
use amends_core::machine::Refusal;
use amends_core::message::{Message, Notice};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::PortError;
use crate::Error;

/// The extra duties of a store that is a log, in which only a saga's owner may write it.
#[async_trait]
pub trait Owners: Send + Sync {
    /// Takes a client's notice to the saga's owner, and waits for the verdict.
    async fn ask(&self, saga: &SagaRef, notice: Notice) -> Verdict;

    /// Waits until reads of `saga` on this replica show all that was committed before the call.
    async fn catch_up(&self, saga: &SagaRef) -> Result<(), PortError>;
}

/// A delivered message's place in such a log.
pub trait Origin: Any + Debug + Send + Sync {
    /// The same for all messages that can commit together.
    fn lane(&self) -> usize;

    /// Whether it came from [`Owners::ask`].
    fn is_asked(&self) -> bool;

    /// Whether it is no longer to be taken: another replica has it, or has answered it.
    fn is_withdrawn(&self) -> bool;

    /// Leaves it in the log, unfinished, for the next owner.
    fn leave(&self);
}

/// What a lane made of one saga's messages. It commits with the saga's write, if there is one,
/// and only if this replica owns the saga and the basis is still what is stored.
#[derive(Clone, Debug)]
pub struct Ruling {
    /// Which saga.
    pub saga: SagaId,
    /// The run and revision that it was decided on, or `None` for a saga that did not exist.
    pub basis: Option<(RunId, i64)>,
    /// To be sent.
    pub messages: Vec<Message>,
    /// The messages that led to it.
    pub heard: Vec<(Arc<dyn Origin>, Verdict)>,
}

/// The saga's run, once a notice's effect is durable.
pub type Verdict = Result<RunId, Miss>;

/// Why a notice had no effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Miss {
    /// No saga has its key.
    NotFound,
    /// The saga did not take it.
    Refused(Refusal),
    /// The replica cannot run the saga, for this reason.
    Unrunnable(String),
    /// The replica stopped first, perhaps after its commit.
    Dropped,
}

impl Miss {
    pub(crate) fn explain(self, saga: SagaRef) -> Error {
        match self {
            Self::NotFound => Error::NotFound(saga),
            Self::Refused(refusal) => Error::Refused { saga, refusal },
            Self::Unrunnable(reason) => Error::Unrunnable { saga, reason },
            Self::Dropped => Error::Unavailable("the orchestrator was interrupted".into()),
        }
    }
}
