//! A file grows under another name, and is synced and renamed once it is whole.
//!
//! Its writer holds a lock on it meanwhile, so one that has no lock was left by a process that died.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tempfile::NamedTempFile;
use tokio::task::JoinHandle;

use super::{Folder, blocking, found};
use crate::blobs::key::PARTIAL;
use crate::blobs::{Cause, Error, Result, Writer};

/// A new file has its lock within this time.
const LOCKING: Duration = Duration::from_secs(5);
const WRITE_BEHIND: usize = 16 * crate::limits::MIB;

pub(super) struct PartialFile {
    folder: Folder,
    key: String,
    /// The last piece's write, which goes on while the next is made. It hands the file back.
    writing: Option<JoinHandle<io::Result<NamedTempFile>>>,
    held: usize,
    /// The bytes that have come since the disk was last told to catch up.
    unflushed: usize,
}

impl PartialFile {
    pub fn new(folder: Folder, key: String) -> Result<Self> {
        folder.locate(&key)?;
        let (partial, _) = folder.locate(PARTIAL)?;
        std::fs::create_dir_all(&partial)?;
        let mut options = tempfile::Builder::new();
        // As for any new file, the umask decides.
        #[cfg(unix)]
        options.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = options.tempfile_in(partial)?;
        file.as_file().lock()?;
        Ok(Self {
            folder,
            key,
            writing: Some(tokio::spawn(async { Ok(file) })),
            held: 0,
            unflushed: 0,
        })
    }

    async fn file(&mut self) -> Result<NamedTempFile> {
        let closed = || Error::new(Cause::Invalid, "the write has ended");
        Ok(self.writing.take().ok_or_else(closed)?.await.map_err(|_| closed())??)
    }
}

#[async_trait]
impl Writer for PartialFile {
    async fn write(&mut self, piece: Bytes) -> Result<()> {
        let mut file = self.file().await?;
        self.held = piece.len();
        let is_behind = self.unflushed >= WRITE_BEHIND;
        self.unflushed = if is_behind { 0 } else { self.unflushed } + piece.len();
        let write = move || {
            if is_behind {
                start_flush(file.as_file());
            }
            file.as_file_mut().write_all(&piece).map(|()| file)
        };
        self.writing = Some(tokio::task::spawn_blocking(write));
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        let (file, folder, key) = (self.file().await?, self.folder.clone(), self.key.clone());
        blocking(move || {
            file.as_file().sync_all()?;
            let (path, _) = folder.locate(&key)?;
            let parent = path.parent().expect("a key is under the root");
            let new_folders = parent.ancestors().take_while(|folder| !folder.exists()).count();
            std::fs::create_dir_all(parent)?;
            remove_if_hollow(&path);
            file.persist(&path).map_err(|refused| refused.error)?;
            for folder in parent.ancestors().take(new_folders + 1) {
                File::open(folder)?.sync_all()?;
            }
            Ok(())
        })
        .await
    }

    async fn abort(&mut self) {
        if let Ok(file) = self.file().await {
            let _ = blocking(move || Ok(file.close()?)).await;
        }
    }

    fn held(&self) -> usize {
        self.held
    }
}

/// Lets the disk work while more is written, so that the last sync is short. A large file then also
/// pushes nothing else out of the page cache.
fn start_flush(#[cfg_attr(not(target_os = "linux"), expect(unused_variables))] file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
}

/// A folder outlasts its last file, and must not keep a new file from having its name.
fn remove_if_hollow(path: &Path) -> Option<()> {
    path.symlink_metadata().ok().filter(|entry| entry.is_dir())?;
    path.read_dir().ok()?.try_for_each(|entry| remove_if_hollow(&entry.ok()?.path()))?;
    std::fs::remove_dir(path).ok()
}

pub(super) fn remove_abandoned(root: &Path) -> io::Result<()> {
    let partial = root.join(PARTIAL);
    if !found(partial.symlink_metadata())?.is_some_and(|folder| folder.is_dir()) {
        return Ok(());
    }
    for entry in partial.read_dir()? {
        let path = entry?.path();
        let Some(known) = found(path.symlink_metadata())? else { continue };
        let is_old = known.modified()?.elapsed().is_ok_and(|age| age > LOCKING);
        if is_old
            && known.is_file()
            && found(File::open(&path))?.is_some_and(|file| file.try_lock().is_ok())
        {
            found(std::fs::remove_file(path))?;
        }
    }
    Ok(())
}
