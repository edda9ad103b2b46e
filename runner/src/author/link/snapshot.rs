//! Writes the module that holds a program's memory, and the first values of its variables.
//!
//! The engine imports the host's functions, and those need the engine's allocator. To break that
//! cycle, this module exports a stand-in for each allocator, which calls through a table that the
//! engine fills.

use anyhow::{Context, Result};
use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, ExportKind, ExportSection, Function, FunctionSection,
    GlobalSection, GlobalType, MemorySection, MemoryType, Module, RefType, TableSection, TableType,
    TypeSection, ValType,
};

use super::program::Program;

pub const MEMORY: &str = "memory";
pub const ALLOCATORS: &str = "allocators";
pub const FIRST_VALUE: GlobalType =
    GlobalType { val_type: ValType::I32, mutable: false, shared: false };

pub fn allocator_name(place: usize) -> String {
    format!("allocator{place}")
}

pub fn variable_name(place: usize) -> String {
    format!("variable{place}")
}

pub fn allocator_table(count: usize) -> TableType {
    let size = count as u64;
    let element_type = RefType::FUNCREF;
    TableType { element_type, table64: false, minimum: size, maximum: Some(size), shared: false }
}

/// `variables` are the globals that the engine's code changes.
pub fn write(program: &Program, variables: &[usize], allocators: usize) -> Result<Module> {
    let mut exports = ExportSection::new();

    // That of `cabi_realloc`: an old address and size, an alignment and a new size.
    let mut types = TypeSection::new();
    types.ty().function([ValType::I32; 4], [ValType::I32]);
    let mut functions = FunctionSection::new();
    let mut code = CodeSection::new();
    for place in 0..allocators {
        let mut stand_in = Function::new([]);
        let mut body = stand_in.instructions();
        body.local_get(0).local_get(1).local_get(2).local_get(3);
        body.i32_const(place as i32).call_indirect(0, 0).end();
        functions.function(0);
        code.function(&stand_in);
        exports.export(&allocator_name(place), ExportKind::Func, place as u32);
    }
    let mut tables = TableSection::new();
    tables.table(allocator_table(allocators));
    exports.export(ALLOCATORS, ExportKind::Table, 0);

    let mut memories = MemorySection::new();
    memories.memory(MemoryType::from(program.memory.context("it has no memory")?));
    exports.export(MEMORY, ExportKind::Memory, 0);
    let mut data = DataSection::new();
    for (address, bytes) in &program.data {
        data.active(0, &ConstExpr::i32_const(*address), bytes.iter().copied());
    }

    let mut globals = GlobalSection::new();
    for (place, global) in variables.iter().enumerate() {
        globals.global(FIRST_VALUE, &ConstExpr::i32_const(program.globals[*global]));
        exports.export(&variable_name(place), ExportKind::Global, place as u32);
    }

    let mut module = Module::new();
    module.section(&types).section(&functions).section(&tables).section(&memories);
    module.section(&globals).section(&exports).section(&code).section(&data);
    Ok(module)
}
