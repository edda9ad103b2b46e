//! The wasmtime engine and linker. One place holds every setting that compiled code depends on.

use std::sync::Arc;

use anyhow::Result;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Cache, CacheConfig, Config, Enabled, Engine, PoolingAllocationConfig};

use super::attempt::Attempt;
use super::shared_code::SharedCode;
use super::{bindings, files};
use crate::limits::{self, KIB, MIB};

#[derive(Clone)]
pub struct Runtime {
    pub(super) engine: Engine,
    pub(super) linker: Arc<Linker<Attempt>>,
    pub(super) shared_code: Arc<SharedCode>,
    /// Set if it is meant for precompiled plugins.
    pub(super) precompiled_for: Option<Architecture>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    #[value(name = "x86_64")]
    X86_64,
    Arm64,
}

impl Architecture {
    pub fn of_this_machine() -> Self {
        if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 }
    }

    /// As Lambda calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "arm64",
        }
    }

    pub fn target(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-unknown-linux-gnu",
            Self::Arm64 => "aarch64-unknown-linux-gnu",
        }
    }

    /// The oldest processor that precompiled code runs on.
    pub fn baseline(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64-v2",
            Self::Arm64 => "Armv8.0",
        }
    }
}

fn settings() -> Config {
    let mut config = Config::new();
    config.consume_fuel(true).max_wasm_stack(limits::WASM_STACK).async_stack_size(4 * MIB);
    config.wasm_memory64(false).relaxed_simd_deterministic(true);
    config
}

/// Wiping pages by hand is cheaper than handing them back to the kernel. Where the kernel says which
/// ones a job has written, only those are wiped, and there is room for all that an interpreter writes.
fn kept_resident(slots: u32) -> usize {
    const LEAST: usize = 256 * KIB;
    match PoolingAllocationConfig::is_pagemap_scan_available() {
        true => (128 * MIB / slots as usize).clamp(LEAST, 2 * MIB),
        false => LEAST,
    }
}

fn pool(slots: u32) -> PoolingAllocationConfig {
    const INSTANCES: u32 = 64;
    // Each slot has room for the largest plugin, so that none can starve its neighbours.
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots).total_stacks(slots);
    pool.max_core_instances_per_component(INSTANCES).total_core_instances(slots * INSTANCES);
    pool.max_memories_per_module(limits::MEMORIES).max_memories_per_component(limits::MEMORIES);
    pool.max_tables_per_module(limits::TABLES).max_tables_per_component(limits::TABLES);
    pool.total_memories(slots * limits::MEMORIES).total_tables(slots * limits::TABLES);
    pool.table_elements(limits::TABLE_ELEMENTS).max_core_instance_size(16 * MIB);
    pool.max_component_instance_size(32 * MIB);
    pool.linear_memory_keep_resident(kept_resident(slots)).table_keep_resident(64 * KIB);
    pool.pagemap_scan(Enabled::Auto).max_unused_warm_slots(slots.min(16));
    pool
}

impl Runtime {
    /// For up to `concurrency` attempts at once, over a long life.
    pub fn pooled(concurrency: usize) -> Result<Self> {
        let mut config = settings();
        config.cache(cache());
        // Two spare slots let a plugin be loaded while all the others are busy.
        let pooled = Engine::new(config.clone().allocation_strategy(pool(concurrency as u32 + 2)));
        // A small host may refuse to map that much address space.
        Self::with(pooled.or_else(|_| Engine::new(&config))?)
    }

    /// For a few attempts.
    pub fn on_demand() -> Result<Self> {
        Self::with(Engine::new(settings().cache(cache()))?)
    }

    /// For precompiled plugins, where there is nowhere to keep a cache.
    pub fn for_bundle() -> Result<Self> {
        let precompiled_for = Some(Architecture::of_this_machine());
        Ok(Self { precompiled_for, ..Self::with(Engine::new(&settings())?)? })
    }

    fn with(engine: Engine) -> Result<Self> {
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        files::add_to_linker(&mut linker)?;
        bindings::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |attempt| attempt)?;
        Ok(Self {
            engine,
            linker: Arc::new(linker),
            shared_code: Arc::default(),
            precompiled_for: None,
        })
    }

    /// Machine code for `architecture`'s baseline, whatever this machine's processor has.
    #[allow(unsafe_code)]
    pub fn precompile(wasm: &[u8], architecture: Architecture) -> Result<Vec<u8>> {
        let mut config = settings();
        config.target(architecture.target())?;
        if architecture == Architecture::X86_64 {
            // SAFETY: this engine runs nothing, and loading checks the flags against the host.
            unsafe { config.cranelift_flag_enable(architecture.baseline()) };
        }
        Ok(Engine::new(&config)?.precompile_component(&super::plugin::as_component(wasm)?)?)
    }
}

/// In the user's own cache folder, never the project's: compiled code is trusted, and a project
/// may have come from anywhere.
fn cache() -> Option<Cache> {
    let cache = Cache::new(CacheConfig::new());
    cache.inspect_err(|error| tracing::debug!("compiled code will not be cached: {error}")).ok()
}
