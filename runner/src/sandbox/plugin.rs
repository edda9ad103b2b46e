//! Loads a plugin, and refuses with the reason a file that could not run.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wasmtime::Module;
use wasmtime::component::Component;

use super::attempt::{self, Attempt};
use super::bindings::PluginPre;
use super::files::Tree;
use super::schema::Schema;
use super::shared_code;
use super::{Entry, Runtime};
use crate::config::JobType;
use crate::job::{Json, did_you_mean};
use crate::limits;

pub(super) const DAMAGED: &str = "it is damaged or incomplete: build it again";
const HOW_TO_BUILD: &str = "build it with `jobwick build`, or as a cdylib for \
    wasm32-wasip2 that calls `jobwick_sdk::export!`";

pub struct Plugin {
    pub(super) runtime: Runtime,
    pub(super) ready: PluginPre<Attempt>,
    /// The SHA-256 of the file.
    pub hash: Arc<str>,
    pub handlers: Vec<Handler>,
    pub imports: Vec<String>,
    pub(super) tree: Arc<Tree>,
    /// It imports calls that cost no fuel and do not yield by themselves.
    pub(super) has_free_calls: bool,
}

/// A plugin that is not linked yet.
struct Compiled {
    component: Component,
    /// The parts that it shares with other plugins, by the names under which it imports them.
    modules: Vec<(String, Module)>,
    hash: String,
    tree: Tree,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Handler {
    pub name: String,
    /// A JSON Schema for the payload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<serde_json::Value>,
}

/// A core module that was built with the SDK carries what is needed to make a component of it.
pub(super) fn as_component(wasm: &[u8]) -> Result<Cow<'_, [u8]>> {
    match wasm {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => Ok(wasm.into()),
        [0, b'a', b's', b'm', ..] => {
            // The encoder panics at a section that runs past the end.
            let whole = wasmparser::Parser::new(0).parse_all(wasm).all(|part| part.is_ok());
            ensure!(whole, DAMAGED);
            let encoder = wit_component::ComponentEncoder::default().validate(true).module(wasm);
            encoder.and_then(|mut encoder| encoder.encode()).map(Cow::Owned).map_err(|error| {
                let advice = match format!("{error:#}") {
                    text if text.contains("wasi_snapshot_preview1") => {
                        "it was built for WASI preview 1: build it for wasm32-unknown-unknown or wasm32-wasip2"
                    }
                    text if text.contains("__wbindgen") => {
                        "a dependency expects a browser, through wasm-bindgen: build for wasm32-wasip2, or turn off its `js` or `wasm-bindgen` feature"
                    }
                    text if text.contains("import") => "it needs an import that Jobwick lacks",
                    _ => DAMAGED,
                };
                anyhow!("{advice} ({})", limits::shorten(&format!("{error:#}"), 400))
            })
        }
        _ => bail!("it is not a WebAssembly file: {HOW_TO_BUILD}"),
    }
}

