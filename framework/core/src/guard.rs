//! Keeps a panic in a user's code to the saga that met it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Unwinds to [`guard`] with a reason, where a signature has no room for an error.
struct Abandon(String);

/// Runs `work`, and gives its panic as an error.
pub fn guard<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(describe(&*panic)))
}

/// What a panic said.
pub fn describe(panic: &(dyn Any + Send)) -> String {
    if let Some(Abandon(reason)) = panic.downcast_ref() {
        return reason.clone();
    }
    let text = panic.downcast_ref::<String>().map(String::as_str);
    format!("panicked: {}", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message"))
}

pub(crate) fn abandon(reason: String) -> ! {
    resume_unwind(Box::new(Abandon(reason)))
}
