//! Write a Jobwick job as one plain function.
//!
//! ```
//! use jobwick_sdk::{Context, Error};
//!
//! #[derive(serde::Deserialize)]
//! struct Receipt { order: u64, email: String }
//!
//! fn send_receipt(cx: &Context, receipt: Receipt) -> Result<(), Error> {
//!     if !receipt.email.contains('@') {
//!         return Err(Error::permanent("the address has no @"));
//!     }
//!     cx.http()
//!         .post("https://billing.example.com/receipts")
//!         .header("idempotency-key", cx.job_id())
//!         .json(&receipt.order)
//!         .send()?
//!         .error_for_status()?;
//!     Ok(())
//! }
//!
//! jobwick_sdk::export!(send_receipt);
//! # fn main() {}
//! ```
//!
//! `?` asks for a retry. A payload that does not parse fails for good and names the field.
//! Build the crate as a `cdylib` for `wasm32-wasip2`, and test it natively with
//! [`testing::Harness`].
#![warn(missing_docs)]

mod amount;
// WASI's C library frees what the host allocates with its own `free`, so it allows no other allocator.
#[cfg(all(
    feature = "arena",
    target_family = "wasm",
    target_os = "unknown",
    not(target_feature = "atomics")
))]
mod arena;
mod batch;
mod cache;
mod cells;
#[cfg(not(target_family = "wasm"))]
mod charset;
mod context;
mod enqueue;
mod error;
#[doc(hidden)]
pub mod export;
pub mod files;
pub mod http;
mod logs;
mod mail;
mod page;
mod payload;
pub mod sql;
mod steps;
#[cfg(not(target_family = "wasm"))]
pub mod testing;

#[doc(hidden)]
#[allow(unsafe_code, missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_bindings",
        default_bindings_module: "jobwick_sdk::bindings",
    });
}

pub use amount::Amount;
pub use batch::{Batch, BatchEnded, Member, NewBatch};
pub use cache::Cache;
pub use context::{Context, Level};
pub use enqueue::NewJob;
pub use error::{Error, ErrorContext};
pub use mail::Mail;
pub use page::Page;
pub use steps::{Call, Event};

#[cfg(target_family = "wasm")]
use bindings::jobwick::plugin as host;
#[cfg(not(target_family = "wasm"))]
use testing::host;
