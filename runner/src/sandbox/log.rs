//! An attempt's log. A chatty job keeps its first and last lines; only a flood fails it.

use std::collections::VecDeque;

use crate::job::{Fault, Kind, Level, LogLine};
use crate::limits;
use crate::redact::Redactor;

/// What a line costs beyond its text, so that empty lines count too.
const OVERHEAD: usize = 32;

#[derive(Default)]
pub(super) struct Log {
    head: Vec<LogLine>,
    tail: VecDeque<LogLine>,
    tail_bytes: usize,
    dropped: usize,
    written: usize,
    /// Output on stdout and stderr that has no line end yet.
    unfinished: [Vec<u8>; 2],
}

impl Log {
    /// Secrets go before the line is cut, or half of one could stay.
    pub fn line(&mut self, level: Level, message: &str, secrets: &Redactor) -> Result<(), Fault> {
        let fits_head = self.tail.is_empty() && self.written < limits::LOG_KEPT;
        self.written += message.len() + OVERHEAD;
        if self.written > limits::LOG_FLOOD {
            let limit = limits::bytes(limits::LOG_FLOOD);
            return Err(Fault::new(Kind::Logs, format!("the job wrote more than {limit} of logs")));
        }
        let line = LogLine { level, message: secrets.shorten(message, limits::LOG_LINE) };
        if fits_head {
            self.head.push(line);
            return Ok(());
        }
        self.tail_bytes += line.message.len() + OVERHEAD;
        self.tail.push_back(line);
        while self.tail_bytes > limits::LOG_KEPT
            && let Some(oldest) = self.tail.pop_front()
        {
            self.tail_bytes -= oldest.message.len() + OVERHEAD;
            self.dropped += 1;
        }
        Ok(())
    }

    pub fn output(&mut self, stderr: bool, bytes: &[u8], secrets: &Redactor) -> Result<(), Fault> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let pending = &mut self.unfinished[usize::from(stderr)];
            pending.extend_from_slice(piece);
            if piece.ends_with(b"\n") || pending.len() > 8 * limits::LOG_LINE {
                self.flush(stderr, secrets)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, stderr: bool, secrets: &Redactor) -> Result<(), Fault> {
        let pending = std::mem::take(&mut self.unfinished[usize::from(stderr)]);
        if pending.is_empty() {
            return Ok(());
        }
        let level = if stderr { Level::Warn } else { Level::Info };
        self.line(level, String::from_utf8_lossy(&pending).trim_end_matches(['\r', '\n']), secrets)
    }

    pub fn finish(mut self, secrets: &Redactor) -> Vec<LogLine> {
        let _ = (self.flush(false, secrets), self.flush(true, secrets));
        if self.dropped > 0 {
            let message = format!("… {} lines left out …", self.dropped);
            self.head.push(LogLine { level: Level::Warn, message });
        }
        self.head.extend(self.tail);
        self.head
    }
}
