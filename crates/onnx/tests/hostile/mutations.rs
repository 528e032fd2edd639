//! Seeded damage to sound models, to their bytes and to their fields.
//!
//! `CI` or `TENSMITH_MUTATIONS` raises the count. Mutation `n` is the same in every run.

use crate::MIB;
use crate::allocator::measured;
use crate::seeds::{FREE, seeds};
use crate::support::proto::{NodeProto, TensorFields};
use crate::support::{Model, attribute, fields, vector};
use fastrand::Rng;
use tensmith_graph::{Graph, reference, simplify};
use tensmith_onnx::{import_bytes, operators};
use tensmith_plan::{Sym, Tensor};

const MEMORY_CAP: usize = 64 * MIB;
/// A graph that visits no more elements than this is run too.
const RUN_WORK: i64 = 20_000;
const INTEGER_ATTRIBUTES: &str = "axis group blocksize size num_groups num_outputs block_size batch_dims to p keepdims";
const LIST_ATTRIBUTES: &str = "axes perm pads strides dilations kernel_shape output_shape output_padding split";

#[test]
fn every_seed_is_sound() {
    for seed in seeds() {
        let graph = seed.import().unwrap();
        reference::run(&graph, &small_inputs(&graph).unwrap()).unwrap();
    }
}

#[test]
fn a_mutated_model_gives_an_error_or_a_sound_graph_in_little_memory() {
    let usual = if std::env::var_os("CI").is_some() { 100_000 } else { 10_000 };
    let count = std::env::var("TENSMITH_MUTATIONS").map_or(usual, |text| text.parse().unwrap());
    let (seeds, operators, mut accepted) = (seeds(), operators(), 0);
    for number in 0..count {
        let rng = &mut Rng::with_seed(number);
        let mut model = pick(rng, &seeds);
        let bytes = if number % 3 == 0 {
            (0..rng.u32(1..4)).fold(model.bytes(), |bytes, _| damage_bytes(rng, bytes))
        } else {
            (0..rng.u32(1..4)).for_each(|_| damage_field(rng, &mut model, &operators));
            model.bytes()
        };
        let (outcome, peak) = measured(|| std::panic::catch_unwind(|| is_accepted(&bytes)));
        assert!(outcome.is_ok() && peak <= MEMORY_CAP, "mutation {number} failed, with {peak} bytes held");
        accepted += u64::from(matches!(outcome, Ok(true)));
    }
    // Damage that was all refused at the door, or all harmless, would test little.
    assert!((count / 10..count * 9 / 10).contains(&accepted), "{accepted} of {count} were accepted");
}

fn is_accepted(bytes: &[u8]) -> bool {
    let ours = |error: String| assert!(!error.contains("malformed") && !error.contains("reads outside"), "{error}");
    let Ok(graph) = import_bytes(bytes, &[]).map_err(|error| ours(error.to_string())) else { return false };
    let graph = simplify(graph);
    graph.verify().unwrap();
    assert!(graph.to_string().contains("output"));
    // On a device, a read outside would touch other memory.
    if let Some(Err(error)) = small_inputs(&graph).map(|inputs| reference::run(&graph, &inputs)) {
        ours(error.to_string());
    }
    true
}

/// Zeros for each input, if running on them is quick.
fn small_inputs(graph: &Graph) -> Option<Vec<Tensor>> {
    let dims = vec![FREE as i64; graph.signature.dims.len()];
    let size = |shape: &[Sym]| shape.iter().map(|extent| extent.eval(&dims).max(1)).fold(1, i64::saturating_mul);
    let ports = graph.signature.inputs.iter().map(|port| size(&port.shape));
    let work = graph.nodes.iter().map(|node| size(&node.space())).chain(ports).fold(0, i64::saturating_add);
    let zeros = graph.signature.inputs.iter().map(|port| {
        Tensor::zeros(port.dtype, &Vec::from_iter(port.shape.iter().map(|extent| extent.eval(&dims) as usize))).unwrap()
    });
    (work <= RUN_WORK).then(|| zeros.collect())
}

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}

fn one_of<'a, T>(rng: &mut Rng, items: &'a mut [T]) -> Option<&'a mut T> {
    items.get_mut(rng.usize(..items.len().max(1)))
}

/// Small, or next to a power of two, or at an end of the range.
fn integer(rng: &mut Rng) -> i64 {
    match rng.u32(..8) {
        0 => pick(rng, &[i64::MIN, -i64::MAX, i64::MAX, i32::MIN.into(), i32::MAX.into()]),
        1 | 2 => ((1 << rng.u32(..63)) + rng.i64(-1..=1)) * pick(rng, &[1, 1, -1]),
        _ => rng.i64(-2..7),
    }
}

fn float(rng: &mut Rng) -> f32 {
    let any = f32::from_bits(rng.u32(..));
    pick(rng, &[0.0, -1.0, 0.3, 2.5, 1e-30, 1e9, f32::MAX, f32::INFINITY, f32::NAN, any])
}

