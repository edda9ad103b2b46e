//! Compiles a language's engine apart from the plugin that holds it.
//!
//! CPython or QuickJS is nearly all of such a plugin's code, and is the same in every build; only
//! the snapshot differs. Compiled code is cached by the whole input, so each large module is taken
//! out of the component and given back to it as an import. A rebuilt plugin then loads at once,
//! and plugins share one copy of the engine.

use std::collections::HashMap;

use anyhow::Result;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasm_encoder::{
    Alias, Component, ComponentAliasSection, ComponentImportSection, ComponentOuterAliasKind,
    ComponentTypeRef, CoreTypeSection, EntityType, GlobalType, MemoryType, ModuleType,
    NestedComponentSection, RawSection, RefType, TableType, ValType,
};
use wasmparser::{Chunk, Parser, Payload};
use wasmtime::{Engine, ExternType, HeapType, Module, Mutability};

use super::files;
use crate::limits::KIB;

/// Every name under which a module is imported starts with this.
pub(super) const PREFIX: &str = "jobwick-code-n";
const LARGE: usize = 128 * KIB;
const MOST_KEPT: usize = 32;

/// The modules that this process has compiled, by their hashes.
#[derive(Default)]
pub(super) struct SharedCode(Mutex<HashMap<[u8; 32], Module>>);

pub(super) struct Split {
    pub component: Vec<u8>,
    /// What the component now imports, by name.
    pub modules: Vec<(String, Module)>,
}

/// The outermost component, as it is written again.
struct Splitter<'a> {
    shared: &'a SharedCode,
    engine: &'a Engine,
    root: Component,
    modules: Vec<(String, Module)>,
}

impl Splitter<'_> {
    /// Makes the root import `wasm`, if it is an engine. Returns how many it imported before.
    fn import(&mut self, wasm: &[u8]) -> Result<Option<u32>> {
        if !is_engine(wasm) {
            return Ok(None);
        }
        let module = self.shared.compile(self.engine, wasm)?;
        let Some(shape) = module_type(&module) else { return Ok(None) };
        let index = self.modules.len() as u32;
        let name = format!("{PREFIX}{index}");
        let mut types = CoreTypeSection::new();
        types.ty().module(&shape);
        let mut imports = ComponentImportSection::new();
        imports.import(&*name, ComponentTypeRef::Module(index));
        self.root.section(&types).section(&imports);
        self.modules.push((name, module));
        Ok(Some(index))
    }

    /// Writes a component that the root wraps, taking its engine from the root.
    fn add_wrapped(&mut self, component: &[u8]) -> Result<()> {
        let mut wrapped = Component::new();
        for (section, raw) in sections(component)? {
            if matches!(section, Payload::ModuleSection { .. })
                && let Some(index) = self.import(raw.data)?
            {
                let kind = ComponentOuterAliasKind::CoreModule;
                let mut aliases = ComponentAliasSection::new();
                wrapped.section(aliases.alias(Alias::Outer { kind, count: 1, index }));
            } else {
                wrapped.section(&raw);
            }
        }
        self.root.section(&NestedComponentSection(&wrapped));
        Ok(())
    }
}

impl SharedCode {
    pub fn split(&self, engine: &Engine, component: &[u8]) -> Result<Split> {
        let sections = sections(component)?;
        // An import adds a core type, and one for a wrapped component adds a module too. Neither
        // may shift the numbers of the root's own.
        let may_import = !sections.iter().any(|(section, _)| has_core_types(section));
        let only_wraps = may_import && !sections.iter().any(|(section, _)| has_modules(section));
        let mut splitter =
            Splitter { shared: self, engine, root: Component::new(), modules: Vec::new() };
        for (section, raw) in sections {
            match section {
                Payload::CustomSection(custom) if custom.name() == files::SECTION => {}
                Payload::ModuleSection { .. }
                    if may_import && splitter.import(raw.data)?.is_some() => {}
                Payload::ComponentSection { .. } if only_wraps => splitter.add_wrapped(raw.data)?,
                _ => _ = splitter.root.section(&raw),
            }
        }
        Ok(Split { component: splitter.root.finish(), modules: splitter.modules })
    }

