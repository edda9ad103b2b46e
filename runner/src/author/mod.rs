//! The author's loop: new projects and plugins, and building them.
//!
//! A plugin's source lives in a folder of its own, and is built to `plugin.wasm` in that folder.

pub mod build;
mod link;
pub mod scaffold;
pub mod upgrade;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    /// JavaScript or TypeScript
    #[value(aliases = ["javascript", "ts", "typescript"])]
    Js,
    #[value(alias = "py")]
    Python,
}

const OUTPUT: &str = "plugin.wasm";
/// The SDK is in no registry, so a project holds a copy: beside its Rust plugins, and in each
/// JavaScript one.
const SDK_FOLDER: &str = "jobwick-sdk";
