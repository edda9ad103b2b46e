//! Files in a folder or a bucket. The plugin names them, and never sees a path or a credential.
//!
//! ```
//! # use jobwick_sdk::{Context, Error, testing::Harness};
//! use std::io::{BufRead, Write};
//!
//! fn shout(cx: &Context, key: String) -> Result<(), Error> {
//!     let mut loud = cx.files("reports").write(&key)?;
//!     for line in cx.files("uploads").read(&key)?.lines() {
//!         writeln!(loud, "{}", line?.to_uppercase())?;
//!     }
//!     loud.finish()
//! }
//!
//! let mut harness = Harness::new();
//! harness.file("uploads", "a.txt", "one\ntwo").run(shout, "a.txt");
//! assert_eq!(harness.stored("reports", "a.txt"), Some(&b"ONE\nTWO\n"[..]));
//! ```

mod reader;
mod writer;

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

pub use reader::Reader;
pub use writer::Writer;

use crate::error::millis;
use crate::{Error, host};

/// What is known of a file without reading it.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct FileInfo {
    /// Its key.
    pub key: String,
    /// In bytes.
    pub size: u64,
    /// When it was last written, as RFC 3339 text.
    pub modified: String,
    /// Only [`Files::stat`] tells it.
    pub content_type: Option<String>,
}

/// One `[files.NAME]` of the config. See [`Context::files`](crate::Context::files).
pub struct Files(String);

impl Files {
    pub(crate) fn named(name: &str) -> Self {
        Self(name.into())
    }

    /// The whole file, or `None` if there is none.
    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Error> {
        Reader::open(&self.0, key, 0)?.map(Reader::into_bytes).transpose()
    }

    /// Writes the whole file. Its content type follows from the key's extension.
    pub fn put(&self, key: &str, content: impl AsRef<[u8]>) -> Result<(), Error> {
        let mut writer = self.write(key)?;
        writer.send(content.as_ref())?;
        writer.finish()
    }

    /// `None` if there is no such file.
    pub fn stat(&self, key: &str) -> Result<Option<FileInfo>, Error> {
        let info = host::files::stat(&self.0, key).map_err(Error::from_host)?;
        Ok(info.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    /// The files whose keys start with `prefix`, in the order of their keys, a page at a time.
    pub fn list(&self, prefix: &str) -> impl Iterator<Item = Result<FileInfo, Error>> + use<> {
        #[derive(Deserialize)]
        struct Page {
            files: Vec<FileInfo>,
            next: Option<String>,
        }
        let (name, prefix) = (self.0.clone(), prefix.to_owned());
        let page = move |after: Option<String>| -> Result<Page, Error> {
            let page = host::files::page(&name, &prefix, after.as_deref());
            Ok(serde_json::from_str(&page.map_err(Error::from_host)?)?)
        };
        // Where the next page starts, if one is to come.
        let mut next = Some(None);
        let mut files = Vec::new().into_iter();
        std::iter::from_fn(move || {
            loop {
                if let Some(file) = files.next() {
                    return Some(Ok(file));
                }
                match page(next.take()?) {
                    Ok(page) => {
                        files = page.files.into_iter();
                        next = page.next.map(Some);
                    }
                    Err(error) => return Some(Err(error)),
                }
            }
        })
    }

    /// Removes the file, if there is one.
    pub fn delete(&self, key: &str) -> Result<(), Error> {
        host::files::delete(&self.0, key).map_err(Error::from_host)
    }

    /// Reads the file piece by piece. If there is none, the job fails for good.
    pub fn read(&self, key: &str) -> Result<Reader, Error> {
        Reader::open(&self.0, key, 0)?.ok_or_else(|| reader::missing(&self.0, key))
    }

    /// Writes the file piece by piece. It appears only at [`Writer::finish`].
    pub fn write(&self, key: &str) -> Result<Writer, Error> {
        Writer::create(&self.0, key, "{}")
    }

    /// Like [`Files::write`], with a content type for a bucket to keep.
    pub fn write_as(&self, key: &str, content_type: &str) -> Result<Writer, Error> {
        Writer::create(&self.0, key, &json!({ "content_type": content_type }).to_string())
    }

    /// A signed link from which anyone can download the file, for up to 7 days.
    pub fn url(&self, key: &str, lasts: Duration) -> Result<String, Error> {
        let options = json!({ "expires_ms": millis(lasts) }).to_string();
        host::files::link(&self.0, key, &options).map_err(Error::from_host)
    }
}
