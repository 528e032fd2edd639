//! The extent of an axis: a number, or inside a traced function an expression of named sizes.

use crate::{Error, ErrorKind, Result};
use std::cell::RefCell;
use std::fmt;
use std::ops::{Add, Div, Mul, Rem, Sub};
use std::sync::Mutex;
use tensmith_graph::Builder;
use tensmith_graph::limits::MAX_FREE_DIMS;
use tensmith_plan::Sym;
use tensmith_remote::lock;

/// Every name so far. `Sym::dim(i)` in a size is the name at `i`.
static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The extent of an axis. It is a number, unless a function is being [traced](super::Jit) for a named size.
///
/// Sizes compare with `usize`, and have integer arithmetic whose division rounds down.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Size(pub(crate) Sym);

impl Size {
    /// A size that is not known until a traced function is called. Equal names are equal sizes.
    pub fn named(name: &str) -> Result<Self> {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || !name.starts_with(|c: char| !c.is_ascii_digit()) {
            let cause = format!("{name:?} cannot name a size; expected letters, digits and _, such as \"batch\"");
            return Err(Error::new(ErrorKind::Usage, cause));
        }
        let mut names = lock(&NAMES);
        let position = names.iter().position(|known| known == name).unwrap_or(names.len());
        if position == MAX_FREE_DIMS {
            return Err(Error::new(ErrorKind::Limit, format!("sizes have more names than the limit of {position}")));
        } else if position == names.len() {
            names.push(name.into());
        }
        Ok(Self(Sym::dim(position)))
    }

    /// The number. It fails for a size that depends on a named one.
    pub fn get(&self) -> Result<usize> {
        self.known().ok_or_else(|| match self.is_symbolic() {
            true => Error::new(ErrorKind::Usage, format!("the size {self} is not known until the function is called"))
                .with_help("use it only in shapes and in arithmetic, or give that axis a fixed size"),
            false => Error::new(ErrorKind::Input, format!("the size {self} is negative")),
        })
    }

    /// Whether it depends on a named size.
    pub fn is_symbolic(&self) -> bool {
        self.0.as_const().is_none()
    }

    pub(crate) fn known(&self) -> Option<usize> {
        self.0.as_const().and_then(|size| size.try_into().ok())
    }

    pub(crate) fn product<'a>(sizes: impl IntoIterator<Item = &'a Size>) -> Self {
        Self(Sym::product(sizes.into_iter().map(|size| &size.0)))
    }

    /// Adds those of its names that the list lacks.
    pub(crate) fn add_names(&self, list: &mut Vec<Size>) {
        let list = RefCell::new(list);
        self.0.mentions(&|name| {
            let (name, mut list) = (Self(name.clone().into()), list.borrow_mut());
            if !list.contains(&name) {
                list.push(name);
            }
            false
        });
    }

    /// Gives a new builder every name, so that sizes mean the same there and its messages can write them.
    pub(crate) fn declare_names(builder: &mut Builder) {
        lock(&NAMES).iter().for_each(|name| _ = builder.dim(name));
    }
}

pub(crate) fn sizes(shape: &[impl Clone + Into<Size>]) -> Vec<Size> {
    shape.iter().cloned().map(Into::into).collect()
}

pub(crate) fn syms(shape: &[Size]) -> Vec<Sym> {
    shape.iter().map(|size| size.0.clone()).collect()
}

pub(crate) fn numbers(shape: &[Size]) -> Result<Vec<usize>> {
    shape.iter().map(Size::get).collect()
}

/// A shape as messages write it.
pub(crate) fn text(shape: &[Size]) -> String {
    match shape.iter().any(Size::is_symbolic) {
        true => shape.iter().map(Size::to_string).collect::<Vec<_>>().join(" x "),
        false => tensmith_plan::shape_text(shape),
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0.text(&lock(&NAMES)))
    }
}

impl fmt::Debug for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq<usize> for Size {
    fn eq(&self, other: &usize) -> bool {
        self.known() == Some(*other)
    }
}

impl From<&Size> for Size {
    fn from(size: &Size) -> Self {
        size.clone()
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Size {
            fn from(size: $integer) -> Self {
                Self(size.into())
            }
        }
    )*};
}
from_integers!(usize, i32, i64);

macro_rules! arithmetic {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Size>> $name<T> for Size {
            type Output = Size;
            fn $method(self, other: T) -> Size {
                Size(self.0.$method(other.into().0))
            }
        }
        impl<T: Into<Size>> $name<T> for &Size {
            type Output = Size;
            fn $method(self, other: T) -> Size {
                self.clone().$method(other)
            }
        }
    )*};
}
arithmetic!(Add add, Sub sub, Mul mul, Div div, Rem rem);
