//! Tests for sagas, with no runtime, database or broker.
//!
//! Both tools run the production state machine and inbox rules against [`Stubs`]. A [`Sim`] plays
//! one story in virtual time. [`explore()`] plays every story up to a budget of faults.
//!
//! This is code for tests: misuse, such as a command with no stub, panics.

mod explore;
mod promises;
mod sim;
mod stubs;
mod world;

pub use explore::{Counterexample, Coverage, Explorer, explore};
pub use promises::{Rule, Violation};
pub use sim::{Script, Sim};
pub use stubs::Stubs;
pub use world::{Mishap, World};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/testing.md")]
struct Manual;
