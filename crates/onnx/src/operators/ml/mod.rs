//! The classical models of `ai.onnx.ml`, on numbers. Strings and maps are not supported.

mod ngrams;
mod trees;

use super::linear::plus_bias;
use super::{MANY, Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use crate::node::missing;
use tensmith_graph::{Activation, NodeId, Op, Reducer, of};
use tensmith_plan::{DType, Scalar, Sym, Tensor};

const ML: &str = "ai.onnx.ml";
const NUMBERS: &str = "No strings.";
const MODEL: &str = "No `PROBIT`.";
const CLASSIFIER: &str = "Integer labels only, and no `PROBIT`. Export without `ZipMap`.";
const LABELS: &str = "default_float default_int64 default_tensor keys_floats keys_int64s keys_tensor values_floats \
                      values_int64s values_tensor";

pub const TABLE: &[Operator] = &[
    row("ArrayFeatureExtractor", 2, "", extract).of(ML).limits(NUMBERS),
    row("Binarizer", 1, "threshold", |c| {
        let (x, threshold) = (c.input(0)?, c.node.float("threshold", 0.0)?);
        Ok(c.graph.compute(of(x).cast(c.graph.real_dtype(x)).above(threshold).cast(c.graph.dtype(x)))?)
    })
    .of(ML),
    row("FeatureVectorizer", MANY, "inputdimensions", vectorize).of(ML),
    row("Imputer", 1, "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64", impute)
        .of(ML),
    row("LabelEncoder", 1, LABELS, encode_labels).of(ML).limits("No strings. Each element is compared with every key."),
    row("LinearClassifier", 1, "classlabels_ints coefficients intercepts multi_class post_transform", classify)
        .of(ML)
        .limits(CLASSIFIER),
    row("LinearRegressor", 1, "coefficients intercepts post_transform targets", |c| {
        let scores = linear(c)?;
        transform(c, scores, named_transform(c)?)
    })
    .of(ML)
    .limits(MODEL),
    row("Normalizer", 1, "norm", normalize).of(ML),
    row("OneHotEncoder", 1, "cats_int64s zeros", encode_one_hot).of(ML).limits(NUMBERS),
    row("Scaler", 1, "offset scale", |c| {
        let (offset, scale) = (floats(c, "offset")?, floats(c, "scale")?);
        Ok(c.graph.compute((of(c.input(0)?).cast(DType::F32) - offset) * scale)?)
    })
    .of(ML),
    row("TfIdfVectorizer", 1, ngrams::ATTRIBUTES, ngrams::count)
        .limits("No strings. Each n-gram is compared with all of the pool."),
    row("TreeEnsemble", 1, trees::ENSEMBLE, trees::ensemble).of(ML).limits("No `PROBIT`, and at most 256 levels."),
    row("TreeEnsembleRegressor", 1, trees::REGRESSOR, trees::regressor)
        .of(ML)
        .limits("No `PROBIT`, and at most 256 levels."),
    row("TreeEnsembleClassifier", 1, trees::CLASSIFIER, trees::classifier).of(ML).limits(CLASSIFIER),
];

#[derive(Clone, Copy, PartialEq)]
enum Transform {
    None,
    Softmax,
    Logistic,
    /// A score of zero takes no part.
    SoftmaxZero,
}

/// In the order of their numbers.
const TRANSFORMS: [(&str, Transform); 4] = [
    ("NONE", Transform::None),
    ("SOFTMAX", Transform::Softmax),
    ("LOGISTIC", Transform::Logistic),
    ("SOFTMAX_ZERO", Transform::SoftmaxZero),
];

fn named_transform(c: &Call) -> Result<Transform> {
    c.node.choice("post_transform", &TRANSFORMS)
}

fn transform(c: &mut Call, scores: NodeId, how: Transform) -> Result<NodeId> {
    Ok(match how {
        Transform::None => scores,
        Transform::Softmax => c.graph.softmax(scores, &[1])?,
        Transform::Logistic => c.graph.activate(Activation::Sigmoid, scores)?,
        Transform::SoftmaxZero => {
            let is_zero = of(scores).then(Op::Abs).below(1e-7);
            let masked = c.graph.compute(is_zero.clone().select(f64::NEG_INFINITY, scores))?;
            let shares = c.graph.softmax(masked, &[1])?;
            c.graph.compute(is_zero.select(0.0, shares))?
        }
    })
}

/// A list of floats or of integers, or a tensor, from the first of those attributes that is given.
fn first_of(c: &mut Call, names: &[&str]) -> Result<NodeId> {
    for name in names {
        let list = match (c.tensor(name), c.node.floats(name), c.node.many_ints(name)) {
            (Some(tensor), ..) => return Ok(c.graph.reshape(tensor, &[-1])?),
            (_, Ok(Some(values)), _) if !values.is_empty() => Tensor::from_slice(&[values.len()], values)?,
            (_, _, Ok(Some(values))) if !values.is_empty() => Tensor::from_slice(&[values.len()], values)?,
            _ => continue,
        };
        return Ok(c.graph.constant(list)?);
    }
    Err(missing(&names.join(" or ")))
}

fn floats(c: &mut Call, name: &str) -> Result<NodeId> {
    first_of(c, &[name])
}

/// Input `i` as `[example, feature]`, in that dtype. A vector is one example.
fn examples(c: &mut Call, i: usize, dtype: DType) -> Result<NodeId> {
    let x = c.graph.cast(c.input(i)?, dtype)?;
    let shape = c.graph.shape(x);
    let (rows, features) = shape.split_at(usize::from(shape.len() > 1));
    Ok(c.graph.reshape(x, &[Sym::product(rows), Sym::product(features)])?)
}

fn extract(c: &mut Call) -> Result<NodeId> {
    let mut x = c.input(0)?;
    if c.graph.rank(x) < 2 {
        x = examples(c, 0, c.graph.dtype(x))?;
    }
    let positions = c.graph.reshape(c.input(1)?, &[-1])?;
    Ok(c.graph.gather(x, positions, c.graph.rank(x) - 1)?)
}

fn vectorize(c: &mut Call) -> Result<NodeId> {
    let widths = c.node.ints_or_none("inputdimensions")?;
    ensure!(widths.len() == c.inputs.len(), "it has {} inputs, but {} widths", c.inputs.len(), widths.len());
    let mut parts = Vec::new();
    for (i, width) in widths.into_iter().enumerate() {
        let x = examples(c, i, DType::F32)?;
        parts.push(c.graph.pad_to(x, 1, &width.into())?);
    }
    Ok(c.graph.concat(&parts, 1)?)
}

fn impute(c: &mut Call) -> Result<NodeId> {
    let (x, values) = (c.input(0)?, first_of(c, &["imputed_value_floats", "imputed_value_int64s"])?);
    let (dtype, sought) = (c.graph.dtype(x), c.node.float("replaced_value_float", 0.0)?);
    let missing = match dtype.is_float() {
        true if sought.is_nan() => of(c.graph.is_nan(x)?),
        true => of(x).equals(sought),
        false => of(x).equals(c.graph.scalar(Scalar::int(dtype, c.node.int("replaced_value_int64", 0)?.into()))?),
    };
    let values = c.graph.broadcast(values, &c.shape()?)?;
    Ok(c.graph.compute(missing.select(of(values).cast(dtype), x))?)
}

/// Whether each element of `x` is each of `keys`, on a new last axis. A NaN matches a NaN.
fn matches(c: &mut Call, x: NodeId, keys: NodeId) -> Result<NodeId> {
    let x = c.graph.cast(x, c.graph.dtype(keys))?;
    let x = c.graph.unsqueeze(x, &[c.graph.rank(x)])?;
    let both_nan = of(c.graph.is_nan(x)?).with(Op::And, c.graph.is_nan(keys)?);
    Ok(c.graph.compute(of(x).equals(keys).with(Op::Or, both_nan))?)
}

fn encode_labels(c: &mut Call) -> Result<NodeId> {
    let keys = first_of(c, &["keys_tensor", "keys_int64s", "keys_floats"])?;
    let values = first_of(c, &["values_tensor", "values_int64s", "values_floats"])?;
    let (dtype, rank) = (c.graph.dtype(values), c.shape()?.len());
    ensure!(c.graph.shape(keys) == c.graph.shape(values), "it must have as many values as keys");
    let default = match c.tensor("default_tensor") {
        Some(tensor) => tensor,
        None if dtype.is_float() => c.graph.scalar(Scalar::float(dtype, c.node.float("default_float", -0.0)?))?,
        None => c.graph.scalar(Scalar::int(dtype, c.node.int("default_int64", -1)?.into()))?,
    };
    let default = c.graph.reshape(default, &[1])?;
    let table = c.graph.concat(&[default, values], 0)?;
    // Keys count from one, and of equal keys the last wins.
    let (found, numbers) = (matches(c, c.input(0)?, keys)?, c.graph.counting(&c.graph.shape(keys), 0, DType::I32)?);
    let numbers = c.graph.compute(of(found).select(of(numbers) + 1.0, 0.0))?;
    let last = c.graph.reduce(Reducer::Max, numbers, &[rank], false)?;
    Ok(c.graph.gather(table, last, 0)?)
}

fn encode_one_hot(c: &mut Call) -> Result<NodeId> {
    let (keys, rank) = (first_of(c, &["cats_int64s"])?, c.shape()?.len());
    let found = matches(c, c.input(0)?, keys)?;
    let hot = c.graph.cast(found, DType::F32)?;
    if c.node.int("zeros", 1)? != 0 {
        return Ok(hot);
    }
    // A value of no category must fail the run, as an index past the end does.
    let (any, one) = (c.graph.reduce(Reducer::Max, found, &[rank], true)?, c.table(DType::F32, &[1.0])?);
    let index = c.graph.compute(of(any).then(Op::Not).cast(DType::I32))?;
    let one = c.graph.gather(one, index, 0)?;
    Ok(c.graph.map(Op::Mul, &[hot, one])?)
}

fn normalize(c: &mut Call) -> Result<NodeId> {
    let x = examples(c, 0, DType::F32)?;
    let kinds = [
        ("MAX", (Reducer::Max, of(x), false)),
        ("L1", (Reducer::Sum, of(x).then(Op::Abs), false)),
        ("L2", (Reducer::Sum, of(x) * x, true)),
    ];
    let (reducer, terms, root) = c.node.choice("norm", &kinds)?;
    let terms = c.graph.compute(terms)?;
    let total = c.graph.reduce(reducer, terms, &[1], true)?;
    let norm = if root { c.graph.map(Op::Sqrt, &[total])? } else { total };
    let result = c.graph.compute(of(norm).equals(0.0).select(x, of(x) / norm))?;
    Ok(c.graph.reshape(result, &c.shape()?)?)
}

/// `[example, target]`.
fn linear(c: &mut Call) -> Result<NodeId> {
    let (x, weights) = (examples(c, 0, DType::F32)?, floats(c, "coefficients")?);
    let weights = c.graph.reshape(weights, &[(-1).into(), c.graph.shape(x).remove(1)])?;
    let scores = c.graph.matmul_transposed(x, weights, [false, true])?;
    let Ok(intercepts) = floats(c, "intercepts") else { return Ok(scores) };
    plus_bias(c, scores, intercepts)
}

fn classify(c: &mut Call) -> Result<NodeId> {
    let mut scores = linear(c)?;
    if c.graph.shape(scores)[1].is(1) {
        ensure!(named_transform(c)? != Transform::None, "one score for two classes needs a post_transform");
        let opposite = c.graph.map(Op::Neg, &[scores])?;
        scores = c.graph.concat(&[opposite, scores], 1)?;
    }
    decide(c, scores, "classlabels_ints")
}

/// The label of each example's best score, and then the scores as they are transformed.
fn decide(c: &mut Call, scores: NodeId, labels: &str) -> Result<NodeId> {
    c.later = vec![transform(c, scores, named_transform(c)?)?];
    let (labels, best) = (first_of(c, &[labels])?, c.graph.arg_reduce(Reducer::Max, scores, 1, false, false)?);
    Ok(c.graph.gather(labels, best, 0)?)
}
