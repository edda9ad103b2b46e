//! Writes a component again, with the snapshot and the engine in place of its core modules.
//!
//! Its types, imports and exports keep their order, and so their numbers. Its core functions become,
//! in this order: the stand-ins for the allocators, the host's functions, and the engine's exports.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use wasm_encoder::reencode::{ReencodeComponent, RoundtripReencoder};
use wasm_encoder::{
    Alias, CanonicalFunctionSection, Component, ComponentAliasSection, ExportKind, InstanceSection,
    Module, ModuleArg, ModuleSection, RawSection,
};
use wasmparser::{
    CanonicalFunction, CanonicalOption, ComponentAlias, ComponentOuterAliasKind, ComponentType,
    ExternalKind, Instance, Payload,
};

use super::engine::{self, Engine};
use super::program::{Exports, Func, Item, Program};
use super::snapshot;
use crate::sandbox::sections;

/// The numbers of the new core instances.
const SNAPSHOT: u32 = 0;
const HOST: u32 = 1;
const ENGINE: u32 = 2;

/// What stays of the component.
enum Part<'a> {
    Section(RawSection<'a>),
    Alias(Alias<'a>),
    Canonical(CanonicalFunction),
}

/// The old component's core items by their numbers, and what its functions need of the program.
#[derive(Default)]
struct Reading<'a> {
    program: Program<'a>,
    modules: Vec<&'a [u8]>,
    instances: Vec<Exports<'a>>,
    funcs: Vec<Func>,
    tables: Vec<Item>,
    globals: Vec<Item>,
    host_funcs: u32,
    /// The functions that the component calls, and those that the host's functions allocate with.
    entries: IndexSet<Func>,
    allocators: IndexSet<Func>,
    parts: Vec<Part<'a>>,
}

pub fn link(component: &[u8]) -> Result<Vec<u8>> {
    let mut reading = Reading::default();
    for (section, raw) in sections(component)? {
        reading.section(section, raw)?;
    }
    reading.write()
}

impl<'a> Reading<'a> {
    fn section(&mut self, section: Payload<'a>, raw: RawSection<'a>) -> Result<()> {
        match section {
            Payload::ModuleSection { .. } => self.modules.push(raw.data),
            Payload::InstanceSection(all) => {
                all.into_iter().try_for_each(|instance| self.instance(instance?))?;
            }
            Payload::ComponentAliasSection(all) => {
                all.into_iter().try_for_each(|alias| self.alias(alias?))?;
            }
            Payload::ComponentCanonicalSection(all) => {
                all.into_iter().try_for_each(|function| self.canonical(function?))?;
            }
            Payload::ComponentTypeSection(all) => {
                for defined in all {
                    let has_destructor =
                        matches!(defined?, ComponentType::Resource { dtor: Some(_), .. });
                    ensure!(!has_destructor, "it defines a resource");
                }
                self.parts.push(Part::Section(raw));
            }
            Payload::CoreTypeSection(_) => bail!("it has core types"),
            // It names items by their old numbers.
            Payload::CustomSection(custom) if custom.name() == "component-name" => {}
            _ => self.parts.push(Part::Section(raw)),
        }
        Ok(())
    }

