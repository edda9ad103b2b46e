//! Jobwick runs background jobs as WebAssembly plugins, on SQS or an embedded queue.
//!
//! A Rust program enqueues through [`Client`]. The other modules are public for the binary, the
//! tests and the benchmarks, and may change in any release.

mod client;

pub use client::{Client, Job};

#[doc(hidden)]
pub mod app;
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
mod lambda;
#[doc(hidden)]
pub mod limits;
mod outbound;
#[doc(hidden)]
pub mod redact;
#[doc(hidden)]
pub mod sandbox;
mod table;
mod terminal;
#[doc(hidden)]
pub mod time;
#[doc(hidden)]
pub mod worker;
