//! Reads a file a piece at a time.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use serde_json::json;

use crate::{Error, host};

/// A file that is being read. A seek outside of the piece at hand opens it again.
pub struct Reader {
    name: String,
    key: String,
    /// `None` once the host has closed it.
    handle: Option<u32>,
    size: u64,
    piece: Vec<u8>,
    /// Where the piece starts in the file, and how much of it has been read.
    start: u64,
    used: usize,
    /// It is given again, so that a failure never passes for the file's end.
    failure: Option<Error>,
}

pub(super) fn missing(name: &str, key: &str) -> Error {
    Error::permanent(format!("the files {name} have no {key:?}"))
}

impl Reader {
    pub(super) fn open(name: &str, key: &str, offset: u64) -> Result<Option<Self>, Error> {
        let options = json!({ "offset": offset }).to_string();
        let opened = host::files::open(name, key, &options).map_err(Error::from_host)?;
        Ok(opened.map(|(handle, length)| Self {
            name: name.into(),
            key: key.into(),
            handle: Some(handle),
            size: offset + length,
            piece: Vec::new(),
            start: offset,
            used: 0,
            failure: None,
        }))
    }

    /// The file's size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    fn rest_of_piece(&mut self) -> Result<&[u8], Error> {
        if let Some(handle) = self.handle.filter(|_| self.used == self.piece.len()) {
            // The old piece goes first, so that the new one can take its memory.
            self.start += std::mem::take(&mut self.piece).len() as u64;
            self.used = 0;
            match host::files::read(handle) {
                Ok(Some(piece)) => self.piece = piece,
                ended => {
                    self.handle = None;
                    self.failure = ended.err().map(Error::from_host);
                }
            }
        }
        self.failure.clone().map_or(Ok(&self.piece[self.used..]), Err)
    }

    pub(super) fn into_bytes(mut self) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::with_capacity(usize::try_from(self.size)?);
        while let piece @ [_, ..] = self.rest_of_piece()? {
            bytes.extend_from_slice(piece);
            self.used = self.piece.len();
        }
        Ok(bytes)
    }

    /// Copies the rest to `writer` in whole pieces, which is quicker than [`io::copy`].
    pub fn copy_to(&mut self, writer: &mut impl io::Write) -> Result<(), Error> {
        while let piece @ [_, ..] = self.rest_of_piece()? {
            writer.write_all(piece)?;
            self.used = self.piece.len();
        }
        Ok(())
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.rest_of_piece()?)
    }

    fn consume(&mut self, count: usize) {
        self.used = self.piece.len().min(self.used + count);
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(by) => self.size.checked_add_signed(by),
            SeekFrom::Current(by) => (self.start + self.used as u64).checked_add_signed(by),
        };
        let target = target.ok_or(io::ErrorKind::InvalidInput)?;
        match target.checked_sub(self.start).filter(|used| *used <= self.piece.len() as u64) {
            Some(used) => self.used = used as usize,
            None => {
                let size = self.size;
                let opened = Self::open(&self.name, &self.key, target)?;
                *self = opened.ok_or_else(|| missing(&self.name, &self.key))?;
                self.size = size;
            }
        }
        Ok(target)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.handle.into_iter().for_each(host::files::close);
    }
}
