//! Tells waiting receivers, in this process and in others, that a message may have arrived.
//!
//! It only saves time: a receiver that misses it finds the message at its next poll.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio_util::task::AbortOnDropHandle;

pub(super) struct Bell {
    /// Other processes watch this file.
    path: PathBuf,
    rung: Arc<Notify>,
    watcher: OnceLock<AbortOnDropHandle<()>>,
}

impl Bell {
    pub fn beside(database: &Path) -> Self {
        Self {
            path: database.with_extension("bell"),
            rung: Arc::default(),
            watcher: OnceLock::new(),
        }
    }

    pub fn ring(&self) {
        self.ring_here();
        let _ = self.touch();
    }

    /// For a message that this process will take itself.
    pub fn ring_here(&self) {
        self.rung.notify_waiters();
    }

    fn touch(&self) -> std::io::Result<()> {
        let mut file =
            std::fs::File::options().create(true).truncate(false).write(true).open(&self.path)?;
        std::io::Write::write_all(&mut file, b"!")
    }

    /// Hears every ring from now on.
    pub fn listen(&self) -> Notified<'_> {
        self.watcher.get_or_init(|| {
            let (_, path, rung) = (self.touch(), self.path.clone(), self.rung.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                #[cfg(target_os = "linux")]
                let Err(error) = watch(&path, &rung).await;
                #[cfg(not(target_os = "linux"))]
                let error = format!("{} cannot be watched here", path.display());
                tracing::debug!("jobs from other processes are found by polling: {error}");
                loop {
                    tokio::time::sleep(std::time::Duration::from_millis(25)).await;
                    rung.notify_waiters();
                }
            }))
        });
        self.rung.notified()
    }
}

#[cfg(target_os = "linux")]
async fn watch(path: &Path, rung: &Notify) -> std::io::Result<std::convert::Infallible> {
    let inotify = inotify::Inotify::init()?;
    inotify.watches().add(path, inotify::WatchMask::MODIFY)?;
    // SAFETY: `Inotify` owns one open descriptor for as long as it lives.
    #[allow(unsafe_code)]
    let mut inotify = unsafe { tokio::io::unix::AsyncFd::register(inotify) }?;
    loop {
        inotify
            .async_io_mut(tokio::io::Interest::READABLE, |inotify| {
                inotify.read_events(&mut [0; 1024]).map(drop)
            })
            .await?;
        rung.notify_waiters();
    }
}
