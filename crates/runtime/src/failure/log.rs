//! Reads compilers' logs, which have no common form.

const SHOWN_LINES: usize = 20;
const SHOWN_COLUMNS: usize = 240;
/// Lines shown before the first error, of the log and of the source.
const CONTEXT_LINES: usize = 2;
/// Characters of source shown on each side of the caret.
const REACH: usize = 80;

/// Where the first error is. Both count from 1.
pub(crate) struct Position<'a> {
    pub line: usize,
    column: Option<usize>,
    message: &'a str,
}

pub(crate) fn position(log: &str) -> Option<Position<'_>> {
    log.lines().filter(|line| is_error(line)).find_map(position_in)
}

/// Whether sound source was refused for its size. These are the words of NVIDIA's assembler and of AMD's compiler.
pub(crate) fn lacks_resources(log: &str) -> bool {
    log.contains("uses too much shared data") || (log.contains("local memory") && log.contains("exceed"))
}

fn is_error(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    line.contains("error:") || line.contains("error #")
}

/// Takes `file:3:20:` (gcc, clang and most drivers), `file(3):` (NVRTC) and `"file", line 3:` (older AMD drivers).
fn position_in(message: &str) -> Option<Position<'_>> {
    let marks = message.match_indices([':', '(']).chain(message.match_indices(", line "));
    let (file, line, rest) = marks.into_iter().find_map(|(at, mark)| {
        let (line, rest) = number(&message[at + mark.len()..])?;
        rest.starts_with(if mark == "(" { "):" } else { ":" }).then_some((&message[..at], line, rest))
    })?;
    let column = rest.strip_prefix(':').and_then(number).map(|(column, _)| column);
    (!file.ends_with(".h")).then_some(Position { line, column, message })
}

fn number(text: &str) -> Option<(usize, &str)> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    Some((digits.parse().ok()?, rest))
}

/// Source that a log knows by a name of its own.
pub(super) struct Part<'a> {
    pub name: &'a str,
    first_line: usize,
    /// The lines of the whole source that come before it.
    after: usize,
    text: &'a str,
}

/// The parts that `#line` directives make of a source, which is how it holds a user's text.
pub(super) fn parts(source: &str) -> Vec<Part<'_>> {
    fn directive(line: &str) -> Option<(usize, &str)> {
        let (first_line, rest) = number(line.strip_prefix("#line ")?)?;
        Some((first_line, rest.strip_prefix(" \"")?.strip_suffix("\"\n")?))
    }
    let (mut parts, mut rest) = (Vec::<Part>::new(), source);
    for (before, line) in source.split_inclusive('\n').enumerate() {
        rest = &rest[line.len()..];
        if let Some((first_line, name)) = directive(line) {
            if let Some(last) = parts.last_mut() {
                last.text = &last.text[..last.text.len() - rest.len() - line.len()];
            }
            parts.push(Part { name, first_line, after: before + 1, text: rest });
        }
    }
    parts
}

/// The failing line of `source` and those before it, with a caret.
pub(super) fn excerpt(log: &str, source: &str) -> Option<String> {
    quote(position(log)?, &Part { name: "the source", first_line: 1, after: 0, text: source })
}

fn quote(
    Position { line, column, message }: Position,
    &Part { name, first_line, text: source, .. }: &Part,
) -> Option<String> {
    let before = line.checked_sub(first_line)?;
    let failing = source.lines().nth(before)?;
    // With no column, the caret goes under the name that the message quotes, or else under the start of the line.
    let quoted = || message.rsplit(['"', '\'']).skip(1).step_by(2).find_map(|name| failing.find(name));
    let byte = column.map(|column| column.saturating_sub(1)).or_else(quoted);
    let byte = byte.unwrap_or(failing.len() - failing.trim_start().len());
    let caret = failing.char_indices().take_while(|&(at, _)| at < byte).count();

    let (skipped, width) = (caret.saturating_sub(REACH), line.to_string().len());
    let mut text = format!("line {line} of {name}:\n");
    for (number, code) in (first_line..=line).zip(source.lines()).skip(before.saturating_sub(CONTEXT_LINES)) {
        let code: String = code.chars().skip(skipped).take(2 * REACH).map(printable).collect();
        text += format!("  {number:width$} | {code}").trim_end();
        text.push('\n');
    }
    Some(text + &format!("  {:width$} | {}^", "", " ".repeat(caret - skipped)))
}

