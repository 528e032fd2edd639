//! Finds the operands of `/` and `%` in a body, so that a divisor can be tested before a CPU traps on it.

use super::body::Token;
use super::dialect::{KEYWORDS, STATEMENTS};
use std::ops::Range;

/// A longer operand is left untested, since the test repeats its text.
const MAX_TOKENS: usize = 256;

/// A quotient or a remainder whose divisor is more than a number. Places are in bytes of the body's text.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Division {
    /// Each is on one line, with no comments.
    pub operands: [String; 2],
    pub divisor: Range<usize>,
    pub line: usize,
}

/// The tokens' brackets must match.
pub(super) fn divisions(tokens: &[Token]) -> Vec<Division> {
    let code = Code::new(tokens);
    let division = |at: usize| {
        let end = match code.text(at) {
            "/" | "%" => code.operand_end(at + 1)?,
            "/=" | "%=" => code.assigned_end(at + 1)?,
            _ => return None,
        };
        let (left, right) = (&tokens[code.product_start(at)?..at], &tokens[at + 1..end]);
        let (first, last) = (right.first()?, right.last()?);
        let is_number = right.len() == 1 && first.text.starts_with(|c| ('1'..='9').contains(&c));
        (!left.is_empty() && !is_number && right.len() <= MAX_TOKENS).then(|| Division {
            operands: [left, right].map(|side| Vec::from_iter(side.iter().map(|token| token.text)).join(" ")),
            divisor: first.at..last.at + last.text.len(),
            line: tokens[at].line,
        })
    };
    (0..tokens.len()).filter_map(division).collect()
}

struct Code<'a> {
    tokens: &'a [Token<'a>],
    /// For each bracket, the other of its pair. Any other token is its own.
    partners: Vec<usize>,
    typedefs: Vec<&'a str>,
}

impl<'a> Code<'a> {
    fn new(tokens: &'a [Token<'a>]) -> Self {
        let (mut partners, mut open) = (Vec::from_iter(0..tokens.len()), Vec::new());
        let (mut typedefs, mut typedef_depth) = (Vec::new(), None);
        for (at, token) in tokens.iter().enumerate() {
            match token.text {
                "(" | "[" | "{" => open.push(at),
                ")" | "]" | "}" => partners.swap(at, open.pop().unwrap_or(at)),
                "typedef" => typedef_depth = Some(open.len()),
                end @ ("," | ";") if typedef_depth == Some(open.len()) => {
                    typedefs.push(tokens[at - 1].text);
                    typedef_depth = typedef_depth.filter(|_| end == ",");
                }
                _ => {}
            }
        }
        Self { tokens, partners, typedefs }
    }

    /// It is empty outside the body, at either end.
    fn text(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |token| token.text)
    }

    /// Whether it is a name or a number.
    fn is_value(&self, at: usize) -> bool {
        let text = self.text(at);
        text.contains(|c: char| c.is_ascii_alphanumeric() || c == '_') && !STATEMENTS.contains(&text)
    }

    fn opens_cast(&self, at: usize) -> bool {
        let (word, before) = (self.text(at + 1), at.wrapping_sub(1));
        let is_type = KEYWORDS.contains(&word) && !["true", "false", "INFINITY", "NAN"].contains(&word);
        let names_type = is_type || word == "type" || self.typedefs.contains(&word);
        self.text(at) == "(" && names_type && self.text(before) != "sizeof" && !self.is_value(before)
    }

    /// Whether it opens the head of a statement, as after `if`.
    fn opens_head(&self, at: usize) -> bool {
        ["if", "for", "while", "switch"].contains(&self.text(at.wrapping_sub(1)))
    }

    /// Whether that brace ends a compound literal, and not a block.
    fn closes_literal(&self, at: usize) -> bool {
        let before = self.partners[at].wrapping_sub(1);
        self.text(before) == ")" && !self.opens_head(self.partners[before])
    }

    /// Whether an operand ends there, so that a sign after it is no prefix.
    fn ends_operand(&self, at: usize) -> bool {
        match self.text(at) {
            ")" => !self.opens_cast(self.partners[at]) && !self.opens_head(self.partners[at]),
            "]" | "++" | "--" => true,
            _ => self.is_value(at),
        }
    }

    /// Where the product that ends before that operator starts.
    fn product_start(&self, operator: usize) -> Option<usize> {
        let mut start = operator;
        while operator - start <= MAX_TOKENS {
            let last = start.wrapping_sub(1);
            start = match self.text(last) {
                ")" | "]" if !self.opens_head(self.partners[last]) => self.partners[last],
                "*" | "/" | "%" | "." | "->" | "!" | "~" | "++" | "--" | "sizeof" => last,
                "+" | "-" | "&" if !self.ends_operand(last.wrapping_sub(1)) => last,
                "}" if self.closes_literal(last) => return None,
                _ if self.is_value(last) => last,
                _ => return Some(start),
            };
        }
        None
    }

    /// Where the operand that starts there ends, with its prefixes, casts and suffixes.
    fn operand_end(&self, mut at: usize) -> Option<usize> {
        while self.opens_cast(at) || ["+", "-", "*", "&", "!", "~", "++", "--"].contains(&self.text(at)) {
            at = self.partners[at] + 1;
        }
        if !self.is_value(at) && self.text(at) != "(" {
            return None;
        }
        at = self.partners[at] + 1;
        loop {
            at = match self.text(at) {
                "(" | "[" | "++" | "--" => self.partners[at] + 1,
                "." | "->" if self.is_value(at + 1) => at + 2,
                _ => return Some(at),
            };
        }
    }

    /// Where the right side of an assignment ends.
    fn assigned_end(&self, start: usize) -> Option<usize> {
        let (mut at, mut choices) = (start, 0);
        while at - start <= MAX_TOKENS {
            match self.text(at) {
                "?" => choices += 1,
                ":" if choices > 0 => choices -= 1,
                "," if choices > 0 => {}
                "" | ";" | "," | ":" | ")" | "]" | "}" => return Some(at),
                _ => {}
            }
            at = self.partners[at] + 1;
        }
        None
    }
}
