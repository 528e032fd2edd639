//! The first 64 bytes of a file. Every version of the format starts with the same magic, and then its number.

use crate::{Error, Result};

/// Its high byte and line endings are changed by a copy in text mode.
const MAGIC: [u8; 8] = *b"\x89TSM\r\n\x1a\n";
/// The format that is written. Every earlier one is read.
pub const VERSION: u32 = 1;
pub(crate) const HEADER_BYTES: usize = 64;
/// The header is this many bytes of fields, and then the checksum.
pub(crate) const FIELD_BYTES: usize = 32;
/// Of every tensor in the file.
pub const ALIGNMENT: usize = 64;

pub(crate) struct Header {
    pub file_bytes: u64,
    pub description_bytes: u64,
}

/// Whether these bytes start as an artifact does.
pub fn has_magic(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC)
}

impl Header {
    pub fn fields(&self) -> Vec<u8> {
        let lengths = [self.file_bytes, self.description_bytes].map(u64::to_le_bytes);
        [&MAGIC[..], &VERSION.to_le_bytes(), &[0; 4], lengths.as_flattened()].concat()
    }

    /// Checks all of a file but its checksum.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let has = file.len() as u64;
        if !has_magic(file) && !MAGIC.starts_with(file) {
            return Err(Error::new("it is not a Tensmith artifact, or its first bytes are damaged").with_help(
                "`tensmith build` makes an artifact from an .onnx file; copy one as binary, never as text",
            ));
        }
        let Some(header) = file.first_chunk::<HEADER_BYTES>() else {
            return Err(Error::damaged(format!("it is cut short, with {has} bytes")));
        };
        let number = |at: usize, len| header[at..at + len].iter().rfold(0, |high, &low| high << 8 | u64::from(low));
        let (version, file_bytes, description_bytes) = (number(8, 4), number(16, 8), number(24, 8));
        if version > VERSION.into() {
            let release = env!("CARGO_PKG_VERSION");
            let cause =
                format!("it is in format version {version}, but Tensmith {release} reads up to version {VERSION}");
            let help = "upgrade Tensmith here, or build it with this release; if no later one made it, it is damaged";
            return Err(Error::new(cause).with_help(help));
        }
        if has < file_bytes {
            return Err(Error::damaged(format!("it is cut short, with {has} of its {file_bytes} bytes")));
        }
        if has > file_bytes {
            return Err(Error::damaged(format!("it has {has} bytes, but its header says {file_bytes}")));
        }
        if version == 0 || description_bytes > has - HEADER_BYTES as u64 {
            return Err(Error::damaged("its header is impossible"));
        }
        Ok(Self { file_bytes, description_bytes })
    }
}