    fn compile(&self, engine: &Engine, wasm: &[u8]) -> Result<Module> {
        let hash = Sha256::digest(wasm).into();
        // Held throughout, so that plugins which load together compile their engine once.
        let mut kept = self.0.lock();
        if let Some(module) = kept.get(&hash) {
            return Ok(module.clone());
        }
        if kept.len() >= MOST_KEPT {
            kept.clear();
        }
        let module = Module::from_binary(engine, wasm)?;
        kept.insert(hash, module.clone());
        Ok(module)
    }
}

/// The component's own sections, without those of what is nested in it.
pub fn sections(component: &[u8]) -> Result<Vec<(Payload<'_>, RawSection<'_>)>> {
    let mut parser = Parser::new(0);
    let mut rest = component;
    let mut sections = Vec::new();
    while let Chunk::Parsed { mut consumed, payload } = parser.parse(rest, true)? {
        match &payload {
            Payload::End(_) => break,
            Payload::ModuleSection { unchecked_range: nested, .. }
            | Payload::ComponentSection { unchecked_range: nested, .. } => consumed += nested.len(),
            _ => {}
        }
        rest = rest.get(consumed..).ok_or_else(|| anyhow::anyhow!(super::plugin::DAMAGED))?;
        if let Some((id, range)) = payload.as_section() {
            sections.push((payload, RawSection { id, data: &component[range] }));
        }
    }
    Ok(sections)
}

fn has_core_types(section: &Payload) -> bool {
    let is_outer = |alias| matches!(alias, Ok(wasmparser::ComponentAlias::Outer { .. }));
    match section {
        Payload::CoreTypeSection(_) => true,
        Payload::ComponentAliasSection(aliases) => aliases.clone().into_iter().any(is_outer),
        _ => false,
    }
}

fn has_modules(section: &Payload) -> bool {
    matches!(section, Payload::ModuleSection { .. } | Payload::InstanceSection(_))
}

/// A module with a memory of its own holds the snapshot, or is a whole plugin.
fn is_engine(module: &[u8]) -> bool {
    let has_memory = |part| matches!(part, Ok(Payload::MemorySection(all)) if all.count() > 0);
    module.len() >= LARGE && !Parser::new(0).parse_all(module).any(has_memory)
}

/// `None` if it uses a type that no engine needs.
fn module_type(module: &Module) -> Option<ModuleType> {
    let mut shape = ModuleType::new();
    for import in module.imports() {
        let entity = entity_type(&mut shape, import.ty())?;
        shape.import(import.module(), import.name(), entity);
    }
    for export in module.exports() {
        let entity = entity_type(&mut shape, export.ty())?;
        shape.export(export.name(), entity);
    }
    Some(shape)
}

fn entity_type(shape: &mut ModuleType, of: ExternType) -> Option<EntityType> {
    Some(match of {
        ExternType::Func(function) => {
            let parameters: Vec<_> = function.params().map(value_type).collect::<Option<_>>()?;
            let results: Vec<_> = function.results().map(value_type).collect::<Option<_>>()?;
            shape.ty().function(parameters, results);
            EntityType::Function(shape.type_count() - 1)
        }
        ExternType::Global(global) => EntityType::Global(GlobalType {
            val_type: value_type(global.content().clone())?,
            mutable: global.mutability() == Mutability::Var,
            shared: false,
        }),
        ExternType::Table(table) if matches!(table.element().heap_type(), HeapType::Func) => {
            EntityType::Table(TableType {
                element_type: RefType::FUNCREF,
                table64: table.is_64(),
                minimum: table.minimum(),
                maximum: table.maximum(),
                shared: false,
            })
        }
        ExternType::Memory(memory) => EntityType::Memory(MemoryType {
            minimum: memory.minimum(),
            maximum: memory.maximum(),
            memory64: memory.is_64(),
            shared: memory.is_shared(),
            page_size_log2: None,
        }),
        _ => return None,
    })
}

fn value_type(of: wasmtime::ValType) -> Option<ValType> {
    match of {
        wasmtime::ValType::I32 => Some(ValType::I32),
        wasmtime::ValType::I64 => Some(ValType::I64),
        wasmtime::ValType::F32 => Some(ValType::F32),
        wasmtime::ValType::F64 => Some(ValType::F64),
        wasmtime::ValType::V128 => Some(ValType::V128),
        wasmtime::ValType::Ref(_) => None,
    }
}
