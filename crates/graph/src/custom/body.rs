//! The text of a custom operator, checked for what would build on one back end and not on another. Grammar and types
//! are left to their compilers.

use super::dialect::{KEYWORDS, PREFIX, REFUSED, is_callable};
use super::division::{Division, divisions};
use crate::Error;
use crate::error::{Result, ensure};
use std::collections::{BTreeMap, BTreeSet};

const MAX_BYTES: usize = 1 << 18;
/// With the free dimensions, that stays within the 128 arguments that every OpenCL device takes.
const MAX_ARGUMENTS: usize = 32;
const MAX_NAME: usize = 64;
/// C's operators of two characters.
const PAIRS: &str = "++ -- -> << >> <= >= == != && || += -= *= /= %= &= |= ^=";

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Body {
    pub name: String,
    /// The inputs, and then the outputs.
    pub arguments: Vec<String>,
    pub inputs: usize,
    /// Printable ASCII, in which any other character of a comment has become a space.
    pub text: String,
    /// Safe between quotes in C.
    pub file: String,
    pub first_line: usize,
    /// Each name in the text, and the lines of the file that have it.
    pub words: BTreeMap<String, BTreeSet<usize>>,
    /// The arguments that `add_to` is used on.
    pub added: BTreeSet<usize>,
    /// In the order of their operators.
    pub divisions: Vec<Division>,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    /// Where it starts, in bytes.
    pub at: usize,
    pub line: usize,
}

impl Body {
    /// `text` starts on that line of that file.
    pub fn new(name: &str, inputs: &[&str], outputs: &[&str], text: &str, (file, line): (&str, usize)) -> Result<Self> {
        ensure!(is_name(name), "{name:?} cannot name an operator; expected up to {MAX_NAME} letters, digits and _");
        let names = [inputs, outputs].concat();
        ensure!(!inputs.is_empty() && !outputs.is_empty(), "{name} needs at least one input and one output");
        ensure!(names.len() <= MAX_ARGUMENTS, "{name} has {} arguments, but the limit is {MAX_ARGUMENTS}", names.len());
        ensure!(text.len() <= MAX_BYTES, "the body of {name} has {} bytes, but the limit is {MAX_BYTES}", text.len());
        ensure!((1..1 << 30).contains(&line), "the body of {name} cannot start on line {line}");
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "./-+ <>".contains(c);
        let mut body = Self {
            name: name.into(),
            arguments: Vec::new(),
            inputs: inputs.len(),
            text: text.replace('\r', " "),
            file: file.chars().take(200).map(|c| if is_plain(c) { c } else { '_' }).collect(),
            first_line: line,
            words: BTreeMap::new(),
            added: BTreeSet::new(),
            divisions: Vec::new(),
        };
        for argument in names {
            body.check_name(argument)?;
            body.arguments.push(argument.into());
        }
        let text = body.text.clone();
        let tokens = body.split(&text)?;
        body.check_brackets(&tokens)?;
        body.read_words(&tokens)?;
        // Only comments still hold such characters. A backslash or a trigraph there would swallow the next line.
        let is_kept = |c: char| (c.is_ascii_graphic() && !"\\@".contains(c)) || "\n\t".contains(c);
        body.text = text.chars().map(|c| if is_kept(c) { c } else { ' ' }).collect::<String>().replace("??/", "? /");
        // That may have moved the tokens.
        body.divisions = divisions(&body.split(&body.text)?);
        Ok(body)
    }

    /// Refuses what cannot name a further argument or a parameter.
    pub fn check_name(&self, name: &str) -> Result<()> {
        let cannot =
            |why: &str| Err(Error(format!("{name:?} cannot name an argument or parameter of {}: {why}", self.name)));
        match () {
            _ if !is_name(name) => cannot("expected a letter, and then letters, digits and _"),
            _ if self.arguments.iter().any(|other| other == name) => cannot("an argument has that name"),
            _ if is_callable(name) || KEYWORDS.contains(&name) || is_refused(name) => {
                cannot("the dialect has that word")
            }
            _ => Ok(()),
        }
    }

