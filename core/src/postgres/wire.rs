//! PostgreSQL's messages on one socket.

use std::io;

use bytes::{Buf, BytesMut};
use fallible_iterator::FallibleIterator;
use futures::FutureExt;
use postgres_protocol::message::backend::{DATA_ROW_TAG, ErrorResponseBody, Header, Message};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::limits;
use crate::net::Stream;

/// How much is asked of the socket at a time.
const READ: usize = 16 * limits::KIB;
/// No message but a row has a reason to be larger.
const LARGEST_OTHER: usize = limits::POSTGRES_MESSAGE;

pub enum Received {
    Message(Message),
    /// A row that is over the limit. It is passed over, and never held in memory.
    LargeRow,
}

pub struct Wire {
    stream: Box<dyn Stream>,
    input: BytesMut,
    /// How much of a large row has still to be passed over.
    to_skip: usize,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, input: BytesMut::new(), to_skip: 0 }
    }

    pub async fn send(&mut self, messages: &[u8]) -> io::Result<()> {
        self.stream.write_all(messages).await?;
        self.stream.flush().await
    }

    pub async fn receive(&mut self, largest_row: usize) -> io::Result<Received> {
        loop {
            let skipped = self.to_skip.min(self.input.len());
            self.input.advance(skipped);
            self.to_skip -= skipped;

            if let Some(header) = Header::parse(&self.input)? {
                // The length leaves out the tag.
                let size = header.len() as usize + 1;
                if header.tag() == DATA_ROW_TAG && size > largest_row {
                    self.to_skip = size;
                    return Ok(Received::LargeRow);
                }
                if header.tag() != DATA_ROW_TAG && size > LARGEST_OTHER {
                    return Err(unexpected());
                }
                if let Some(message) = Message::parse(&mut self.input)? {
                    return Ok(Received::Message(message));
                }
            }
            self.input.reserve(READ);
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed it"));
            }
        }
    }

    /// Whether the server has neither spoken nor closed since its last answer. It does not wait.
    pub fn is_quiet(&mut self) -> bool {
        self.receive(0).now_or_never().is_none()
    }

    /// Gives back the room that a large row took.
    pub fn shrink(&mut self) {
        self.input = BytesMut::from(&self.input[..]);
    }
}

pub fn unexpected() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the server does not speak PostgreSQL's protocol")
}

/// An error that the server, or a pooler in front of it, has sent.
#[derive(Debug)]
pub struct ServerError {
    pub code: String,
    /// Without the detail line, which quotes the row.
    pub message: String,
    pub from_pooler: bool,
}

impl ServerError {
    pub fn read(body: &ErrorResponseBody) -> io::Result<Self> {
        let mut error = Self { code: String::new(), message: String::new(), from_pooler: true };
        let mut fields = body.fields();
        while let Some(field) = fields.next()? {
            let value = || String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'C' => error.code = value(),
                b'M' => error.message = value(),
                // PostgreSQL itself always names the routine that raised the error.
                b'R' => error.from_pooler = false,
                _ => {}
            }
        }
        Ok(error)
    }

    pub fn is_wrong_login(&self) -> bool {
        self.code == "28P01" || self.message.contains("authentication failed")
    }
}

impl std::fmt::Display for ServerError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} (SQLSTATE {})", self.message, self.code)
    }
}

impl std::error::Error for ServerError {}
