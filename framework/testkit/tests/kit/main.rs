//! The state machine, proved through the kit, and the kit itself.

mod builder;
mod choreography;
mod control;
mod decoders;
mod explorer;
mod failures;
mod limits;
mod order;
mod races;
mod random;
mod time;
mod toy;
