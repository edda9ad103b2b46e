//! What the operating system lends this process: file descriptors and memory.

use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long `/health` remembers that a call failed for want of a descriptor.
const SHORTAGE_REMEMBERED: Duration = Duration::from_secs(5);
/// A process that cannot open this many more files cannot do its work.
const SPARE_DESCRIPTORS: usize = 4;

static LAST_SHORTAGE: Mutex<Option<Instant>> = Mutex::new(None);

/// Takes the highest limit on open files that the system allows. The usual soft limit of 1,024
/// is there for programs that call `select`, which this one does not.
pub fn raise_descriptor_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// How many files the process may have open.
pub fn descriptor_limit() -> usize {
    #[cfg(unix)]
    if let Ok(limit) = rlimit::Resource::NOFILE.get_soft() {
        return limit.try_into().unwrap_or(usize::MAX);
    }
    1024
}

/// Whether an error says that this machine ran out of descriptors, buffers or memory.
/// A shortage is remembered for [`is_short`].
pub fn is_shortage(error: &io::Error) -> bool {
    let codes = [libc::EMFILE, libc::ENFILE, libc::ENOBUFS, libc::ENOMEM];
    let short = error.raw_os_error().is_some_and(|code| codes.contains(&code));
    if short {
        *LAST_SHORTAGE.lock() = Some(Instant::now());
    }
    short
}

/// Whether the process is out of descriptors now, or was a moment ago.
pub fn is_short() -> bool {
    let lately = LAST_SHORTAGE.lock().is_some_and(|at| at.elapsed() < SHORTAGE_REMEMBERED);
    lately || is_short_now()
}

/// Finds out by opening a few descriptors.
pub fn is_short_now() -> bool {
    let pipes: io::Result<Vec<_>> = (0..SPARE_DESCRIPTORS / 2).map(|_| io::pipe()).collect();
    pipes.is_err_and(|error| is_shortage(&error))
}

/// Gives freed memory back to the system, for as long as the process runs.
///
/// Left alone, glibc keeps what a burst of large responses has used. Other allocators need no help.
#[allow(unsafe_code)]
pub async fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    {
        /// A block of this size is mapped by itself.
        const LARGE: i32 = 2 * crate::limits::MIB as i32;
        /// No more stays free at the top of a heap. With less, each piece of a file gets new pages.
        const SPARE: i32 = 2 * LARGE;
        // SAFETY: these take no pointer, and lock the heaps that they change.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE);
            libc::mallopt(libc::M_TRIM_THRESHOLD, SPARE);
        }
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            // SAFETY: as above. This one frees the gaps inside the heaps.
            unsafe { libc::malloc_trim(0) };
        }
    }
}
