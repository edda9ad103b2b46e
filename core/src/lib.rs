//! The config, the engine and the backends, which Jobwick's runner and `jobwick-client` share.
//! Each backend is behind a feature of its name. Anything here may change in any release.

pub mod backend;
pub mod batcher;
pub mod blobs;
pub mod config;
pub mod engine;
pub mod files;
pub mod job;
pub mod limits;
#[cfg(feature = "embedded")]
pub mod migration;
pub mod net;
#[cfg(feature = "postgres")]
pub mod postgres;
pub mod random;
pub mod redact;
pub mod resources;
pub mod routes;
pub mod time;
pub mod tls;