/// The same, from whichever part the first error names. For one inside a macro, gcc names its use in a later note.
pub(super) fn excerpt_among(log: &str, parts: &[Part]) -> Option<String> {
    let mut lines = log.lines().skip_while(|line| !is_error(line));
    let (first, notes) = (lines.next()?, lines.take_while(|line| !is_error(line)));
    // NVIDIA's OpenCL compiler counts the lines of the whole source, whatever the directives say.
    if first.starts_with("<kernel>:") {
        let found = position_in(first)?;
        let part = parts.iter().rfind(|part| part.after < found.line)?;
        return quote(Position { line: found.line - part.after - 1 + part.first_line, ..found }, part);
    }
    [first].into_iter().chain(notes.filter(|note| note.contains("in expansion of macro"))).find_map(|message| {
        let mention = |name: &str| {
            let follows = |&(at, _): &(usize, &str)| message[at + name.len()..].starts_with([':', '(']);
            message.match_indices(name).find(follows).map(|(at, _)| at)
        };
        // Of `a.cl` and `data.cl`, the longer starts first.
        let (at, part) = parts.iter().filter_map(|part| Some((mention(part.name)?, part))).min_by_key(|(at, _)| *at)?;
        quote(position_in(&message[at + part.name.len()..])?, part)
    })
}

/// As much of a log as fits on a screen, indented, and always with its first error.
pub(super) fn shortened(log: &str) -> String {
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let first_error = lines.iter().position(|line| is_error(line)).unwrap_or(0);
    let start = first_error.saturating_sub(CONTEXT_LINES).min(lines.len().saturating_sub(SHOWN_LINES));
    let cut = |line: &&str| {
        let shown: String = line.chars().take(SHOWN_COLUMNS).map(printable).collect();
        format!("  {shown}{}", if line.chars().nth(SHOWN_COLUMNS).is_some() { "..." } else { "" })
    };
    let mut shown: Vec<_> = lines[start..].iter().take(SHOWN_LINES).map(cut).collect();
    match lines.len() - shown.len() {
        0 if shown.is_empty() => shown.push("  (the log is empty)".into()),
        0 => {}
        hidden => shown.push(format!("  ({hidden} more lines are in the full log)")),
    }
    shown.join("\n")
}

fn printable(c: char) -> char {
    if c.is_control() { ' ' } else { c }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "void f() {\n  int a = oops;\n}\n";

    #[test]
    fn the_caret_is_under_the_fault_whichever_vendor_wrote_the_log() {
        for log in [
            "f.c: In function 'f':\nf.c:1:1: warning: unused\nf.c:2:11: error: 'oops' undeclared",
            "error: /home/me (2)/pocl/tempfile_a1.cl:2:11: use of undeclared identifier 'oops'",
            "<kernel>:2:11: error: use of undeclared identifier",
            "BC-src-code:2:11: error: use of undeclared identifier",
            "1:2:11: error: use of undeclared identifier",
            "f.cu(2): error: identifier \"oops\" is undefined",
            "\"/tmp/OCL7.cl\", line 2: error: identifier \"oops\" is undefined",
        ] {
            let expected = "line 2 of the source:\n  1 | void f() {\n  2 |   int a = oops;\n    |           ^";
            assert_eq!(excerpt(log, SOURCE).as_deref(), Some(expected), "{log}");
        }
    }

    #[test]
    fn a_log_that_points_at_no_line_of_the_source_gives_no_excerpt() {
        for log in ["", "error: internal", "f.c:0:1: error: x", "f.c:99:1: error: x", "stdint.h:2:1: error: x"] {
            assert_eq!(excerpt(log, SOURCE), None, "{log}");
        }
    }

    #[test]
    fn a_users_text_within_generated_source_is_quoted_by_its_own_lines() {
        let source = format!("#define M oops\n#line 40 \"my.py\"\n{SOURCE}#line 1 \"rest\"\n");
        for log in [
            "my.py:41:11: error: 'oops' undeclared",
            "<kernel>:4:11: error: use of undeclared identifier 'oops'",
            "f.c:1:11: error: 'oops' undeclared\nmy.py:41:11: note: in expansion of macro 'M'",
        ] {
            let expected = "line 41 of my.py:\n  40 | void f() {\n  41 |   int a = oops;\n     |           ^";
            assert_eq!(excerpt_among(log, &parts(&source)).as_deref(), Some(expected), "{log}");
        }
    }

    #[test]
    fn a_long_line_is_cut_around_the_caret() {
        let source = format!("{}oops{}", "é".repeat(500), "b".repeat(500));
        let text = excerpt("f.c:1:1001: error: x", &source).unwrap();
        let lines: Vec<Vec<_>> = text.lines().map(|line| line.chars().collect()).collect();
        assert!(lines[1].len() < 200 && lines[1][lines[2].len() - 1..].starts_with(&['o', 'o']), "{text}");
    }

    #[test]
    fn a_long_log_is_cut_but_keeps_its_first_error() {
        let noise = format!("warning: \x1b[2J{}\n", "w".repeat(5000)).repeat(500);
        let text = shortened(&format!("{noise}f.c:2:11: error: the cause\n{noise}"));
        assert!(text.contains("error: the cause\n") && text.ends_with("(981 more lines are in the full log)"));
        assert!(text.len() < 6000 && !text.contains('\x1b'));
    }
}
