//! Sees an operand of a contraction as `(bytes - zero) * scale`.

use crate::{Access, Kind, Node, NodeId, Op};
use tensmith_plan::sym::{Atom, Term};
use tensmith_plan::{DType, Scalar, Sym};

/// The most views in a row that are looked through. Each reshape multiplies the size of an index.
const MAX_VIEWS: usize = 6;

/// Elements of a node, in the contraction's variables.
#[derive(Clone)]
pub struct Read {
    pub node: NodeId,
    pub index: Vec<Sym>,
}

pub struct Operand {
    pub bytes: Read,
    /// The axes of `bytes` on which the contraction pads it, with the value that stands for zero.
    pub padded: Vec<usize>,
    /// Neither varies along the sum. The zero is a whole number in the range of the bytes.
    pub zero: Option<Read>,
    pub scale: Option<Read>,
}

impl Operand {
    pub fn of(nodes: &[Node], contraction: &Node, side: usize, access: &Access) -> Option<Self> {
        // Padding belongs to the axes of the very tensor that is read.
        let settle = |read: Read| if access.padded.is_empty() { read.beneath_views(nodes) } else { read };
        let mut at = settle(Read { node: contraction.inputs[side], index: access.index.clone() });
        let [scale, zero] = [Op::Mul, Op::Sub].map(|op| {
            let &[first, second] = &nodes[at.node].inputs[..] else { return None };
            let other = Read { node: second, index: at.index.clone() }.beneath_views(nodes);
            (nodes[at.node].kind == Kind::Map(op)).then(|| at = settle(Read { node: first, ..at.clone() }))?;
            Some(other)
        });
        let &[source] = &nodes[at.node].inputs[..] else { return None };
        let dtype = nodes[source].dtype;

        let is_padded = |var: usize| access.padded.iter().any(|&axis| access.index[axis].uses(var));
        let mut fixed = (0..contraction.space().len()).filter(|&var| var >= contraction.shape.len() || is_padded(var));
        let varies = fixed.any(|var| scale.iter().chain(&zero).any(|read| read.uses(var)));
        // Padding is written out from the first index to the last, with one value.
        let is_rising =
            |term: &Term| term.coefficient > 0 && matches!(term.factors[..], [Atom::Var(..) | Atom::Dim(_)]);
        let is_offset = |term: &Term| (0..contraction.space().len()).all(|var| !Sym::from(term.clone()).uses(var));
        let mut terms = access.padded.iter().flat_map(|&axis| access.index[axis].terms());
        let rises = terms.all(|term| is_rising(term) || is_offset(term));
        let is_single = |zero: &Read| zero.index.iter().all(|index| index.as_const().is_some());
        let fits = nodes[at.node].kind == Kind::Map(Op::Cast)
            && dtype.is_byte()
            && !varies
            && (access.padded.is_empty() || (rises && zero.as_ref().is_none_or(is_single)))
            && zero.as_ref().is_none_or(|zero| is_level(nodes, zero.node, dtype));
        fits.then(|| Self { bytes: settle(Read { node: source, ..at }), padded: access.padded.clone(), zero, scale })
    }
}

impl Read {
    pub fn uses(&self, var: usize) -> bool {
        self.index.iter().any(|index| index.uses(var))
    }

    fn beneath_views(mut self, nodes: &[Node]) -> Self {
        for _ in 0..MAX_VIEWS {
            match &nodes[self.node].kind {
                Kind::View { access, .. } if access.padded.is_empty() => {
                    self = Self { node: nodes[self.node].inputs[0], index: access.at(&self.index) };
                }
                _ => break,
            }
        }
        self
    }
}

/// Whether each element is sure to be a value of that dtype.
fn is_level(nodes: &[Node], node: NodeId, dtype: DType) -> bool {
    match &nodes[node].kind {
        Kind::Map(Op::Cast) => nodes[nodes[node].inputs[0]].dtype == dtype,
        Kind::Constant(tensor) => {
            (0..tensor.len()).all(|i| tensor.get(i).cast(dtype).as_f64() == tensor.get(i).as_f64())
        }
        _ => false,
    }
}

/// The value of all of a zero point's elements, if it is a constant with only one.
pub fn uniform(nodes: &[Node], mut node: NodeId) -> Option<Scalar> {
    loop {
        match &nodes[node].kind {
            Kind::Map(Op::Cast) if nodes[nodes[node].inputs[0]].dtype.is_byte() => node = nodes[node].inputs[0],
            Kind::View { access, .. } if access.padded.is_empty() => node = nodes[node].inputs[0],
            Kind::Constant(tensor) if !tensor.is_empty() => {
                return (1..tensor.len()).all(|i| tensor.get(i) == tensor.get(0)).then(|| tensor.get(0));
            }
            _ => return None,
        }
    }
}
