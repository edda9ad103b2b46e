//! The files that commands read and write. Each may be an `s3://` address.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use futures::TryStreamExt;

use super::{Context, usage};
use crate::app::Secrets;
use crate::blobs::{self, Blobs, Key, Span, WriteOptions};
use crate::config::{Location, Root};
use crate::input::{Dialect, Input};
use crate::limits;

fn as_address(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.starts_with("s3://"))
}

/// Where a command writes: a file, an object, or with no path standard output.
pub(super) struct Output {
    pub writer: BufWriter<Box<dyn Write + Send>>,
    /// An object's address, and the temporary file that gathers its content.
    upload: Option<(String, File)>,
}

impl Context {
    /// The bucket and the key. A `[files]` table that covers the address gives its server and keys.
    async fn object<'a>(&self, address: &'a str) -> Result<(Arc<dyn Blobs>, Key<'a>)> {
        let (bucket, key) = address["s3://".len()..].split_once('/').ok_or_else(|| {
            usage(format!("{address} names no object; write it like s3://bucket/orders.csv"))
        })?;
        let project = self.project(Secrets::Optional).await?;
        let config = &project.config;
        let covers = |location: &&Location| {
            let root = Location::at(&location.url).root(&config.folder);
            root.is_ok_and(|root| {
                matches!(root, Root::Bucket { .. }) && address.starts_with(&root.to_string())
            })
        };
        let settings = config.files.values().find(covers).cloned().unwrap_or_default();
        let location = Location { url: format!("s3://{bucket}"), ..settings };
        Ok((
            blobs::open(config, &location, &project.aws).map_err(usage)?,
            Key::new(key).map_err(usage)?,
        ))
    }

    /// An object is downloaded first, since a file is read once to check it and once to send it.
    pub(super) async fn input(&self, path: &Path, dialect: Dialect) -> Result<Input> {
        let Some(address) = as_address(path) else { return Input::open(path, dialect) };
        Input::of_file(address.into(), self.download(address).await?, dialect)
    }

    pub(super) async fn open(&self, path: &Path) -> Result<File> {
        match as_address(path) {
            Some(address) => self.download(address).await,
            None => Ok(File::open(path)?),
        }
    }

    async fn download(&self, address: &str) -> Result<File> {
        let (blobs, key) = self.object(address).await?;
        let download = async {
            let mut reader =
                blobs.open(key, Span::default()).await?.context("there is no such object")?;
            let mut file = tempfile::tempfile()?;
            while let Some(piece) = reader.pieces.try_next().await? {
                file.write_all(&piece)?;
            }
            anyhow::Ok(file.rewind().map(|()| file)?)
        };
        download.await.with_context(|| format!("cannot read {address}"))
    }
}

impl Output {
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let mut upload = None;
        let writer: Box<dyn Write + Send> = match path.map(|path| (path, as_address(path))) {
            None => Box::new(std::io::stdout()),
            Some((path, None)) => Box::new(
                File::create(path).with_context(|| format!("cannot write {}", path.display()))?,
            ),
            Some((_, Some(address))) => {
                let file = tempfile::tempfile()?;
                upload = Some((address.to_owned(), file.try_clone()?));
                Box::new(file)
            }
        };
        Ok(Self { writer: BufWriter::new(writer), upload })
    }

    pub async fn finish(mut self, cx: &Context) -> Result<()> {
        self.writer.flush()?;
        let Some((address, mut file)) = self.upload else { return Ok(()) };
        file.rewind()?;
        upload(cx, &address, file).await.with_context(|| format!("cannot write {address}"))
    }
}

/// Whether an export to `path` is to be JSON lines, as its name says.
pub(super) fn is_named_json(path: Option<&Path>) -> Result<bool> {
    let ending = path.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
    match ending.to_str() {
        Some("xlsx" | "xls" | "ods") => {
            Err(usage("the export is CSV, which any spreadsheet opens; name it .csv"))
        }
        ending => Ok(matches!(ending, Some("jsonl" | "ndjson" | "json"))),
    }
}

async fn upload(cx: &Context, address: &str, file: File) -> Result<()> {
    let (blobs, key) = cx.object(address).await?;
    let mut writer = blobs.create(key, WriteOptions::default()).await?;
    let copy = async {
        loop {
            let mut piece = Vec::new();
            match (&file).take(limits::FILE_PIECE as u64).read_to_end(&mut piece)? {
                0 => return anyhow::Ok(writer.finish().await?),
                _ => writer.write(piece.into()).await?,
            }
        }
    };
    let copied = copy.await;
    writer.abort().await;
    copied
}
