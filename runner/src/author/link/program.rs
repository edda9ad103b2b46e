//! What a component's core modules add up to, once each import has found its definition.
//!
//! No module may have a start function. So instantiating them runs no code, and can be done here.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use wasmparser::{
    ConstExpr, DataKind, ElementItems, ElementKind, ExternalKind, FuncType, FunctionBody,
    KnownCustom, MemoryType, Name, Operator, Parser, Payload, TableInit, TableType, TypeRef,
    Validator, WasmFeatures,
};

/// The engine renumbers the instructions of these proposals, and would miss those of any other.
const FEATURES: WasmFeatures =
    WasmFeatures::WASM2.union(WasmFeatures::EXTENDED_CONST).union(WasmFeatures::TAIL_CALL);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Func {
    /// The component supplies it. They are numbered in the order of their definitions.
    Host(u32),
    /// A place in [`Program::functions`].
    Defined(usize),
}

/// What an instance can export. A number is a place in one of the program's lists.
#[derive(Debug, Clone, Copy)]
pub enum Item {
    Func(Func),
    Table(usize),
    Global(usize),
    Memory,
}

pub type Exports<'a> = HashMap<&'a str, Item>;

/// What the numbers in one module's code stand for.
#[derive(Default)]
pub struct Scope {
    pub types: Vec<FuncType>,
    pub funcs: Vec<Func>,
    pub tables: Vec<usize>,
    pub globals: Vec<usize>,
}

pub struct Function<'a> {
    /// A place in [`Program::scopes`].
    pub scope: usize,
    pub signature: FuncType,
    pub body: FunctionBody<'a>,
    pub name: Option<&'a str>,
}

pub struct Table {
    pub limits: TableType,
    pub elements: BTreeMap<u32, Func>,
}

#[derive(Default)]
pub struct Program<'a> {
    pub scopes: Vec<Scope>,
    pub functions: Vec<Function<'a>>,
    /// Of the host's functions that some module imports.
    pub host_signatures: BTreeMap<u32, FuncType>,
    pub tables: Vec<Table>,
    /// Their first values.
    pub globals: Vec<i32>,
    pub memory: Option<MemoryType>,
    /// Each piece with its address.
    pub data: Vec<(i32, &'a [u8])>,
}

impl Scope {
    fn item(&self, kind: ExternalKind, index: u32) -> Result<Item> {
        let index = index as usize;
        Ok(match kind {
            ExternalKind::Func => Item::Func(self.funcs[index]),
            ExternalKind::Table => Item::Table(self.tables[index]),
            ExternalKind::Global => Item::Global(self.globals[index]),
            ExternalKind::Memory => Item::Memory,
            other => bail!("it exports a {other:?}"),
        })
    }
}

