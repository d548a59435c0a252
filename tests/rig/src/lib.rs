//! Runs Amends in several processes on real servers, and does harm to both.
//!
//! The driver opens a [`Site`], and starts a [`Fleet`] of [nodes](node) on it. A [`Load`] gives them
//! sagas, and keeps the record of which starts were accepted. At the end the [`checker`] holds that
//! record against the participants' [`ledger`].

pub mod chaos;
pub mod checker;
pub mod ledger;
pub mod node;
pub mod overload;
pub mod protocol;

mod faults;
mod fleet;
mod load;
mod pairing;
mod process;
mod site;
mod workload;

pub use fleet::Fleet;
pub use load::Load;
pub use pairing::{Link, PAIRINGS, Pairing};
pub use process::Process;
pub use rustix::process::Signal;
pub use site::Site;
pub use workload::order::{Effect, Fate, Order, Step, Via};

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("no holder of the lock has panicked")
}
