use super::{Atom, Binary, Sym};
use std::fmt;

impl Sym {
    /// Readable text. Dimension `i` is `dims[i]`, or `d{i}` past the end; variable `i` is `i{i}`.
    pub fn text(&self, dims: &[String]) -> String {
        let mut text = String::new();
        let mut push = |coefficient: i64, mut factors: Vec<String>| {
            if coefficient.unsigned_abs() != 1 || factors.is_empty() {
                factors.insert(0, coefficient.unsigned_abs().to_string());
            }
            text += match (text.is_empty(), coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &factors.join("*");
        };
        for term in &self.terms {
            push(term.coefficient, term.factors.iter().map(|atom| atom.text(dims)).collect());
        }
        if self.constant != 0 || self.terms.is_empty() {
            push(self.constant, Vec::new());
        }
        text
    }
}

impl Atom {
    fn text(&self, dims: &[String]) -> String {
        let operand = |side: &Sym| {
            let simple = side.as_const().is_some() || side.as_atom().is_some();
            if simple { side.text(dims) } else { format!("({})", side.text(dims)) }
        };
        match self {
            Atom::Dim(id) => dims.get(*id).cloned().unwrap_or_else(|| format!("d{id}")),
            Atom::Var(id, _) => format!("i{id}"),
            Atom::Binary(Binary::Div, pair) => format!("({} / {})", operand(&pair[0]), operand(&pair[1])),
            Atom::Binary(Binary::Rem, pair) => format!("({} % {})", operand(&pair[0]), operand(&pair[1])),
            Atom::Binary(Binary::Min, pair) => format!("min({}, {})", pair[0].text(dims), pair[1].text(dims)),
            Atom::Binary(Binary::Max, pair) => format!("max({}, {})", pair[0].text(dims), pair[1].text(dims)),
        }
    }
}

impl fmt::Display for Sym {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text(&[]))
    }
}

impl fmt::Debug for Sym {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