    fn split<'a>(&self, text: &'a str) -> Result<Vec<Token<'a>>> {
        let (mut tokens, mut at, mut line) = (Vec::new(), 0, self.first_line);
        while let Some(first) = text[at..].chars().next() {
            let (rest, here) = (&text[at..], Token { text: "", at, line });
            let (length, is_token) = match first {
                ' ' | '\t' | '\n' => (1, false),
                _ if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), false),
                _ if rest.starts_with("/*") => match rest[2..].find("*/") {
                    Some(length) => (length + 4, false),
                    None => return Err(self.fault(here, "this comment has no end")),
                },
                '#' => return Err(self.fault(here, "the dialect has no preprocessor; use a parameter and a plain if")),
                _ if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) => {
                    (number_length(rest), true)
                }
                _ if first.is_ascii_alphabetic() || first == '_' => {
                    (rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()), true)
                }
                _ if ["<<=", ">>="].iter().any(|triple| rest.starts_with(triple)) => (3, true),
                _ if PAIRS.split(' ').any(|pair| rest.starts_with(pair)) => (2, true),
                _ if "()[]{}+-*/%&|^~!<>=?:;,.".contains(first) => (1, true),
                _ => return Err(self.fault(here, &format!("the dialect has no use for {first:?}"))),
            };
            tokens.extend(is_token.then_some(Token { text: &rest[..length], ..here }));
            (at, line) = (at + length, line + rest[..length].matches('\n').count());
        }
        Ok(tokens)
    }

    /// A compiler would find the fault only in the generated text that follows.
    fn check_brackets(&self, tokens: &[Token]) -> Result<()> {
        let mut open: Vec<Token> = Vec::new();
        for &token in tokens {
            match (open.last().map(|last| last.text), token.text) {
                (_, "(" | "[" | "{") => open.push(token),
                (Some("("), ")") | (Some("["), "]") | (Some("{"), "}") => _ = open.pop(),
                (None, ")" | "]" | "}") => {
                    return Err(self.fault(token, &format!("this {} closes nothing", token.text)));
                }
                (_, ")" | "]" | "}") => break,
                _ => {}
            }
        }
        open.pop().map_or(Ok(()), |token| Err(self.fault(token, &format!("this {} is not closed", token.text))))
    }

    fn read_words(&mut self, tokens: &[Token]) -> Result<()> {
        let text = |i: usize| tokens.get(i).map_or("", |token| token.text);
        for (i, &token) in tokens.iter().enumerate() {
            let (word, is_called) = (token.text, text(i + 1) == "(");
            if !word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
                continue;
            }
            let argument = |name: &str| self.arguments.iter().position(|argument| argument == name);
            if is_refused(word) {
                return Err(self.fault(token, &format!("{word} cannot be used, since it differs between devices")));
            } else if text(i + 1) == "[" && argument(word).is_some() {
                return Err(self.fault(token, &format!("an element is written {word}(i, j), or flat({word}, i)")));
            } else if is_called && !is_callable(word) && argument(word).is_none() {
                return Err(self.fault(token, &format!("{word} is neither an argument nor a function of the dialect")));
            } else if is_called && ["extent", "size", "rank", "flat", "type"].contains(&word) {
                argument(text(i + 2)).ok_or_else(|| self.fault(token, &format!("{word} takes an argument's name")))?;
            } else if is_called && word == "add_to" {
                let output = argument(text(if text(i + 2) == "flat" { i + 4 } else { i + 2 }));
                let output = output.filter(|&output| output >= self.inputs);
                self.added.insert(output.ok_or_else(|| self.fault(token, "add_to takes an element of an output"))?);
            }
            self.words.entry(word.into()).or_default().insert(token.line);
        }
        Ok(())
    }

    fn fault(&self, Token { at, line, .. }: Token, why: &str) -> Error {
        let start = self.text[..at].rfind('\n').map_or(0, |end| end + 1);
        let column = self.text[start..at].chars().count();
        let skipped = column.saturating_sub(80);
        let shown = self.text[start..].chars().take_while(|&c| c != '\n').skip(skipped).take(160);
        let shown: String = shown.map(|c| if c.is_control() { ' ' } else { c }).collect();
        let (Self { file, name, .. }, caret) = (self, " ".repeat(column - skipped));
        Error(format!("{file}:{line}: in the operator {name}, {why}\n  | {}\n  | {caret}^", shown.trim_end()))
    }
}

/// As C's preprocessor reads a number, with its exponent and its suffix.
fn number_length(text: &str) -> usize {
    let goes_on = |pair: &[u8]| match pair[1] {
        b'+' | b'-' => b"eEpP".contains(&pair[0]),
        next => next.is_ascii_alphanumeric() || b"._".contains(&next),
    };
    1 + text.as_bytes().windows(2).take_while(|pair| goes_on(pair)).count()
}

fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn is_refused(word: &str) -> bool {
    REFUSED.contains(&word) || word.starts_with(PREFIX) || word.starts_with("__")
}
