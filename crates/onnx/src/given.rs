//! Models that cannot become a graph until their inputs are seen.
//!
//! Ranks are static, so an input whose values choose axes has to be known, as does the form of one whose rank is not
//! declared, or that is a sequence or an optional, and any extent that decides a rank or a sequence's length. Such a
//! model is imported for the inputs of one run.

use crate::error::{Error, Result, ensure};
use crate::file::dtype;
use crate::file::proto::{Dimension, TensorShapeProto, TypeProto, ValueInfoProto};
use crate::inputs;
use crate::limits::MAX_LIST;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use tensmith_plan::{Port, Signature, Sym, Tensor};

/// What stands for axes that are not declared.
const UNDECLARED: &str = "...";

/// The inputs of one run, by name. A sequence's are `name[0]` and so on, and an empty optional is left out.
pub type Given = BTreeMap<String, Tensor>;

/// What a graph has taken from the inputs that it was imported for.
#[derive(Default)]
pub struct Assumptions {
    pub(crate) values: Given,
    /// Every name given, with the axes that were of one for those whose graph depends on that.
    pub(crate) forms: BTreeMap<String, Option<Vec<bool>>>,
    /// The shape of every input, if their free dimensions had to be pinned.
    pub(crate) shapes: BTreeMap<String, Vec<usize>>,
    /// Whether the graph was imported with no inputs at all.
    is_general: bool,
}

/// Which free dimensions are taken to be as they are given, whether or not the import needs them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pinned {
    None,
    /// Those that are 1, and so may broadcast.
    Ones,
    All,
}

/// Why a model waits for its inputs, and what it declares of them and of its outputs.
#[derive(Debug)]
pub struct Waiting {
    /// The inputs whose values are needed.
    pub values: BTreeSet<String>,
    /// Whether the extents of their free dimensions are.
    pub extents: bool,
    pub declared: Signature,
}

/// What an input of the model stands for, as inputs of the graph.
pub enum Form {
    Tensor(ValueInfoProto),
    Sequence(Vec<ValueInfoProto>),
    Nothing,
    /// It cannot be told without the inputs.
    Open,
}

impl Assumptions {
    /// Of a graph that was imported with no inputs.
    pub fn general() -> Self {
        Self { is_general: true, ..Self::default() }
    }

    pub(crate) fn new(given: &Given, pinned: Pinned) -> Self {
        let forms = given.iter().map(|(name, tensor)| (name.clone(), (pinned == Pinned::Ones).then(|| ones(tensor))));
        let shapes = if pinned == Pinned::All { shapes(given).collect() } else { BTreeMap::new() };
        Self { forms: forms.collect(), shapes, ..Self::default() }
    }

    /// Whether the graph is right for these inputs too.
    pub fn hold(&self, given: &Given) -> bool {
        if self.is_general {
            return true;
        }
        let same = |a: &Tensor, b: &Tensor| (a.dtype(), a.shape(), a.bytes()) == (b.dtype(), b.shape(), b.bytes());
        let mut forms = self.forms.values().zip(given.values());
        self.forms.keys().eq(given.keys())
            && forms.all(|(form, tensor)| form.as_ref().is_none_or(|form| *form == ones(tensor)))
            && self.values.iter().all(|(name, value)| same(value, &given[name]))
            && self.shapes.iter().all(|(name, shape)| shape == given[name].shape())
    }

    /// Takes what the model waits for as constant. False if that adds nothing.
    pub(crate) fn learn(&mut self, waiting: &Waiting, given: &Given) -> bool {
        let before = self.values.len() + self.shapes.len();
        let wanted = waiting.values.iter().filter_map(|name| given.get_key_value(name));
        let small = wanted.filter(|(_, value)| value.len() <= MAX_LIST);
        self.values.extend(small.map(|(name, value)| (name.clone(), value.clone())));
        if waiting.extents {
            self.shapes.extend(shapes(given));
        }
        self.values.len() + self.shapes.len() > before
    }

    /// The free dimensions of an input, once they are named, with the extents that they are taken to have.
    pub(crate) fn pins(&self, input: &mut ValueInfoProto) -> Vec<(String, usize)> {
        let extents: Vec<_> = match (self.shapes.get(&input.name), self.forms.get(&input.name)) {
            (Some(shape), _) => shape.iter().copied().map(Some).collect(),
            (None, Some(Some(ones))) => ones.iter().map(|is_one| is_one.then_some(1)).collect(),
            _ => Vec::new(),
        };
        let free = inputs::dimensions(input).iter().zip(extents).filter(|(dim, _)| dim.dim_value.is_none());
        free.filter_map(|(dim, extent)| Some((dim.dim_param.clone(), extent?))).collect()
    }

