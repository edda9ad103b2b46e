//! Files in a local folder. No symbolic link under the root is followed.

mod list;
mod write;

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};

use super::{Blobs, Cause, Error, Info, Key, Page, Reader, Result, Span, WriteOptions, Writer};
use crate::limits;
use crate::time::Time;

#[derive(Clone)]
pub(super) struct Folder {
    root: Arc<Path>,
    /// Otherwise its first write makes it, and until then it is empty.
    must_exist: bool,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use ErrorKind::*;
        let cause = match error.kind() {
            _ if crate::resources::is_shortage(&error) => Cause::Local,
            IsADirectory | NotADirectory | AlreadyExists | DirectoryNotEmpty => {
                let why = "in a folder, one name cannot be both a file and a folder";
                return Self::new(Cause::Invalid, why);
            }
            InvalidFilename | FileTooLarge => Cause::Invalid,
            PermissionDenied | ReadOnlyFilesystem => Cause::Denied,
            StorageFull | QuotaExceeded | StaleNetworkFileHandle | TimedOut => Cause::Outage,
            _ => Cause::Refused,
        };
        Self::new(cause, error)
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::new(Cause::Local, error))?
}

/// `None` for what does not exist, or has just been removed.
fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

fn info(key: String, file: &Metadata) -> Info {
    let modified = file.modified().ok().and_then(|time| jiff::Timestamp::try_from(time).ok());
    let modified = modified.map(Time::from).unwrap_or_default();
    Info { key, size: file.len(), modified, content_type: None }
}

impl Folder {
    pub fn new(root: PathBuf, read_only: bool) -> Self {
        Self { root: root.into(), must_exist: read_only }
    }

    fn check_root(&self) -> Result<()> {
        if self.must_exist && !self.root.is_dir() {
            let why = format!("the folder {} does not exist", self.root.display());
            return Err(Error::new(Cause::Missing, why));
        }
        Ok(())
    }

    /// The key's path, and what is known of the file if one is there.
    fn locate(&self, key: &str) -> Result<(PathBuf, Option<Metadata>)> {
        self.check_root()?;
        let mut path = self.root.to_path_buf();
        let mut last = None;
        for part in key.split('/') {
            path.push(part);
            last = found(path.symlink_metadata())?;
            if last.as_ref().is_some_and(|entry| !entry.is_file() && !entry.is_dir()) {
                let why = format!("{part:?} is a symbolic link or a device, and is not followed");
                return Err(Error::new(Cause::Invalid, why));
            }
        }
        Ok((path, last.filter(Metadata::is_file)))
    }

    /// Runs `work` on the path of a file that exists.
    async fn with_file<T: Send + 'static>(
        &self,
        key: Key<'_>,
        work: impl FnOnce(PathBuf, Metadata) -> io::Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let (folder, key) = (self.clone(), key.to_string());
        blocking(move || match folder.locate(&key)? {
            (path, Some(file)) => Ok(found(work(path, file))?),
            (_, None) => Ok(None),
        })
        .await
    }
}

fn reader(file: File, length: u64) -> Reader {
    let next = |(mut file, left): (File, u64)| {
        blocking(move || {
            let wanted = left.min(limits::FILE_PIECE as u64);
            let mut piece = Vec::with_capacity(wanted as usize);
            if (file.by_ref().take(wanted).read_to_end(&mut piece)? as u64) < wanted {
                return Err(Error::new(Cause::Refused, "the file was cut short while it was read"));
            }
            Ok((wanted > 0).then_some((piece, (file, left - wanted))))
        })
    };
    Reader { length, pieces: stream::try_unfold((file, length), next).boxed() }
}

#[async_trait]
impl Blobs for Folder {
    async fn stat(&self, key: Key<'_>) -> Result<Option<Info>> {
        let file = self.with_file(key, |_, file| Ok(file)).await?;
        let content_type = Some(key.content_type().into());
        Ok(file.map(|file| Info { content_type, ..info(key.to_string(), &file) }))
    }

    async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Page> {
        let (folder, prefix) = (self.clone(), prefix.to_owned());
        let after = after.unwrap_or_default().to_owned();
        blocking(move || {
            folder.check_root()?;
            Ok(list::page(&folder.root, &prefix, &after)?)
        })
        .await
    }

    async fn open(&self, key: Key<'_>, span: Span) -> Result<Option<Reader>> {
        let open = move |path, _| {
            let mut file = File::open(path)?;
            let size = file.metadata()?.len();
            file.seek(SeekFrom::Start(span.offset.min(size)))?;
            Ok(reader(file, span.length_in(size)))
        };
        self.with_file(key, open).await
    }

    async fn create(&self, key: Key<'_>, _: WriteOptions) -> Result<Box<dyn Writer>> {
        let (folder, key) = (self.clone(), key.to_string());
        Ok(Box::new(blocking(move || write::PartialFile::new(folder, key)).await?))
    }

    async fn delete(&self, key: Key<'_>) -> Result<()> {
        self.with_file(key, |path, _| std::fs::remove_file(path)).await.map(drop)
    }

    async fn link(&self, key: Key<'_>, _: Duration) -> Result<String> {
        let (folder, key) = (self.clone(), key.to_string());
        let (path, _) = blocking(move || folder.locate(&key)).await?;
        Ok(url::Url::from_file_path(path).expect("the root is absolute").into())
    }

    async fn probe(&self, writes: bool) -> Result<()> {
        self.list("probe", None).await?;
        if writes {
            self.create(Key::new("probe")?, WriteOptions::default()).await?.abort().await;
        }
        Ok(())
    }

    async fn tidy(&self) -> Result<()> {
        let folder = self.clone();
        if folder.must_exist {
            return Ok(());
        }
        blocking(move || Ok(write::remove_abandoned(&folder.root)?)).await
    }
}
