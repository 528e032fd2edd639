//! Plans through postcard, whole and damaged.

use postcard::{from_bytes, to_stdvec};
use tensmith_plan::sym::{Atom, Binary, MAX_DEPTH, Term};
use tensmith_plan::*;

fn plan() -> Plan {
    let n = Sym::dim(0);
    let port = |name: &str| vec![Port { name: name.into(), dtype: DType::F32, shape: vec![n.clone()] }];
    let requirements = vec![Requirement { low: 1.into(), high: n.clone(), reason: "it is pooled".into() }];
    let weights = Tensor::from_slice(&[2, 500], &[0.5f32; 1000]).unwrap();
    let scalars = vec![(&n * &n + 3) % 7, n.lesser(Sym::var(0, &n * 2))];
    Plan {
        target: Target::profile("mali-g52").unwrap(),
        signature: Signature {
            dims: vec!["n".into()],
            inputs: port("x"),
            outputs: port("y"),
            requirements,
            ..Signature::default()
        },
        buffers: vec![
            Buffer { role: Role::Input(0), bytes: &n * 4 },
            Buffer { role: Role::Constant(weights), bytes: 4000.into() },
            Buffer { role: Role::Output(0), bytes: &n * 4 },
        ],
        kernels: vec![Kernel {
            name: "k".into(),
            source: "text".into(),
            group_size: 8,
            local_bytes: 0,
            wide: false,
            images: vec![Image { argument: 1, dtype: DType::F32, width: Some(25) }],
            hopper: Default::default(),
        }],
        steps: vec![Step::Launch(Launch {
            kernel: 0,
            buffers: vec![0, 1, 2],
            scalars,
            groups: n.ceil_div(8),
            nodes: vec!["Add é".into()],
        })],
        flow: Vec::new(),
        faults: vec!["a fault".into()],
        code: Vec::new(),
    }
}

#[test]
fn a_plan_comes_back_the_same() {
    let back: Plan = from_bytes(&to_stdvec(&plan()).unwrap()).unwrap();
    assert_eq!(format!("{back:?}"), format!("{:?}", plan()));
}

#[test]
fn an_outline_leaves_the_weights_out_and_takes_them_back() {
    let (outline, tensors) = plan().split();
    let bytes = to_stdvec(&outline).unwrap();
    assert!(bytes.len() < tensors[0].bytes().len() / 10);

    let outline: Outline = from_bytes(&bytes).unwrap();
    assert!(outline.clone().join(Vec::new()).is_none());
    assert_eq!(format!("{:?}", outline.join(tensors).unwrap()), format!("{:?}", plan()));
}

#[test]
fn a_damaged_outline_is_refused_or_sound() {
    let (outline, tensors) = plan().split();
    let bytes = to_stdvec(&outline).unwrap();
    for at in 0..bytes.len() {
        assert!(from_bytes::<Outline>(&bytes[..at]).is_err(), "cut at {at}");
        for bit in 0..8 {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << bit;
            let Some(plan) = from_bytes::<Outline>(&damaged).ok().and_then(|outline| outline.join(tensors.clone()))
            else {
                continue;
            };
            // Adding normalises, so it changes only a formula that was not normal.
            plan.buffers.iter().for_each(|buffer| assert_eq!(&buffer.bytes + 0, buffer.bytes));
        }
    }
}

#[test]
fn a_formula_that_is_not_in_normal_form_is_refused() {
    let term =
        |dims: &[usize], coefficient| Term { factors: dims.iter().map(|&id| Atom::Dim(id)).collect(), coefficient };
    let read = |terms: &[Term]| from_bytes::<Sym>(&to_stdvec(&(terms, 0i64)).unwrap()).ok();
    assert_eq!(read(&[term(&[0], 2), term(&[1], 1)]), Some(Sym::dim(0) * 2 + Sym::dim(1)));
    assert_eq!(read(&[term(&[1], 1), term(&[0], 2)]), None);
    assert_eq!(read(&[term(&[0], 1), term(&[0], 2)]), None);
    assert_eq!(read(&[term(&[1, 0], 1)]), None);
    assert_eq!(read(&[term(&[0], 0)]), None);
    assert_eq!(read(&[term(&[], 1)]), None);
}

#[test]
fn nesting_is_bounded_both_ways() {
    let nested =
        |depth| (1..depth).fold(Sym::dim(0), |inner, _| Atom::Binary(Binary::Div, [inner, 2.into()].into()).into());
    assert!(to_stdvec(&nested(MAX_DEPTH + 1)).is_err());
    // One term with one factor, a division, whose first side starts in the same way.
    assert!(from_bytes::<Sym>(&[1, 1, 2, 0].repeat(1_000_000)).is_err());

    let bytes = to_stdvec(&nested(MAX_DEPTH)).unwrap();
    assert!(bytes.starts_with(&[1, 1, 2, 0].repeat(MAX_DEPTH - 1)));
    assert_eq!(from_bytes::<Sym>(&bytes).unwrap(), nested(MAX_DEPTH));
}

#[test]
fn a_tensor_must_have_the_bytes_of_its_type() {
    let read = |dtype, shape: &[usize], bytes: &[u8]| {
        from_bytes::<Tensor>(&to_stdvec(&(TensorType { dtype, shape: shape.to_vec() }, bytes)).unwrap()).ok()
    };
    assert_eq!(read(DType::I16, &[2], &[1, 0, 2, 0]).unwrap().as_slice(), Some(&[1i16, 2][..]));
    assert_eq!(read(DType::Bool, &[2], &[0, 7]).unwrap().as_slice(), Some(&[false, true][..]));
    assert_eq!(read(DType::I16, &[2], &[1, 0, 2]), None);
    assert_eq!(read(DType::F32, &[1 << 31, 1 << 31, 4], &[]), None);
}
