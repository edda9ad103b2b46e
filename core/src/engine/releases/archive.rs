//! The release store's content: `index.json`, and each plugin under its hash.

use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::Releases;
use super::index::{Index, VERSION};
use crate::backend::ReleaseStore;
use crate::engine::ports::Fetched;
use crate::job::sha256;
use crate::limits;

const INDEX: &str = "index.json";
/// Those for which a plugin may have precompiled code.
const ARCHITECTURES: [&str; 2] = ["x86_64", "arm64"];

pub struct Archive(pub Arc<dyn ReleaseStore>);

fn plugin_name(hash: &str) -> String {
    format!("plugins/{hash}.wasm.zst")
}

fn precompiled_name(hash: &str, architecture: &str) -> String {
    format!("plugins/{hash}.{architecture}.zst")
}

fn every_name(hash: &str) -> impl Iterator<Item = String> {
    let precompiled = ARCHITECTURES.map(|architecture| precompiled_name(hash, architecture));
    precompiled.into_iter().chain([plugin_name(hash)])
}

fn pack(content: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 0)?;
    encoder.include_checksum(true)?;
    encoder.write_all(content)?;
    Ok(encoder.finish()?)
}

fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let most = 4 * limits::PLUGIN_FILE as u64;
    zstd::Decoder::new(packed)?.take(most).read_to_end(&mut content)?;
    Ok(content)
}

impl Releases {
    /// Refuses a place that a plugin could write.
    pub(super) async fn archive(&self) -> Result<Archive> {
        let archive = self.archive_to_look_at()?;
        archive.0.check_out_of_reach(&self.setup.config()).await?;
        Ok(archive)
    }

    pub(super) fn archive_to_look_at(&self) -> Result<Archive> {
        let named = self.setup.get().storage.releases.clone();
        let named = named.transpose().context("cannot open [releases]")?;
        let store = named.map(|files| files as _).or_else(|| self.records.store.releases());
        store.map(Archive).context("this backend has no place for releases; add [releases]")
    }
}

impl Archive {
    /// `None` before the first push.
    pub async fn index(&self) -> Result<Option<Index>> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u32,
        }
        let text = self.0.read(INDEX).await.context("cannot read the releases")?;
        let Some(text) = text else { return Ok(None) };
        let damaged =
            "the releases' index.json is damaged; restore it, or remove it and push again";
        let Versioned { v } = serde_json::from_slice(&text).context(damaged)?;
        ensure!(
            v <= VERSION,
            "the releases have format {v}, from a newer Jobwick; upgrade this one"
        );
        serde_json::from_slice(&text).context(damaged)
    }

    pub async fn write_index(&self, index: &Index) -> Result<()> {
        self.0.write(INDEX, serde_json::to_vec(index)?).await.context("cannot write the releases")
    }

    pub async fn store(&self, hash: &str, wasm: Bytes) -> Result<()> {
        self.write_packed(&plugin_name(hash), wasm).await.context("cannot store the release")
    }

    pub async fn store_precompiled(
        &self,
        hash: &str,
        architecture: &str,
        code: Bytes,
    ) -> Result<()> {
        self.write_packed(&precompiled_name(hash, architecture), code).await
    }

    async fn write_packed(&self, name: &str, content: Bytes) -> Result<()> {
        let packed = spawn_blocking(move || pack(&content)).await??;
        ensure!(
            packed.len() <= limits::STORED_RELEASE,
            "it is {} once compressed, and the limit is {}; deploy it as a file",
            limits::bytes(packed.len()),
            limits::bytes(limits::STORED_RELEASE)
        );
        self.0.write(name, packed).await
    }

    pub async fn fetch(&self, hash: &str, architecture: Option<&str>) -> Result<Fetched> {
        let precompiled = async {
            let packed = self.0.read(&precompiled_name(hash, architecture?)).await.ok()??;
            spawn_blocking(move || unpack(&packed).ok()).await.ok()?
        };
        let name = plugin_name(hash);
        let (packed, precompiled) = tokio::join!(self.0.read(&name), precompiled);
        let packed = packed?.context("its plugin is missing from the releases; push it again")?;
        let expected = hash.to_owned();
        let is_whole = move |wasm: &Vec<u8>| sha256(wasm) == expected;
        let wasm = spawn_blocking(move || unpack(&packed).ok().filter(is_whole)).await?;
        let wasm = wasm.context("its stored plugin is damaged; push it again")?;
        Ok(Fetched { hash: hash.into(), wasm, precompiled })
    }

    pub async fn remove(&self, hash: &str) -> Result<()> {
        for name in every_name(hash) {
            self.0.delete(&name).await?;
        }
        Ok(())
    }

    pub async fn copy_to(&self, other: &Self, hash: &str) -> Result<()> {
        for name in every_name(hash) {
            if let Some(content) = self.0.read(&name).await? {
                other.0.write(&name, content).await?;
            }
        }
        Ok(())
    }
}