    pub(crate) fn form(&mut self, input: &ValueInfoProto, given: Option<&Given>) -> Result<Form> {
        let mut kind = input.r#type.as_ref().ok_or_else(|| Error::new("its type is not declared"))?;
        let is_optional = kind.optional_type.is_some();
        kind = kind.optional_type.as_ref().and_then(|optional| optional.elem_type.as_ref()).unwrap_or(kind);
        let is_sequence = kind.sequence_type.is_some();
        kind = kind.sequence_type.as_ref().and_then(|sequence| sequence.elem_type.as_ref()).unwrap_or(kind);
        let tensor = kind.tensor_type.as_ref();
        let tensor = tensor.ok_or_else(|| Error::new("it is not a tensor, or a sequence or an optional of tensors"))?;
        dtype::from_code(tensor.elem_type)?;
        if tensor.shape.is_some() && !is_optional && !is_sequence {
            return Ok(Form::Tensor(input.clone()));
        }
        let Some(given) = given else { return Ok(Form::Open) };
        let mut declare = |name: String| {
            let ones = ones(given.get(&name)?);
            // A one may be there to broadcast, which a free extent never does.
            let dim = ones.iter().map(|&is_one| Dimension { dim_value: is_one.then_some(1), ..Dimension::default() });
            let mut tensor = tensor.clone();
            tensor.shape = tensor.shape.filter(|_| !is_sequence).or(Some(TensorShapeProto { dim: dim.collect() }));
            self.forms.insert(name.clone(), Some(ones));
            Some(ValueInfoProto { name, r#type: Some(TypeProto { tensor_type: Some(tensor), ..TypeProto::default() }) })
        };
        if is_sequence {
            let items: Vec<_> = (0..).map_while(|i| declare(format!("{}[{i}]", input.name))).collect();
            return Ok(if is_optional && items.is_empty() { Form::Nothing } else { Form::Sequence(items) });
        }
        let declared = declare(input.name.clone());
        ensure!(declared.is_some() || is_optional, "it was not given, and its number of axes is not declared");
        Ok(declared.map_or(Form::Nothing, Form::Tensor))
    }
}

impl Form {
    pub fn tensors(&mut self) -> &mut [ValueInfoProto] {
        match self {
            Self::Tensor(input) => std::slice::from_mut(input),
            Self::Sequence(items) => items,
            Self::Nothing | Self::Open => &mut [],
        }
    }
}

fn shapes(given: &Given) -> impl Iterator<Item = (String, Vec<usize>)> {
    given.iter().map(|(name, tensor)| (name.clone(), tensor.shape().to_vec()))
}

fn ones(tensor: &Tensor) -> Vec<bool> {
    tensor.shape().iter().map(|&extent| extent == 1).collect()
}

/// The inputs and outputs as the file has them. One with no dtype is left out, and a sequence is shown as a tensor.
pub fn declared(inputs: &[ValueInfoProto], outputs: &[ValueInfoProto]) -> Signature {
    let (mut dims, mut numbers) = (Vec::new(), HashMap::new());
    let mut free = |name: &str| {
        Sym::dim(*numbers.entry(name.to_string()).or_insert_with(|| {
            dims.push(name.to_string());
            dims.len() - 1
        }))
    };
    let mut port = |value: &ValueInfoProto| {
        let mut kind = value.r#type.as_ref()?;
        while let Some(container) = kind.optional_type.as_ref().or(kind.sequence_type.as_ref()) {
            kind = container.elem_type.as_ref()?;
        }
        let tensor = kind.tensor_type.as_ref()?;
        let extent = |dim: &Dimension| match dim.dim_value.filter(|&extent| extent >= 0) {
            Some(extent) => extent.into(),
            None => free(if dim.dim_param.is_empty() { "?" } else { &dim.dim_param }),
        };
        let shape = tensor.shape.as_ref().map(|shape| shape.dim.iter().map(extent).collect());
        let shape = shape.unwrap_or_else(|| vec![free(UNDECLARED)]);
        Some(Port { name: value.name.clone(), dtype: dtype::from_code(tensor.elem_type).ok()?, shape })
    };
    let [inputs, outputs] = [inputs, outputs].map(|values| values.iter().filter_map(&mut port).collect());
    Signature { dims, inputs, outputs, ..Signature::default() }
}
