//! Jobwick runs background jobs as WebAssembly plugins, on SQS or an embedded queue.
//!
//! A Rust program enqueues through [`Client`]. The other modules are public for the binary, the
//! tests and the benchmarks, and may change in any release.

mod client;

pub use client::{Client, Job};

#[doc(hidden)]
pub mod admin;
#[doc(hidden)]
pub mod app;
mod author;
#[doc(hidden)]
pub mod backend;
mod batcher;
#[doc(hidden)]
pub mod bundle;
#[doc(hidden)]
pub mod channels;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod engine;
mod files;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod job;
#[doc(hidden)]
pub mod lambda;
#[doc(hidden)]
pub mod limits;
mod logging;
#[doc(hidden)]
pub mod outbound;
#[doc(hidden)]
pub mod random;
#[doc(hidden)]
pub mod redact;
mod resources;
#[doc(hidden)]
pub mod routes;
#[doc(hidden)]
pub mod sandbox;
mod sdk;
mod table;
mod telemetry;
mod terminal;
#[doc(hidden)]
pub mod time;
mod tls;
mod web;
#[doc(hidden)]
pub mod worker;
