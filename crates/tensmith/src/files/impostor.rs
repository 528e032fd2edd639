//! The things that people end up with in place of the file that they wanted.

use super::Outcome;
use crate::{Error, ErrorKind};

/// `head` is the start of a file, and `what` is what the file should be.
pub(super) fn refuse(head: &[u8], what: &str) -> Outcome<()> {
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
    let starts = |start: &str| text.get(..start.len()).is_some_and(|text| text.eq_ignore_ascii_case(start.as_bytes()));
    let (found, help) = if starts("version https://git-lfs") {
        ("a Git LFS pointer", "fetch the real file with `git lfs pull`")
    } else if ["<!doctype", "<html", "<head", "<?xml", "<!--"].into_iter().any(starts) {
        ("an HTML page", "download the file itself: on huggingface.co, its address has /resolve/ in place of /blob/")
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::File, format!("it is {found}, not {what}")).with_help(help).into())
}
