//! Writes a file a piece at a time.

use std::io;

use crate::{Error, host};

/// Smaller writes are gathered, and larger ones are cut.
const SMALLEST: usize = 256 * 1024;
const LARGEST: usize = 1024 * 1024;

/// A file that is being written. If it is dropped before [`Writer::finish`], nothing appears.
#[must_use = "call `finish` to make the file appear"]
pub struct Writer {
    handle: u32,
    gathered: Vec<u8>,
    /// It is given again, in case the first was passed over.
    failure: Option<Error>,
}

impl Writer {
    pub(super) fn create(name: &str, key: &str, options: &str) -> Result<Self, Error> {
        let handle = host::files::create(name, key, options).map_err(Error::from_host)?;
        Ok(Self { handle, gathered: Vec::new(), failure: None })
    }

    pub(super) fn send(&mut self, bytes: &[u8]) -> Result<(), Error> {
        for piece in bytes.chunks(LARGEST) {
            if self.failure.is_none() {
                self.failure = host::files::write(self.handle, piece).err().map(Error::from_host);
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn send_gathered(&mut self) -> Result<(), Error> {
        let mut gathered = std::mem::take(&mut self.gathered);
        self.send(&gathered)?;
        gathered.clear();
        self.gathered = gathered;
        Ok(())
    }

    /// Makes the file appear, whole, in the place of any that had its key.
    pub fn finish(mut self) -> Result<(), Error> {
        self.send_gathered()?;
        host::files::finish(self.handle).map_err(Error::from_host)
    }
}

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.gathered.len() + bytes.len() >= SMALLEST {
            self.send_gathered()?;
        }
        match bytes.len() {
            SMALLEST.. => self.send(bytes)?,
            _ => self.gathered.extend_from_slice(bytes),
        }
        Ok(bytes.len())
    }

    /// Nobody can see an unfinished file, so there is nothing to flush.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        host::files::close(self.handle);
    }
}
