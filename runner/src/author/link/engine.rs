//! Writes all of a program's code as one module.
//!
//! Calls between the old modules become direct, and a global that never changes becomes a constant.
//! The tables are now the module's own, so Wasmtime fills each slot only when it is first used.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::ops::Range;

use anyhow::{Result, bail};
use indexmap::IndexSet;
use wasm_encoder::reencode::{self, Reencode, RoundtripReencoder};
use wasm_encoder::{
    CodeSection, ConstExpr, ElementSection, Elements, Encode, ExportKind, ExportSection,
    FunctionSection, GlobalSection, GlobalType, ImportSection, Instruction, MemoryType, Module,
    NameMap, NameSection, TableSection, TypeSection,
};
use wasmparser::{BlockType, FuncType, Operator};

use super::program::{Func, Function, Program, Scope};
use super::snapshot;

/// The two instances that the engine imports from. The host's functions go by their numbers.
pub const HOST: &str = "host";
pub const SNAPSHOT: &str = "snapshot";

/// An instruction that names something by a number, and where it is in its module.
type Reference<'a> = (Range<usize>, Operator<'a>);

pub struct Engine<'p, 'a> {
    program: &'p Program<'a>,
    /// The functions that can run, by their places in the program.
    live: BTreeMap<usize, Vec<Reference<'a>>>,
    /// The globals that those change.
    pub variables: Vec<usize>,
    /// The engine exports these, by their places in this list.
    entries: &'p [Func],
    allocators: &'p [Func],
}

impl<'p, 'a> Engine<'p, 'a> {
    pub fn new(
        program: &'p Program<'a>,
        entries: &'p [Func],
        allocators: &'p [Func],
    ) -> Result<Self> {
        let in_tables = program.tables.iter().flat_map(|table| table.elements.values());
        let mut unread: Vec<_> = in_tables.chain(entries).chain(allocators).copied().collect();
        let mut live = BTreeMap::new();
        let mut variables = BTreeSet::new();
        while let Some(func) = unread.pop() {
            let Func::Defined(place) = func else { continue };
            if live.contains_key(&place) {
                continue;
            }
            let function = &program.functions[place];
            let scope = &program.scopes[function.scope];
            let references = references_in(function)?;
            for (_, operator) in &references {
                match *operator {
                    Operator::Call { function_index } | Operator::ReturnCall { function_index } => {
                        unread.push(scope.funcs[function_index as usize]);
                    }
                    Operator::GlobalSet { global_index } => {
                        variables.insert(scope.globals[global_index as usize]);
                    }
                    _ => {}
                }
            }
            live.insert(place, references);
        }
        let variables = variables.into_iter().collect();
        Ok(Self { program, live, variables, entries, allocators })
    }

    pub fn write(&self) -> Result<Module> {
        let program = self.program;
        let hosted = program.host_signatures.keys().copied().map(Func::Host);
        let funcs = hosted.chain(self.live.keys().copied().map(Func::Defined));
        let mut numbers = Numbers {
            types: IndexSet::new(),
            funcs: funcs.zip(0..).collect(),
            variables: self.variables.iter().copied().zip(self.variables.len() as u32..).collect(),
        };

        let imports = self.imports(&mut numbers);
        let mut functions = FunctionSection::new();
        let mut code = CodeSection::new();
        let mut names = NameMap::new();
        for (place, references) in &self.live {
            let function = &program.functions[*place];
            functions.function(numbers.of_type(&function.signature));
            code.raw(&self.renumbered(function, references, &mut numbers)?);
            function.name.inspect(|name| names.append(numbers.funcs[&Func::Defined(*place)], name));
        }
        let mut tables = TableSection::new();
        for table in &program.tables {
            tables.table(RoundtripReencoder.table_type(table.limits)?);
        }
        let mut globals = GlobalSection::new();
        for first_value in 0..self.variables.len() as u32 {
            let variable = GlobalType { mutable: true, ..snapshot::FIRST_VALUE };
            globals.global(variable, &ConstExpr::global_get(first_value));
        }
        let mut exports = ExportSection::new();
        for (place, func) in self.entries.iter().enumerate() {
            exports.export(&place.to_string(), ExportKind::Func, numbers.funcs[func]);
        }
        let mut types = TypeSection::new();
        for signature in &numbers.types {
            types.ty().func_type(&RoundtripReencoder.func_type(signature.clone())?);
        }
        let mut name_section = NameSection::new();
        name_section.functions(&names);

        let mut module = Module::new();
        module.section(&types).section(&imports).section(&functions).section(&tables);
        module.section(&globals).section(&exports).section(&self.elements(&numbers));
        module.section(&code).section(&name_section);
        Ok(module)
    }