impl<'a> Program<'a> {
    /// Adds an instance of `module`. `import` finds an item by its two names.
    pub fn instantiate(
        &mut self,
        module: &'a [u8],
        import: impl Fn(&str, &str) -> Option<Item>,
    ) -> Result<Exports<'a>> {
        Validator::new_with_features(FEATURES).validate_all(module)?;
        let mut scope = Scope::default();
        let mut exports = Exports::new();
        let mut signatures = Vec::new().into_iter();
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::TypeSection(types) => {
                    scope.types = types.into_iter_err_on_gc_types().collect::<Result<_, _>>()?;
                }
                Payload::ImportSection(imports) => {
                    for wanted in imports.into_imports() {
                        let wanted = wanted?;
                        let item = import(wanted.module, wanted.name);
                        self.import(&mut scope, wanted.ty, item.context("an import is missing")?)?;
                    }
                }
                Payload::FunctionSection(types) => {
                    let places = (self.functions.len()..).take(types.count() as usize);
                    scope.funcs.extend(places.map(Func::Defined));
                    signatures = types.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter();
                }
                Payload::TableSection(tables) => {
                    for table in tables {
                        let table = table?;
                        ensure!(matches!(table.init, TableInit::RefNull), "a table is filled");
                        scope.tables.push(self.tables.len());
                        self.tables.push(Table { limits: table.ty, elements: BTreeMap::new() });
                    }
                }
                Payload::MemorySection(memories) => {
                    for memory in memories {
                        ensure!(self.memory.replace(memory?).is_none(), "it has two memories");
                    }
                }
                Payload::GlobalSection(globals) => {
                    for global in globals {
                        let value = self.evaluate(&scope, &global?.init_expr)?;
                        scope.globals.push(self.globals.len());
                        self.globals.push(value);
                    }
                }
                Payload::ExportSection(all) => {
                    for export in all {
                        let export = export?;
                        exports.insert(export.name, scope.item(export.kind, export.index)?);
                    }
                }
                Payload::ElementSection(segments) => {
                    for segment in segments {
                        self.fill_table(&scope, segment?)?;
                    }
                }
                Payload::CodeSectionEntry(body) => {
                    let signature = signatures.next().expect("the module is valid");
                    let signature = scope.types[signature as usize].clone();
                    let scope = self.scopes.len();
                    self.functions.push(Function { scope, signature, body, name: None });
                }
                Payload::DataSection(segments) => {
                    for segment in segments {
                        let segment = segment?;
                        if let DataKind::Active { offset_expr, .. } = &segment.kind {
                            self.data.push((self.evaluate(&scope, offset_expr)?, segment.data));
                        }
                    }
                }
                Payload::CustomSection(custom) => self.name_functions(&scope, custom.as_known())?,
                Payload::StartSection { .. } => bail!("a module has a start function"),
                _ => {}
            }
        }
        self.scopes.push(scope);
        Ok(exports)
    }

    fn import(&mut self, scope: &mut Scope, wanted: TypeRef, item: Item) -> Result<()> {
        match (wanted, item) {
            (TypeRef::Func(signature), Item::Func(func)) => {
                if let Func::Host(number) = func {
                    self.host_signatures.insert(number, scope.types[signature as usize].clone());
                }
                scope.funcs.push(func);
            }
            (TypeRef::Table(_), Item::Table(table)) => scope.tables.push(table),
            (TypeRef::Global(_), Item::Global(global)) => scope.globals.push(global),
            (TypeRef::Memory(_), Item::Memory) => {}
            _ => bail!("an import is of another kind than its definition"),
        }
        Ok(())
    }

    fn fill_table(&mut self, scope: &Scope, segment: wasmparser::Element) -> Result<()> {
        let ElementKind::Active { table_index, offset_expr } = segment.kind else { return Ok(()) };
        let ElementItems::Functions(funcs) = segment.items else {
            bail!("a table's elements are expressions");
        };
        let start = self.evaluate(scope, &offset_expr)?.cast_unsigned();
        let table = &mut self.tables[scope.tables[table_index.unwrap_or(0) as usize]];
        for (slot, func) in (start..).zip(funcs) {
            table.elements.insert(slot, scope.funcs[func? as usize]);
        }
        Ok(())
    }

    /// The error of a trap names its function.
    fn name_functions(&mut self, scope: &Scope, section: KnownCustom<'a>) -> Result<()> {
        let KnownCustom::Name(subsections) = section else { return Ok(()) };
        for subsection in subsections {
            let Name::Function(names) = subsection? else { continue };
            for naming in names {
                let naming = naming?;
                if let Some(Func::Defined(place)) = scope.funcs.get(naming.index as usize)
                    && let Some(function) = self.functions.get_mut(*place)
                {
                    function.name.get_or_insert(naming.name);
                }
            }
        }
        Ok(())
    }

    /// An address: a sum of constants.
    fn evaluate(&self, scope: &Scope, expression: &ConstExpr) -> Result<i32> {
        let mut sum = 0i32;
        for operator in expression.get_operators_reader() {
            sum = sum.wrapping_add(match operator? {
                Operator::I32Const { value } => value,
                Operator::GlobalGet { global_index } => {
                    self.globals[scope.globals[global_index as usize]]
                }
                Operator::I32Add | Operator::End => 0,
                other => bail!("a constant uses {other:?}"),
            });
        }
        Ok(sum)
    }

    pub fn signature(&self, func: Func) -> Result<&FuncType> {
        match func {
            Func::Defined(place) => Ok(&self.functions[place].signature),
            Func::Host(number) => self.host_signatures.get(&number).context("a function is unused"),
        }
    }
}
