use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Store};

use super::*;

/// As the tools lay a plugin out: a module with the state, libraries that import it, and a table
/// through which the first library calls the second.
fn plugin(heap: u32, text: &str, more: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
        (import "name" (func $name (result string)))
        (core module $main
            (memory (export "memory") 1)
            (table (export "table") 4 funcref)
            (global (export "heap") (mut i32) (i32.const {heap}))
            (global (export "base") i32 (i32.const 2))
            (global (export "address") (mut i32) (i32.const 16))
            (data (i32.const 16) "{text}"))
        (core instance $main (instantiate $main))
        (core module $libc
            (import "main" "heap" (global $heap (mut i32)))
            (import "main" "table" (table 1 funcref))
            (func $never_called (global.set $heap (i32.const 0)))
            (func (export "realloc") (param i32 i32 i32 i32) (result i32)
                global.get $heap
                (global.set $heap (i32.add (global.get $heap) (local.get 3))))
            (func (export "call") (param i32) (result i32) (call_indirect (result i32) (local.get 0))))
        (core instance $libc (instantiate $libc (with "main" (instance $main))))
        (core func $name (canon lower (func $name)
            (memory (core memory $main "memory")) (realloc (core func $libc "realloc"))))
        (core module $app
            (import "host" "name" (func $name (param i32)))
            (import "libc" "call" (func $call (param i32) (result i32)))
            (import "main" "memory" (memory 1))
            (import "main" "table" (table 1 funcref))
            (import "main" "base" (global $base i32))
            (import "main" "address" (global $address (mut i32)))
            (global $second i32 (i32.add (global.get $base) (i32.const 1)))
            (elem (global.get $base) func $broken $first_byte)
            (func $broken (result i32) unreachable)
            (func $first_byte (result i32) (i32.load8_u (global.get $address)))
            (func $nothing)
            (func (export "run") (param $fail i32) (result i32)
                (call $name (i32.const 0))
                (i32.load (i32.const 0))
                (call $call (i32.sub (global.get $second) (local.get $fail)))
                (block (param i32 i32) (result i32) i32.add))
            {more})
        (core instance $app (instantiate $app
            (with "host" (instance (export "name" (func $name))))
            (with "libc" (instance $libc))
            (with "main" (instance $main))))
        (func (export "run") (param "fail" bool) (result u32) (canon lift (core func $app "run"))))"#
    );
    wat::parse_str(text).unwrap()
}

/// Calls `run` twice on one instance.
fn run(plugin: &[u8], fail: bool) -> wasmtime::Result<[u32; 2]> {
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    linker.root().func_wrap("name", |_, (): ()| Ok(("seven b".to_owned(),)))?;
    let mut store = Store::new(&engine, ());
    let instance = linker.instantiate(&mut store, &Component::from_binary(&engine, plugin)?)?;
    let run = instance.get_typed_func::<(bool,), (u32,)>(&mut store, "run")?;
    Ok([run.call(&mut store, (fail,))?.0, run.call(&mut store, (fail,))?.0])
}

fn modules(plugin: &[u8]) -> Vec<&[u8]> {
    let all = sections(plugin).unwrap().into_iter();
    all.filter(|(section, _)| matches!(section, Payload::ModuleSection { .. }))
        .map(|(_, raw)| raw.data)
        .collect()
}

#[test]
fn a_linked_plugin_gives_the_same_answers_and_names_its_traps() {
    let unlinked = plugin(1000, "A", "");
    let linked = link(&unlinked).unwrap();
    // Where the host's text was put, and the first byte of the data.
    assert_eq!(run(&unlinked, false).unwrap(), [1000 + 65, 1007 + 65]);
    assert_eq!(run(&linked, false).unwrap(), [1000 + 65, 1007 + 65]);
    assert!(format!("{:?}", run(&linked, true).unwrap_err()).contains("broken"));
}

#[test]
fn two_builds_differ_only_in_their_snapshots() {
    let (one, other) = (link(&plugin(1000, "A", "")), link(&plugin(2000, "B", "")));
    let (one, other) = (one.unwrap(), other.unwrap());
    let (ones, others) = (modules(&one), modules(&other));
    assert_eq!((ones.len(), ones[0] == others[0], ones[1] == others[1]), (2, false, true));
    assert_eq!(run(&other, false).unwrap(), [2000 + 66, 2007 + 66]);
}

#[test]
fn what_cannot_be_linked_ahead_is_refused() {
    for (more, reason) in [
        ("(start $nothing)", "start function"),
        ("(global i64 (i64.const 1))", "a constant uses"),
        ("(data \"a\") (func $late (data.drop 0)) (elem (i32.const 0) func $late)", "DataDrop"),
    ] {
        let error = link(&plugin(1000, "A", more)).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
