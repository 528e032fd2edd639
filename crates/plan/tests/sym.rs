//! `Sym` against plain integer arithmetic, on random expressions at many values of their dimensions and variables.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensmith_plan::Sym;
use tensmith_plan::sym::Atom;

/// An expression kept as it was written, with no simplification.
#[derive(Clone, Debug)]
enum Expr {
    Number(i64),
    Dim(usize),
    Var(usize),
    Binary(Operator, Box<Expr>, Box<Expr>),
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
}

/// The extents of the variables: two fixed, one free, and one a sum.
fn extents() -> Vec<Sym> {
    vec![3.into(), 4.into(), Sym::dim(0), Sym::dim(1) + 1]
}

/// Every index of a shape, in row-major order.
fn indices(shape: &[Sym], dims: &[i64]) -> Vec<Vec<i64>> {
    shape.iter().fold(vec![Vec::new()], |prefixes, extent| {
        prefixes.iter().flat_map(|prefix| (0..extent.eval(dims)).map(move |i| [prefix, &[i][..]].concat())).collect()
    })
}

const DIMS: [[i64; 2]; 5] = [[1, 1], [1, 3], [2, 1], [4, 2], [7, 4]];

/// Values for the dimensions, each with every value of the variables.
fn points() -> impl Iterator<Item = ([i64; 2], Vec<i64>)> {
    DIMS.into_iter().flat_map(|dims| indices(&extents(), &dims).into_iter().map(move |vars| (dims, vars)))
}

impl Expr {
    fn value(&self, dims: &[i64], vars: &[i64]) -> i64 {
        let (operator, a, b) = match self {
            Self::Number(value) => return *value,
            Self::Dim(id) => return dims[*id],
            Self::Var(id) => return vars[*id],
            Self::Binary(operator, a, b) => (operator, a.value(dims, vars), b.value(dims, vars)),
        };
        match operator {
            Operator::Add => a + b,
            Operator::Sub => a - b,
            Operator::Mul => a * b,
            Operator::Div => a.div_euclid(b),
            Operator::Rem => a.rem_euclid(b),
            Operator::Min => a.min(b),
            Operator::Max => a.max(b),
        }
    }

    fn sym(&self) -> Sym {
        let (operator, a, b) = match self {
            Self::Number(value) => return (*value).into(),
            Self::Dim(id) => return Sym::dim(*id),
            Self::Var(id) => return Sym::var(*id, &extents()[*id]),
            Self::Binary(operator, a, b) => (operator, a.sym(), b.sym()),
        };
        match operator {
            Operator::Add => a + b,
            Operator::Sub => a - b,
            Operator::Mul => a * b,
            Operator::Div => a / b,
            Operator::Rem => a % b,
            Operator::Min => a.lesser(b),
            Operator::Max => a.greater(b),
        }
    }
}

fn binary(
    operators: &'static [Operator],
    a: impl Strategy<Value = Expr>,
    b: impl Strategy<Value = Expr>,
) -> impl Strategy<Value = Expr> {
    (prop::sample::select(operators), a, b).prop_map(|(operator, a, b)| Expr::Binary(operator, a.into(), b.into()))
}

/// What extents and divisors are made of: at least one wherever the dimensions are.
fn positive() -> impl Strategy<Value = Expr> {
    use Operator::*;
    let leaf = prop_oneof![2 => (1..9i64).prop_map(Expr::Number), 1 => (0..2usize).prop_map(Expr::Dim)];
    leaf.prop_recursive(2, 4, 2, |inner| binary(&[Add, Mul, Mul, Min, Max], inner.clone(), inner))
}

fn expr() -> impl Strategy<Value = Expr> {
    use Operator::*;
    let leaf = prop_oneof![
        1 => (-6..13i64).prop_map(Expr::Number),
        1 => (0..2usize).prop_map(Expr::Dim),
        2 => (0..4usize).prop_map(Expr::Var),
    ];
    leaf.prop_recursive(4, 16, 2, |inner| {
        prop_oneof![
            binary(&[Add, Add, Add, Sub, Mul, Min, Max], inner.clone(), inner.clone()),
            binary(&[Mul, Div, Rem], inner, positive()),
        ]
    })
}

