//! Jobwick runs background jobs as WebAssembly plugins, on SQS, PostgreSQL, Redis or an embedded
//! queue.
//!
//! A Rust program enqueues through [`Client`], or through the lighter crate `jobwick-client`. The
//! other modules are public for the binary, the tests and the benchmarks, and may change in any
//! release.

mod client;

pub use client::Client;
pub use jobwick_client::Job;
#[doc(hidden)]
pub use jobwick_core::{backend, blobs, config, engine, job, limits, random, redact, routes, time};

use jobwick_core::{batcher, files, net, resources, tls};

#[doc(hidden)]
pub mod admin;
#[doc(hidden)]
pub mod app;
mod author;
#[doc(hidden)]
pub mod bundle;
#[doc(hidden)]
pub mod channels;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod input;
#[doc(hidden)]
pub mod lambda;
mod links;
mod logging;
#[doc(hidden)]
pub mod outbound;
#[doc(hidden)]
pub mod sandbox;
mod sdk;
mod table;
mod telemetry;
mod terminal;
mod web;
#[doc(hidden)]
pub mod worker;
