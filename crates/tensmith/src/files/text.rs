//! Text files, as shells and editors save them.

use super::disk::{Outcome, open, refuse_impostor};
use std::io::Read;
use std::path::Path;

/// Reads UTF-8 or UTF-16, with or without a byte order mark. PowerShell's `>` writes UTF-16.
pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Outcome<String> {
    let (file, length) = open(path)?;
    if length > max_bytes {
        return Err(format!("it has {length} bytes; the limit is {max_bytes}").into());
    }
    let mut bytes = Vec::new();
    file.take(max_bytes).read_to_end(&mut bytes)?;
    refuse_impostor(&bytes, "the file itself")?;
    // With no mark, a zero byte gives UTF-16 away, since these files start with ASCII.
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    let text = text.ok_or("it is neither UTF-8 nor UTF-16 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, odd) = bytes.as_chunks();
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok().filter(|_| odd.is_empty())
}