    fn imports(&self, numbers: &mut Numbers) -> ImportSection {
        let mut imports = ImportSection::new();
        for (number, signature) in &self.program.host_signatures {
            let signature = wasm_encoder::EntityType::Function(numbers.of_type(signature));
            imports.import(HOST, &number.to_string(), signature);
        }
        // The real size differs from build to build.
        let any_size = MemoryType {
            minimum: 0,
            maximum: None,
            memory64: false,
            shared: false,
            page_size_log2: None,
        };
        imports.import(SNAPSHOT, snapshot::MEMORY, any_size);
        let allocators = snapshot::allocator_table(self.allocators.len());
        imports.import(SNAPSHOT, snapshot::ALLOCATORS, allocators);
        for place in 0..self.variables.len() {
            imports.import(SNAPSHOT, &snapshot::variable_name(place), snapshot::FIRST_VALUE);
        }
        imports
    }

    fn elements(&self, numbers: &Numbers) -> ElementSection {
        let mut elements = ElementSection::new();
        let mut fill = |table: u32, start: u32, funcs: &[Func]| {
            let funcs = funcs.iter().map(|func| numbers.funcs[func]).collect();
            let start = ConstExpr::i32_const(start.cast_signed());
            elements.active(Some(table), &start, Elements::Functions(funcs));
        };
        for (place, table) in self.program.tables.iter().enumerate() {
            let slots: Vec<_> = table.elements.iter().collect();
            for run in slots.chunk_by(|(one, _), (next, _)| **one + 1 == **next) {
                let funcs: Vec<_> = run.iter().map(|(_, func)| **func).collect();
                fill(table_number(place), *run[0].0, &funcs);
            }
        }
        // Last, since Wasmtime writes out every segment after one for an imported table.
        fill(0, 0, self.allocators);
        elements
    }

    /// The function's bytes, with each reference written anew.
    fn renumbered(
        &self,
        function: &Function,
        references: &[Reference],
        numbers: &mut Numbers,
    ) -> Result<Vec<u8>> {
        let scope = &self.program.scopes[function.scope];
        let (old, start) = (function.body.as_bytes(), function.body.range().start);
        let mut new = Vec::with_capacity(old.len());
        let mut copied = 0;
        for (place, operator) in references {
            new.extend(&old[copied..place.start - start]);
            copied = place.end - start;
            let read = match *operator {
                Operator::GlobalGet { global_index } => Some(scope.globals[global_index as usize]),
                _ => None,
            };
            let instruction = match read.filter(|global| !numbers.variables.contains_key(global)) {
                Some(constant) => Instruction::I32Const(self.program.globals[constant]),
                None => Renumbering { scope, numbers }.instruction(operator.clone())?,
            };
            instruction.encode(&mut new);
        }
        new.extend(&old[copied..]);
        Ok(new)
    }
}

fn references_in<'a>(function: &Function<'a>) -> Result<Vec<Reference<'a>>> {
    use Operator::*;
    let mut references = Vec::new();
    let mut reader = function.body.get_operators_reader()?;
    while !reader.eof() {
        let (operator, start) = reader.read_with_offset()?;
        match operator {
            Call { .. }
            | ReturnCall { .. }
            | CallIndirect { .. }
            | ReturnCallIndirect { .. }
            | GlobalGet { .. }
            | GlobalSet { .. }
            | TableGet { .. }
            | TableSet { .. }
            | TableSize { .. }
            | TableGrow { .. }
            | TableFill { .. }
            | TableCopy { .. }
            | Block { blockty: BlockType::FuncType(_) }
            | Loop { blockty: BlockType::FuncType(_) }
            | If { blockty: BlockType::FuncType(_) } => {
                references.push((start..reader.original_position(), operator));
            }
            // These need segments that the engine does not keep.
            RefFunc { .. }
            | TableInit { .. }
            | ElemDrop { .. }
            | MemoryInit { .. }
            | DataDrop { .. } => bail!("its code uses {operator:?}"),
            _ => {}
        }
    }
    Ok(references)
}

/// The allocators' table is imported, and so comes first.
fn table_number(place: usize) -> u32 {
    place as u32 + 1
}

/// What the program's items are numbered in the engine.
struct Numbers {
    types: IndexSet<FuncType>,
    funcs: HashMap<Func, u32>,
    /// They follow the imports of their first values.
    variables: HashMap<usize, u32>,
}

impl Numbers {
    fn of_type(&mut self, signature: &FuncType) -> u32 {
        self.types.insert_full(signature.clone()).0 as u32
    }
}

/// From one old module's numbers to the engine's.
struct Renumbering<'r> {
    scope: &'r Scope,
    numbers: &'r mut Numbers,
}

impl Reencode for Renumbering<'_> {
    type Error = Infallible;

    fn type_index(&mut self, old: u32) -> Result<u32, reencode::Error> {
        Ok(self.numbers.of_type(&self.scope.types[old as usize]))
    }

    fn function_index(&mut self, old: u32) -> Result<u32, reencode::Error> {
        Ok(self.numbers.funcs[&self.scope.funcs[old as usize]])
    }

    fn table_index(&mut self, old: u32) -> Result<u32, reencode::Error> {
        Ok(table_number(self.scope.tables[old as usize]))
    }

    fn global_index(&mut self, old: u32) -> Result<u32, reencode::Error> {
        Ok(self.numbers.variables[&self.scope.globals[old as usize]])
    }
}