    fn instance(&mut self, instance: Instance<'a>) -> Result<()> {
        let exports = match instance {
            Instance::Instantiate { module_index, args } => {
                let module = self.modules.get(module_index as usize).context("it imports code")?;
                let import = |instance: &str, name: &str| {
                    let argument = args.iter().find(|argument| argument.name == instance)?;
                    self.instances.get(argument.index as usize)?.get(name).copied()
                };
                self.program.instantiate(module, import)?
            }
            Instance::FromExports(exports) => {
                let named = |export: &wasmparser::Export<'a>| {
                    Ok((export.name, self.item(export.kind, export.index)?))
                };
                exports.iter().map(named).collect::<Result<_>>()?
            }
        };
        self.instances.push(exports);
        Ok(())
    }

    fn item(&self, kind: ExternalKind, index: u32) -> Result<Item> {
        let found = match kind {
            ExternalKind::Func => Some(Item::Func(self.func(index)?)),
            ExternalKind::Table => self.tables.get(index as usize).copied(),
            ExternalKind::Global => self.globals.get(index as usize).copied(),
            ExternalKind::Memory => Some(Item::Memory),
            _ => None,
        };
        found.context("it passes on an unknown item")
    }

    fn func(&self, index: u32) -> Result<Func> {
        self.funcs.get(index as usize).copied().context("it names an unknown function")
    }

    fn alias(&mut self, alias: ComponentAlias<'a>) -> Result<()> {
        match alias {
            ComponentAlias::CoreInstanceExport { instance_index, name, .. } => {
                let exports = self.instances.get(instance_index as usize);
                match *exports.and_then(|all| all.get(name)).context("an export is missing")? {
                    Item::Func(func) => self.funcs.push(func),
                    table @ Item::Table(_) => self.tables.push(table),
                    global @ Item::Global(_) => self.globals.push(global),
                    Item::Memory => {}
                }
            }
            ComponentAlias::Outer { kind: ComponentOuterAliasKind::CoreModule, .. } => {
                bail!("it takes code from an outer component")
            }
            _ => self.parts.push(Part::Alias(RoundtripReencoder.component_alias(alias)?)),
        }
        Ok(())
    }

    fn canonical(&mut self, function: CanonicalFunction) -> Result<()> {
        match &function {
            CanonicalFunction::Lift { core_func_index, options, .. } => {
                for index in options.iter().filter_map(function_in).chain([*core_func_index]) {
                    self.entries.insert(self.func(index)?);
                }
            }
            CanonicalFunction::Lower { options, .. } => {
                for index in options.iter().filter_map(function_in) {
                    self.allocators.insert(self.func(index)?);
                }
                self.add_host_func()?;
            }
            CanonicalFunction::ResourceDrop { .. } => self.add_host_func()?,
            other => bail!("it uses {other:?}"),
        }
        self.parts.push(Part::Canonical(function));
        Ok(())
    }

    fn add_host_func(&mut self) -> Result<()> {
        // The engine is instantiated just before its first export is needed.
        ensure!(self.entries.is_empty(), "it imports a function after it has exported one");
        self.funcs.push(Func::Host(self.host_funcs));
        self.host_funcs += 1;
        Ok(())
    }

    fn write(&self) -> Result<Vec<u8>> {
        let entries = Vec::from_iter(self.entries.iter().copied());
        let allocators = Vec::from_iter(self.allocators.iter().copied());
        for func in entries.iter().chain(&allocators) {
            self.program.signature(*func)?;
        }
        let engine = Engine::new(&self.program, &entries, &allocators)?;
        let snapshot = snapshot::write(&self.program, &engine.variables, allocators.len())?;
        let mut engine = Some(engine.write()?);

        let mut component = Component::new();
        self.add_snapshot(&mut component, &snapshot);
        for part in &self.parts {
            match part {
                Part::Section(raw) => component.section(raw),
                Part::Alias(alias) => component.section(ComponentAliasSection::new().alias(*alias)),
                Part::Canonical(function) => {
                    if matches!(function, CanonicalFunction::Lift { .. })
                        && let Some(engine) = engine.take()
                    {
                        self.add_engine(&mut component, &engine);
                    }
                    component.section(&self.renumbered(function)?)
                }
            };
        }
        Ok(component.finish())
    }

    fn add_snapshot(&self, component: &mut Component, module: &Module) {
        let mut instances = InstanceSection::new();
        instances.instantiate::<_, &str>(0, []);
        let mut aliases = ComponentAliasSection::new();
        aliases.alias(export_of(SNAPSHOT, ExportKind::Memory, snapshot::MEMORY));
        for place in 0..self.allocators.len() {
            aliases.alias(export_of(SNAPSHOT, ExportKind::Func, &snapshot::allocator_name(place)));
        }
        component.section(&ModuleSection(module)).section(&instances).section(&aliases);
    }

    fn add_engine(&self, component: &mut Component, module: &Module) {
        let first = self.allocators.len() as u32;
        let export = |number: &u32| (number.to_string(), ExportKind::Func, first + number);
        let mut instances = InstanceSection::new();
        instances.export_items(self.program.host_signatures.keys().map(export));
        let imports = [(engine::HOST, HOST), (engine::SNAPSHOT, SNAPSHOT)];
        instances.instantiate(1, imports.map(|(name, from)| (name, ModuleArg::Instance(from))));
        let mut aliases = ComponentAliasSection::new();
        for place in 0..self.entries.len() {
            aliases.alias(export_of(ENGINE, ExportKind::Func, &place.to_string()));
        }
        component.section(&ModuleSection(module)).section(&instances).section(&aliases);
    }

    fn renumbered(&self, function: &CanonicalFunction) -> Result<CanonicalFunctionSection> {
        let place_in = |list: &IndexSet<Func>, old: u32| {
            list.get_index_of(&self.funcs[old as usize]).expect("it was listed") as u32
        };
        let allocator = |old| place_in(&self.allocators, old);
        let entry =
            |old| self.allocators.len() as u32 + self.host_funcs + place_in(&self.entries, old);
        let mut section = CanonicalFunctionSection::new();
        match function {
            CanonicalFunction::Lift { core_func_index, type_index, options } => {
                section.lift(entry(*core_func_index), *type_index, with_functions(options, entry)?)
            }
            CanonicalFunction::Lower { func_index, options } => {
                section.lower(*func_index, with_functions(options, allocator)?)
            }
            CanonicalFunction::ResourceDrop { resource } => section.resource_drop(*resource),
            _ => unreachable!("no other is kept"),
        };
        Ok(section)
    }
}

fn export_of(instance: u32, kind: ExportKind, name: &str) -> Alias<'_> {
    Alias::CoreInstanceExport { instance, kind, name }
}

fn function_in(option: &CanonicalOption) -> Option<u32> {
    match option {
        CanonicalOption::Realloc(index) | CanonicalOption::PostReturn(index) => Some(*index),
        _ => None,
    }
}

fn with_functions(
    options: &[CanonicalOption],
    renumber: impl Fn(u32) -> u32,
) -> Result<Vec<wasm_encoder::CanonicalOption>> {
    use wasm_encoder::CanonicalOption as New;
    let convert = |option: &CanonicalOption| match *option {
        CanonicalOption::UTF8 => Ok(New::UTF8),
        CanonicalOption::Memory(_) => Ok(New::Memory(0)),
        CanonicalOption::Realloc(old) => Ok(New::Realloc(renumber(old))),
        CanonicalOption::PostReturn(old) => Ok(New::PostReturn(renumber(old))),
        other => bail!("it uses the option {other:?}"),
    };
    options.iter().map(convert).collect()
}
