//! Files under one root: a folder, or a prefix in a bucket. They serve a plugin's `files`, the
//! payloads and results that have no room in a message, and releases.
//!
//! No key leads out of its root, and a write appears whole or not at all.

#[cfg(feature = "aws")]
mod bucket;
mod doctor;
mod error;
mod folder;
mod key;
mod releases;
mod storage;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

pub use error::{Cause, Error, Result};
pub use key::Key;
pub use releases::ReleaseFiles;
pub use storage::{Storage, open};

use crate::limits;
use crate::time::Time;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Info {
    pub key: String,
    pub size: u64,
    pub modified: Time,
    /// A list does not tell it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Page {
    pub files: Vec<Info>,
    /// Where the next page starts.
    pub next: Option<String>,
}

/// A part of a file. What lies past the file's end is left out.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Span {
    pub offset: u64,
    pub length: Option<u64>,
}

impl Span {
    /// How many bytes it covers of a file that has `size`.
    fn length_in(self, size: u64) -> u64 {
        size.saturating_sub(self.offset).min(self.length.unwrap_or(u64::MAX))
    }
}

pub struct Reader {
    pub length: u64,
    /// Each has [`limits::FILE_PIECE`] bytes, except the last.
    pub pieces: BoxStream<'static, Result<Vec<u8>>>,
}

/// A file that is being written. After an error, only [`Writer::abort`] is of use.
#[async_trait]
pub trait Writer: Send {
    async fn write(&mut self, piece: Bytes) -> Result<()>;
    async fn finish(&mut self) -> Result<()>;
    /// What this cannot remove, a worker's sweep will.
    async fn abort(&mut self);
    /// The bytes that it holds in memory.
    fn held(&self) -> usize;
}

pub struct WriteOptions {
    /// Unset, it follows from the key's extension.
    pub content_type: Option<String>,
    /// The writer tries to hold no more than this.
    pub room: usize,
    pub notes: Option<Arc<dyn UploadNotes>>,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { content_type: None, room: usize::MAX, notes: None }
    }
}

/// A multipart upload, which a bucket keeps until it is completed or aborted.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OpenUpload {
    /// The key in the bucket.
    pub path: String,
    /// `None` until the server has answered.
    pub id: Option<String>,
    pub began: Time,
}

/// Remembers one upload, so that another process can abort it if this one dies.
#[async_trait]
pub trait UploadNotes: Send + Sync {
    async fn note(&self, upload: &OpenUpload) -> anyhow::Result<()>;
    async fn forget(&self);
}

#[async_trait]
pub trait Blobs: Send + Sync + 'static {
    /// For a bucket, the start that the full addresses of its files have in common.
    fn address(&self) -> Option<String> {
        None
    }

    async fn stat(&self, key: Key<'_>) -> Result<Option<Info>>;

    /// Some of the files whose keys start with `prefix` and sort after `after`, in byte order.
    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page>;

    async fn open(&self, key: Key<'_>, span: Span) -> Result<Option<Reader>>;

    async fn create(&self, key: Key<'_>, options: WriteOptions) -> Result<Box<dyn Writer>>;

    /// It succeeds if there is no such file.
    async fn delete(&self, key: Key<'_>) -> Result<()>;

    /// For a bucket, a signed link. For a folder, the file's own URL.
    async fn link(&self, key: Key<'_>, lasts: Duration) -> Result<String>;

    /// Fails unless files can be listed, and if `writes` also written. It leaves no file.
    async fn probe(&self, writes: bool) -> Result<()>;

    async fn get(&self, key: Key<'_>) -> Result<Option<Vec<u8>>> {
        let Some(mut reader) = self.open(key, Span::default()).await? else { return Ok(None) };
        if reader.length > limits::WITH_PAYLOAD as u64 {
            return Err(Error::new(Cause::Invalid, format!("{key} is too large to be read whole")));
        }
        let mut content = Vec::with_capacity(reader.length as usize);
        while let Some(piece) = reader.pieces.try_next().await? {
            content.extend(piece);
        }
        Ok(Some(content))
    }

    /// Leaves no upload open, however it ends.
    async fn put(&self, key: Key<'_>, content: Bytes) -> Result<()> {
        let mut writer = self.create(key, WriteOptions::default()).await?;
        writer.write(content).await?;
        writer.finish().await
    }

    /// Makes the bucket, unless it is there.
    async fn provision(&self) -> Result<()> {
        Ok(())
    }

    /// Ends an upload whose writer has died.
    async fn abort(&self, _upload: &OpenUpload) -> Result<()> {
        Ok(())
    }

    /// Removes the partial files of writers that have died.
    async fn tidy(&self) -> Result<()> {
        Ok(())
    }
}

impl dyn Blobs {
    /// `text` is a key, or the full address of a file under this root. A folder stands for any bucket.
    pub fn key<'a>(&self, text: &'a str) -> Result<Key<'a>> {
        let Some((_, in_bucket)) = text.strip_prefix("s3://").and_then(|rest| rest.split_once('/'))
        else {
            return Key::new(text);
        };
        let Some(address) = self.address() else { return Key::new(in_bucket) };
        Key::new(text.strip_prefix(&address).ok_or_else(|| {
            let text = limits::shorten(text, limits::FILE_KEY);
            Error::new(Cause::Invalid, format!("{text:?} is not under {address}"))
        })?)
    }
}
