//! Runs the `order-fulfillment` binary as its users do.

mod books;
mod files;
mod http;
mod process;
mod refusals;
mod runs;
mod shop;