impl Plugin {
    pub fn read(path: &Path) -> Result<Vec<u8>> {
        let file = std::fs::File::open(path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => {
                anyhow!("the file does not exist; build it, or correct the path")
            }
            _ => error.into(),
        })?;
        let most = limits::PLUGIN_FILE as u64 + 1;
        let mut wasm = Vec::with_capacity(file.metadata()?.len().min(most) as usize);
        file.take(most).read_to_end(&mut wasm)?;
        ensure!(
            wasm.len() <= limits::PLUGIN_FILE,
            "it is larger than {}",
            limits::bytes(limits::PLUGIN_FILE)
        );
        Ok(wasm)
    }

    pub fn hash(wasm: &[u8]) -> String {
        hex::encode(Sha256::digest(wasm))
    }

    pub async fn load(runtime: &Runtime, path: &Path) -> Result<Arc<Self>> {
        let file = path.to_owned();
        let load = async {
            let wasm = tokio::task::spawn_blocking(move || Self::read(&file)).await??;
            Self::compile(runtime, wasm.into()).await
        };
        load.await.with_context(|| format!("cannot load {}", path.display()))
    }

    pub async fn compile(runtime: &Runtime, wasm: Bytes) -> Result<Arc<Self>> {
        let Runtime { engine, shared_code, .. } = runtime.clone();
        let compile = move || {
            let split = shared_code.split(&engine, &as_component(&wasm)?)?;
            anyhow::Ok(Compiled {
                component: Component::from_binary(&engine, &split.component)?,
                modules: split.modules,
                hash: Self::hash(&wasm),
                tree: Tree::of(&wasm)?,
            })
        };
        Self::link(runtime, tokio::task::spawn_blocking(compile).await??).await
    }

    /// `code` must have come from the release store.
    #[allow(unsafe_code)]
    pub(super) async fn from_released_code(
        runtime: &Runtime,
        code: &[u8],
        wasm: &[u8],
        hash: String,
    ) -> Result<Arc<Self>> {
        // SAFETY: only a deployer can write there, and the code has passed its checksum. Wasmtime
        // refuses code from another version, or for features that this processor lacks.
        let component = unsafe { Component::deserialize(&runtime.engine, code) }?;
        let tree = Tree::of(wasm)?;
        Self::link(runtime, Compiled { component, modules: Vec::new(), hash, tree }).await
    }

    /// `path` must lie in the bundle that this process was started from, beside its .wasm file.
    #[allow(unsafe_code)]
    pub async fn load_precompiled(
        runtime: &Runtime,
        path: &Path,
        hash: String,
    ) -> Result<Arc<Self>> {
        // SAFETY: whoever can write the bundle can replace the runner itself. Wasmtime refuses
        // code from another version, or for features that this processor lacks.
        let component = unsafe { Component::deserialize_file(&runtime.engine, path) }?;
        let tree = Tree::in_file(path.with_extension("wasm"));
        Self::link(runtime, Compiled { component, modules: Vec::new(), hash, tree }).await
    }

    async fn link(runtime: &Runtime, compiled: Compiled) -> Result<Arc<Self>> {
        #[derive(Deserialize)]
        struct Description {
            handlers: Vec<Handler>,
        }
        let Compiled { component, modules, hash, tree } = compiled;
        let tree = Arc::new(tree);
        let mut linker = Cow::Borrowed(&*runtime.linker);
        for (name, module) in &modules {
            linker.to_mut().root().module(name, module)?;
        }
        let linked = linker.instantiate_pre(&component).map_err(|error| {
            anyhow!("it needs an import that this Jobwick lacks; upgrade Jobwick, or build without it ({error:#})")
        })?;
        let ready = PluginPre::new(linked)
            .map_err(|_| anyhow!("it is not a Jobwick plugin: {HOW_TO_BUILD}"))?;
        let described = attempt::describe(&ready, tree.clone())
            .await
            .context("it failed to list its handlers")?;
        let Description { handlers } =
            serde_json::from_str(&described).context("its `describe` is not valid")?;
        ensure!(!handlers.is_empty(), "it has no handler");
        let shape = component.component_type();
        let names = shape.imports(&runtime.engine).map(|(name, _)| name.to_owned());
        let imports: Vec<_> = names.filter(|name| !name.starts_with(shared_code::PREFIX)).collect();
        let is_free = |name: &String| name.starts_with("wasi:") || name.contains("/builtins@");
        let has_free_calls = imports.iter().any(is_free);
        let (runtime, hash) = (runtime.clone(), hash.into());
        Ok(Arc::new(Self { runtime, ready, hash, handlers, imports, tree, has_free_calls }))
    }

    /// The handler that `job` runs.
    pub fn entry(self: &Arc<Self>, job: &JobType) -> Result<Entry> {
        let wanted = job.handler.as_ref().unwrap_or(&job.name);
        let plain = |name: &str| name.replace(['-', '_'], "").to_lowercase();
        let named = self.handlers.iter().find(|handler| handler.name == *wanted);
        let named = named
            .or_else(|| self.handlers.iter().find(|handler| plain(&handler.name) == plain(wanted)));
        let only =
            self.handlers.first().filter(|_| self.handlers.len() == 1 && job.handler.is_none());
        let Some(handler) = named.or(only) else {
            let names: Vec<_> = self.handlers.iter().map(|handler| &*handler.name).collect();
            let hint = did_you_mean(wanted, names.iter().copied());
            bail!(
                "the plugin has no handler `{wanted}`: set `handler` to one of {}{hint}",
                names.join(", ")
            );
        };
        Ok(Entry { plugin: self.clone(), handler: handler.name.clone(), schema: Arc::default() })
    }
}

impl Entry {
    pub fn published_schema(&self) -> Option<&serde_json::Value> {
        let handler = self.plugin.handlers.iter().find(|handler| handler.name == self.handler);
        handler?.schema.as_ref()
    }

    /// Refuses a payload that does not fit the schema which the handler publishes.
    pub fn check_payload(&self, payload: &Json) -> Result<(), String> {
        let compile = || {
            Schema::new(self.published_schema()?)
                .inspect_err(|error| tracing::warn!("payloads are not checked: {error}"))
                .ok()
        };
        self.schema.get_or_init(compile).as_ref().map_or(Ok(()), |schema| schema.check(payload))
    }
}
