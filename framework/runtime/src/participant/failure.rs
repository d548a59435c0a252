use std::error::Error;
use std::fmt::Write;

use amends_core::Never;
use amends_core::message::{Fault, FaultKind};

type Source = Box<dyn Error + Send + Sync>;

/// Why a handler did not do its work.
///
/// `?` works on sqlx's errors, on ours and on I/O errors. For any other, say which kind it is:
/// `.map_err(Failure::transient)?`. Nothing becomes a rejection unless you write it as one.
#[derive(Debug)]
pub enum Failure<R = Never> {
    /// The business says no. The answer is final, and a transactional handler's writes are discarded.
    Rejected(R),
    /// It may work later. The orchestrator tries again, with backoff.
    Transient(Source),
    /// It will not work until someone mends something. The saga stalls.
    Bug(Source),
}

impl<R> Failure<R> {
    /// A [`Failure::Transient`], from an error or a text.
    pub fn transient(error: impl Into<Source>) -> Self {
        Self::Transient(error.into())
    }

    /// A [`Failure::Bug`], from an error or a text.
    pub fn bug(error: impl Into<Source>) -> Self {
        Self::Bug(error.into())
    }

    /// The rejection, or else what to report.
    pub(super) fn into_rejection(self) -> Result<R, Fault> {
        let (kind, error) = match self {
            Self::Rejected(rejection) => return Ok(rejection),
            Self::Transient(error) => (FaultKind::Transient, error),
            Self::Bug(error) => (FaultKind::Bug, error),
        };
        let mut reason = error.to_string();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()).take(8) {
            if !reason.contains(&cause.to_string()) {
                _ = write!(reason, ": {cause}");
            }
        }
        Err(Fault::new(kind, reason))
    }
}

impl<R> From<std::io::Error> for Failure<R> {
    fn from(error: std::io::Error) -> Self {
        Self::transient(error)
    }
}

impl<R> From<crate::Error> for Failure<R> {
    fn from(error: crate::Error) -> Self {
        match error {
            crate::Error::Transaction(error) => error.into(),
            crate::Error::Unavailable(_) | crate::Error::ShutDown => Self::transient(error),
            _ => Self::bug(error),
        }
    }
}

/// A lost connection, a deadlock or a busy database is transient. A wrong query, a broken
/// constraint or a row that is not there is a bug.
impl<R> From<sqlx::Error> for Failure<R> {
    fn from(error: sqlx::Error) -> Self {
        if is_passing(&error) { Self::transient(error) } else { Self::bug(error) }
    }
}

fn is_passing(error: &sqlx::Error) -> bool {
    use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls, WorkerCrashed};
    let code = match error {
        Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed => return true,
        Database(error) => error.code().unwrap_or_default(),
        _ => return false,
    };
    if code.len() == 5 {
        // SQLSTATE: connection, read-only, idle too long, deadlock, resources, locks, shutdown, I/O.
        let passing = ["08", "25006", "25P03", "40", "53", "55P03", "57", "58"];
        passing.iter().any(|class| code.starts_with(class))
    } else {
        // SQLite: busy, locked, out of memory, interrupted, I/O, full, cannot open, protocol.
        code.parse::<u32>().is_ok_and(|code| [5, 6, 7, 9, 10, 13, 14, 15].contains(&(code & 0xff)))
    }
}