fn damage_bytes(rng: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    let Some(place) = rng.choice(0..bytes.len()) else { return bytes };
    let span = place..bytes.len().min(place + rng.usize(1..40));
    match rng.u32(..12) {
        0 => bytes.truncate(place),
        1 => drop(bytes.drain(span)),
        2 => drop(bytes.splice(place..place, bytes[span].to_vec())),
        3 => drop(bytes.splice(place..place, std::iter::repeat_n(0xff, rng.usize(1..10)))),
        4..7 => bytes[place] = rng.u8(..),
        _ => bytes[place] ^= 1 << rng.u32(..8),
    }
    bytes
}

fn damage_list(rng: &mut Rng, list: &mut Vec<i64>) {
    match rng.u32(..8) {
        0 => list.push(integer(rng)),
        1 => drop(list.pop()),
        2 => list.fill(integer(rng)),
        _ => one_of(rng, list).into_iter().for_each(|value| *value = integer(rng)),
    }
}

fn damage_field(rng: &mut Rng, model: &mut Model, operators: &[&str]) {
    let graph = &mut model.graph;
    match rng.u32(..16) {
        0 => model.opset = rng.i64(0..31),
        1..5 => {
            one_of(rng, &mut graph.initializer).into_iter().for_each(|weight| damage_tensor(rng, &mut weight.fields))
        }
        5..8 => {
            let kind = graph.input[0].r#type.as_mut().unwrap().tensor_type.as_mut().unwrap();
            let dims = &mut kind.shape.as_mut().unwrap().dim;
            match (rng.u32(..8), one_of(rng, dims)) {
                (0, _) | (_, None) => kind.elem_type = rng.i32(0..18),
                (1, _) => drop(dims.pop()),
                (2, _) => dims.extend(vec![dims[dims.len() - 1].clone(); rng.usize(1..14)]),
                (3, Some(dim)) => (dim.dim_value, dim.dim_param) = (None, pick(rng, &["", "n", "m"]).into()),
                (_, Some(dim)) => dim.dim_value = Some(integer(rng)),
            }
        }
        _ => {
            let weights = graph.initializer.iter().map(|weight| &weight.fields.name);
            let made = graph.node.iter().flat_map(|node| &node.output).chain(weights).cloned();
            let names: Vec<_> = made.chain(["x".into(), String::new()]).collect();
            let node = one_of(rng, &mut graph.node).unwrap();
            damage_node(rng, node, &names, operators);
        }
    }
}

fn damage_node(rng: &mut Rng, node: &mut NodeProto, names: &[String], operators: &[&str]) {
    let word = |rng: &mut Rng, words: &str| pick(rng, &Vec::from_iter(words.split(' '))).to_owned();
    match (rng.u32(..16), one_of(rng, &mut node.attribute)) {
        (0..3, _) => (node.op_type, node.attribute) = (pick(rng, operators).into(), Vec::new()),
        (3..6, _) => one_of(rng, &mut node.input).into_iter().for_each(|input| *input = pick(rng, names)),
        (6, _) => node.input.resize(rng.usize(..7), pick(rng, names)),
        (7, _) => node.output.resize(rng.usize(..4), String::new()),
        (8, _) => node.attribute.insert(0, attribute(&word(rng, INTEGER_ATTRIBUTES), &integer(rng).to_string())),
        (9, _) | (_, None) => {
            let list = format!("[{},{}]", integer(rng), integer(rng));
            node.attribute.insert(0, attribute(&word(rng, LIST_ATTRIBUTES), &list));
        }
        (_, Some(attribute)) => {
            (attribute.i, attribute.f) = (integer(rng), float(rng));
            attribute.s = word(rng, "cubic nearest edge wrap SAME_LOWER mean none floor").into();
            damage_list(rng, &mut attribute.ints);
            attribute.t.iter_mut().for_each(|value| damage_tensor(rng, &mut value.fields));
        }
    }
}

fn damage_tensor(rng: &mut Rng, tensor: &mut TensorFields) {
    match rng.u32(..10) {
        0 => tensor.data_type = rng.i32(0..18),
        1 => damage_list(rng, &mut tensor.dims),
        2 => {
            let values: Vec<_> = (0..rng.usize(..6)).map(|_| integer(rng)).collect();
            *tensor = TensorFields { name: tensor.name.clone(), ..fields(&vector(&values)) };
        }
        3 if rng.bool() => tensor.data_location = 1,
        _ => {
            let is_float = tensor.data_type == 1;
            let value = if is_float { float(rng).to_le_bytes().to_vec() } else { integer(rng).to_le_bytes().to_vec() };
            let mut elements: Vec<_> = tensor.raw_data.chunks_exact_mut(value.len()).collect();
            one_of(rng, &mut elements).into_iter().for_each(|element| element.copy_from_slice(&value));
        }
    }
}
