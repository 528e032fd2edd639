//! Replaces each node of a narrow dtype by two: its bits, and its value in a dtype that devices have. Readers take
//! whichever suits them, and the other is pruned.

use crate::builder::syms;
use crate::error::Result;
use crate::simplify::SMALL_ELEMENTS;
use crate::{Builder, Graph, Kind, Node, NodeId, Op, of};
use std::collections::HashMap;
use tensmith_plan::{DType, Scalar, Sym, Tensor};

/// The columns of a packed constant that lie side by side, which is the lanes of the widest vector.
const PANEL: usize = 16;

pub fn hold_as_bits(graph: Graph) -> Result<Graph> {
    // The value that goes with each node of bits.
    let mut values: HashMap<NodeId, NodeId> = HashMap::new();
    Builder::rebuild(graph, |builder, node| {
        let dtype = node.dtype;
        let of_values = node.inputs.iter().map(|input| *values.get(input).unwrap_or(input)).collect();
        let mut computed = Node { inputs: of_values, dtype: dtype.computed(), ..node.clone() };
        let mut stored = Node { dtype: dtype.stored(), ..node };
        let (bits, value) = match &mut stored.kind {
            Kind::Map(Op::Bitcast) => (builder.bitcast(stored.inputs[0], dtype.stored())?, None),
            _ if !dtype.is_narrow() => return Ok(builder.keep(computed)),
            Kind::Input(_) | Kind::Variable(_) => (builder.keep(stored), None),
            Kind::Constant(tensor) if tensor.len() > SMALL_ELEMENTS && dtype.size() == 1 => {
                (builder.packed_constant(tensor)?, None)
            }
            Kind::Constant(tensor) => {
                let value = Tensor::from_fn(dtype.computed(), tensor.shape(), |i| tensor.get(i))?;
                let bits = Tensor::from_bytes(dtype.stored(), tensor.shape(), tensor.bytes())?;
                (builder.constant(bits)?, Some(builder.constant(value)?))
            }
            Kind::View { access, fill } => {
                computed.kind = Kind::View { access: access.clone(), fill: fill.cast(dtype.computed()) };
                *fill = Scalar::from_bits(dtype.stored(), fill.bits());
                (builder.keep(stored), Some(builder.keep(computed)))
            }
            _ => {
                let wide = builder.keep(computed);
                (builder.encode(wide, dtype)?, None)
            }
        };
        if !dtype.is_narrow() {
            return Ok(bits);
        }
        // A copy, since a cast of bits can give back a node that stands for something else.
        let bits = builder.push(Kind::Map(Op::Cast), &[bits], dtype.stored(), builder.shape(bits))?;
        values.insert(bits, value.map_or_else(|| builder.decode(bits, dtype), Ok)?);
        Ok(bits)
    })
}

impl Builder {
    /// The bits of a constant, with several rows in each byte where they fit. Columns stay in separate bytes, so a
    /// vector of them is one load and one shift.
    fn packed_constant(&mut self, tensor: &Tensor) -> Result<NodeId> {
        let (bits, shape) = (tensor.dtype().bits(), tensor.shape());
        let (each, mask) = (8 / bits, u8::MAX >> (8 - bits));
        if each == 1 {
            return self.constant(Tensor::from_bytes(DType::U8, shape, tensor.bytes())?);
        }
        let columns = if let [_, .., last] = shape { *last } else { 1 };
        let (rows, width) = (tensor.len() / columns, if columns.is_multiple_of(PANEL) { PANEL } else { columns });
        let depth = rows.div_ceil(each);
        let mut packed = Tensor::zeros(DType::U8, &[columns / width, depth, width])?;
        let bytes = packed.bytes_mut();
        for (row, codes) in tensor.bytes().chunks(columns).enumerate() {
            for (panel, codes) in codes.chunks(width).enumerate() {
                let line = &mut bytes[(panel * depth + row / each) * width..];
                line.iter_mut().zip(codes).for_each(|(byte, code)| *byte |= (code & mask) << (row % each * bits));
            }
        }
        let shape = syms(shape);
        let (row, column) = Sym::flatten(&Sym::vars(&shape), &shape).divide(&columns.into());
        let packed = self.constant(packed)?;
        let spread = self.view(packed, shape.clone(), vec![&column / width, &row / each, &column % width])?;
        let shift = self.iota(&shape, |_| &row % each * bits)?;
        self.compute(of(spread).cast(DType::I32).with(Op::ShiftRight, of(shift).cast(DType::I32)).cast(DType::U8))
    }
}