/// Two shapes with the same number of elements: the same factors, shuffled and grouped differently.
fn two_shapes() -> impl Strategy<Value = (Vec<Sym>, Vec<Sym>)> {
    let factor = prop::sample::select(vec![1.into(), 2.into(), 3.into(), Sym::dim(0), Sym::dim(1), Sym::dim(1) + 1]);
    let grouped = |factors: Vec<Sym>| {
        (Just(factors).prop_shuffle(), any::<[bool; 4]>()).prop_map(|(factors, joins)| {
            let mut shape: Vec<Sym> = Vec::new();
            for (factor, joins) in factors.into_iter().zip(joins) {
                let extent = shape.pop_if(|_| joins).unwrap_or(1.into());
                shape.push(extent * factor);
            }
            shape
        })
    };
    prop::collection::vec(factor, 0..=4).prop_flat_map(move |factors| (grouped(factors.clone()), grouped(factors)))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn simplifying_keeps_every_value(expr in expr()) {
        let sym = expr.sym();
        for (dims, vars) in points() {
            prop_assert_eq!(sym.eval_at(&dims, &vars), expr.value(&dims, &vars), "{} at {:?} {:?}", sym, dims, vars);
        }
    }

    #[test]
    fn every_value_lies_in_the_range(expr in expr()) {
        let (low, high) = expr.sym().range();
        for (dims, vars) in points() {
            prop_assert!((low..=high).contains(&expr.value(&dims, &vars)));
        }
    }

    #[test]
    fn what_is_proved_is_true(a in expr(), b in expr(), extent in positive(), divisor in 1..5i64) {
        let sym = a.sym();
        let proved =
            [sym.is_nonnegative(), sym.is_at_most(b.sym()), sym.is_within(&extent.sym()), sym.is_multiple_of(divisor)];
        for (dims, vars) in points() {
            let [a, b, extent] = [&a, &b, &extent].map(|expr| expr.value(&dims, &vars));
            let holds = [a >= 0, a <= b, (0..extent).contains(&a), a % divisor == 0];
            prop_assert!((0..4).all(|i| holds[i] || !proved[i]), "{:?} against {:?}", proved, holds);
        }
    }

    #[test]
    fn quotient_and_remainder_make_the_dividend(whole in expr(), rest in expr(), divisor in positive()) {
        let dividend = whole.sym() * divisor.sym() + rest.sym();
        let (quotient, remainder) = dividend.divide(&divisor.sym());
        let rounded_up = dividend.ceil_div(divisor.sym());
        for (dims, vars) in points() {
            let [whole, rest, divisor] = [&whole, &rest, &divisor].map(|expr| expr.value(&dims, &vars));
            let expected = [whole + rest.div_euclid(divisor), rest.rem_euclid(divisor), whole - (-rest).div_euclid(divisor)];
            prop_assert_eq!([&quotient, &remainder, &rounded_up].map(|sym| sym.eval_at(&dims, &vars)), expected);
        }
    }

    #[test]
    fn replacing_variables_is_evaluating_at_their_new_values(expr in expr(), index in prop::array::uniform4(expr())) {
        let index: Vec<_> = index.iter().zip(extents()).map(|(value, extent)| value.sym() % extent).collect();
        let (all, first) = (expr.sym().at(&index), expr.sym().with(0, &index[0]));
        for (dims, vars) in points() {
            let moved: Vec<_> = index.iter().map(|value| value.eval_at(&dims, &vars)).collect();
            prop_assert_eq!(all.eval_at(&dims, &vars), expr.value(&dims, &moved));
            prop_assert_eq!(first.eval_at(&dims, &vars), expr.value(&dims, &[&moved[..1], &vars[1..]].concat()));
        }
    }

    #[test]
    fn pinning_a_dimension_keeps_the_values_there(expr in expr()) {
        let pinned = expr.sym().replace(&|atom| (*atom == Atom::Dim(0)).then(|| 4.into()));
        prop_assert!(!pinned.mentions(&|atom| *atom == Atom::Dim(0)));
        for (dims, vars) in points().filter(|(dims, _)| dims[0] == 4) {
            prop_assert_eq!(pinned.eval_at(&dims, &vars), expr.value(&dims, &vars));
        }
    }

    #[test]
    fn flattening_and_unflattening_keep_row_major_order((old, new) in two_shapes()) {
        let offset = Sym::flatten(&Sym::vars(&new), &new);
        let index = offset.unflatten(&old);
        let again = Sym::flatten(&index, &old);
        for dims in DIMS {
            for (i, (vars, expected)) in indices(&new, &dims).iter().zip(indices(&old, &dims)).enumerate() {
                prop_assert_eq!([offset.eval_at(&dims, vars), again.eval_at(&dims, vars)], [i as i64; 2]);
                prop_assert_eq!(index.iter().map(|i| i.eval_at(&dims, vars)).collect::<Vec<_>>(), expected);
            }
        }
    }
}

#[test]
fn splitting_an_axis_and_merging_it_again_needs_no_division() {
    let shape = [Sym::dim(0), Sym::dim(1), 12.into(), 32.into()];
    let offset = Sym::var(0, Sym::product(&shape));
    assert_eq!(Sym::flatten(&offset.unflatten(&shape), &shape), offset);
    assert_eq!(Sym::flatten(&Sym::vars(&shape), &shape).unflatten(&shape), Sym::vars(&shape));
}

#[test]
fn dividing_by_zero_or_less_gives_zero() {
    assert_eq!(Sym::dim(0).divide(&0.into()), (0.into(), 0.into()));
    assert_eq!((Sym::dim(0) / (Sym::dim(1) - 5)).eval(&[7, 2]), 0);
}

#[test]
fn a_size_that_overflows_stays_huge() {
    assert_eq!(Sym::product(&vec![Sym::from(1i64 << 40); 3]).as_const(), Some(i64::MAX));
    assert_eq!(Sym::product(&vec![Sym::dim(0); 3]).eval(&[1 << 40]), i64::MAX);
}
