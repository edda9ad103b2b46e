//! Reads text as people save it, and keeps our own folders private.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// UTF-8 with no byte-order mark, from UTF-8, marked UTF-16 or `stated`. Other bytes pass as they are, for
/// the caller to refuse with a line number.
pub fn decoded(bytes: impl Read, stated: Option<&'static Encoding>) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(stated)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

pub fn read_text(source: impl Read, most: usize) -> io::Result<String> {
    let bytes = read_bytes(source, most)?;
    String::from_utf8(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// As `read_text`, with U+FFFD in place of each byte that is not UTF-8.
pub fn read_text_lossy(source: impl Read, most: usize) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&read_bytes(source, most)?).into())
}

fn read_bytes(source: impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    decoded(source, None).take(most as u64 + 1).read_to_end(&mut text)?;
    if text.len() > most {
        let limit = crate::limits::bytes(most);
        return Err(io::Error::other(format!("it is larger than the limit of {limit}")));
    }
    Ok(text)
}

/// Payloads may be personal, so a new folder is for its owner alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

pub fn create_folder_for(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), std::fs::create_dir_all)
}
