//! Rearranges constant weights, once, into the order that a contraction reads them.

use crate::Error;
use crate::axes::Axes;
use crate::views::Element;
use half::f16;
use half::slice::HalfFloatSliceExt;
use tensmith_graph::{Graph, Kind, NodeId};
use tensmith_plan::sym::Atom;
use tensmith_plan::{DType, Sym, Tensor};

const COLUMNS_TOGETHER: usize = 8;

/// An operand as `[batch][panel][depth][width]`, padded with zeros to whole panels and to `depth`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    pub source: NodeId,
    pub dtype: DType,
    pub width: usize,
    pub depth: usize,
    /// Panels in each batch.
    pub panels: usize,
    /// The source's elements in each of its own: a word of bytes holds several neighbours along the depth.
    each: usize,
    /// An element's offset in the source is the sum of one from each of these.
    batch_offsets: Vec<i64>,
    free_offsets: Vec<i64>,
    summed_offsets: Vec<i64>,
}

impl Packing {
    /// Whether `element`, which is in the contraction's variables, is a constant whose address falls into a part for
    /// each role.
    pub fn is_possible(graph: &Graph, element: &Element, axes: &Axes, side: usize) -> bool {
        let source = &graph[element.node];
        let Kind::Constant(tensor) = &source.kind else { return false };
        let address = Sym::flatten(&element.index, &source.shape);
        let classes = [&axes.batch, &axes.free[side], &axes.summed];
        let separable = address.terms().iter().map(|term| Sym::from(term.clone())).all(|term| {
            classes.iter().filter(|class| class.iter().any(|&var| term.uses(var))).count() == 1
                && !term.mentions(&|atom| matches!(atom, Atom::Dim(_)))
        });
        let size =
            classes.iter().try_fold(1_i64, |size, class| Some(size.saturating_mul(axes.size(class).as_const()?)));
        // A broadcast constant would grow without bound.
        separable && size.is_some_and(|size| size <= 4 * tensor.len() as i64) && element.guards.is_empty()
    }

    /// Plans to pack an element in blocks of `[width, depth]`, where that is possible.
    pub fn new(
        graph: &Graph,
        element: &Element,
        axes: &Axes,
        side: usize,
        block: [usize; 2],
        dtype: DType,
    ) -> Option<Self> {
        if !Self::is_possible(graph, element, axes, side) {
            return None;
        }
        let address = Sym::flatten(&element.index, &graph[element.node].shape);
        let classes = [&axes.batch, &axes.free[side], &axes.summed];
        let origin = address.eval(&[]);
        let [batch, free_offsets, summed_offsets] = classes.map(|class| offsets(&address, axes, class));
        Some(Self {
            source: element.node,
            dtype,
            width: block[0],
            depth: summed_offsets.len().next_multiple_of(block[1]),
            panels: free_offsets.len().div_ceil(block[0]),
            each: 1,
            batch_offsets: batch.iter().map(|offset| offset + origin).collect(),
            free_offsets,
            summed_offsets,
        })
    }

    /// The same for bytes, in words of that many and in blocks of `depth` words.
    pub fn in_words(self, each: usize, depth: usize) -> Self {
        let dtype = if each == 2 { DType::I16 } else { DType::I32 };
        Self { dtype, each, depth: self.summed_offsets.len().div_ceil(each).next_multiple_of(depth), ..self }
    }

    pub fn elements(&self) -> usize {
        self.batch_offsets.len() * self.panels * self.depth * self.width
    }

    pub fn address(&self, batch: &Sym, free: &Sym, summed: &Sym) -> Sym {
        let (panel, column) = free.divide(&self.width.into());
        ((batch * self.panels + panel) * self.depth + summed) * self.width + column
    }

    pub fn apply(&self, graph: &Graph) -> Result<Tensor, Error> {
        self.pack(self.weights(graph)?)
    }

    pub fn weights<'g>(&self, graph: &'g Graph) -> Result<&'g Tensor, Error> {
        match &graph[self.source].kind {
            Kind::Constant(source) => Ok(source),
            _ => Err(Error("internal error: weights were freed before they were packed".into())),
        }
    }

    pub fn pack(&self, source: &Tensor) -> Result<Tensor, Error> {
        let len = self.elements();
        let failed = |error: tensmith_plan::TensorError| Error(format!("cannot pack the model's weights: {error}"));
        let mut packed =
            Tensor::zeros(if self.each > 1 { self.dtype } else { source.dtype() }, &[len]).map_err(failed)?;
        match source.dtype().size() {
            1 => self.copy::<1>(source, &mut packed),
            2 => self.copy::<2>(source, &mut packed),
            4 => self.copy::<4>(source, &mut packed),
            _ => self.copy::<8>(source, &mut packed),
        }
        match packed.as_slice::<f32>() {
            Some(singles) if self.dtype == DType::F16 => {
                let mut halves = vec![f16::ZERO; len];
                halves.convert_from_f32_slice(singles);
                Tensor::from_slice(&[len], &halves).map_err(failed)
            }
            _ => Ok(packed),
        }
    }

    fn copy<const SIZE: usize>(&self, source: &Tensor, packed: &mut Tensor) {
        let (source, packed) = (source.bytes().as_chunks::<SIZE>().0, packed.bytes_mut().as_chunks_mut::<SIZE>().0);
        let place = |k: usize| k / self.each * self.each * self.width + k % self.each;
        let places: Vec<_> = (0..self.summed_offsets.len()).map(place).collect();
        let panels = self
            .batch_offsets
            .iter()
            .flat_map(|batch| self.free_offsets.chunks(self.width).map(move |free| (batch, free)));
        for ((batch, columns), panel) in panels.zip(packed.chunks_mut(self.depth * self.width * self.each)) {
            // A few columns at a time, so that the lines of the source stay in the cache even if they all share one
            // set.
            let is_row = self.each == 1 && columns.is_sorted_by(|a, b| a + 1 == *b);
            let together = if is_row { self.width } else { COLUMNS_TOGETHER };
            for (first, columns) in (0..).step_by(together).zip(columns.chunks(together)) {
                for (&summed, &place) in self.summed_offsets.iter().zip(&places) {
                    let (row, start) = (&mut panel[place + first * self.each..], batch + summed);
                    if is_row {
                        row[..columns.len()].copy_from_slice(&source[(start + columns[0]) as usize..][..columns.len()]);
                        continue;
                    }
                    for (i, column) in columns.iter().enumerate() {
                        row[i * self.each] = source[(start + column) as usize];
                    }
                }
            }
        }
    }
}

/// How far the address moves from its origin as these variables run over their extents, in row-major order.
fn offsets(address: &Sym, axes: &Axes, class: &[usize]) -> Vec<i64> {
    let (origin, extents) = (address.eval(&[]), axes.extents(class));
    let mut vars = vec![0; axes.space.len()];
    let offset = |mut position: i64| {
        for (&var, extent) in class.iter().zip(&extents).rev() {
            vars[var] = position % extent.constant();
            position /= extent.constant();
        }
        address.eval_at(&[], &vars) - origin
    };
    (0..axes.size(class).constant()).map(offset).collect()
}
