//! Links a JavaScript or Python plugin statically, so that a fresh instance of it is cheap.
//!
//! The languages' tools leave a dozen core modules that are linked anew for each instance: thousands
//! of imports are looked up by name, and thousands of function pointers are written to a table. That
//! costs several times as much as a small job. So the build does it once, and leaves two modules:
//!
//! - the *snapshot*, with the memory and all else that differs from one build to the next;
//! - the *engine*, with all the code. Its bytes stay the same, so it is compiled only once.

mod component;
mod engine;
mod program;
mod snapshot;
#[cfg(test)]
mod tests;

use anyhow::Result;
use wasm_encoder::{Component, ComponentSectionId, RawSection};
use wasmparser::Payload;

use crate::sandbox::sections;

/// Fails if the plugin has a shape that the usual tools do not give it. It then runs as it is.
pub fn link(plugin: &[u8]) -> Result<Vec<u8>> {
    let sections = sections(plugin)?;
    if sections.iter().any(|(section, _)| matches!(section, Payload::ModuleSection { .. })) {
        return component::link(plugin);
    }
    // JavaScript's tool wraps the plugin, together with a small stub.
    let is_nested = |raw: &RawSection| raw.id == ComponentSectionId::Component as u8;
    let nested = sections.iter().map(|(_, raw)| raw).filter(|raw| is_nested(raw));
    let largest = nested.map(|raw| raw.data.len()).max();
    let mut wrapper = Component::new();
    for (_, raw) in &sections {
        if is_nested(raw) && Some(raw.data.len()) == largest {
            wrapper.section(&RawSection { id: raw.id, data: &component::link(raw.data)? });
        } else {
            wrapper.section(raw);
        }
    }
    Ok(wrapper.finish())
}
