//! Axes as users name them: a negative one counts from the end.

use crate::{Error, ErrorKind, Result};

/// Some axes of an array: one, a list, or `..` for all. A negative one counts from the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes(Option<Vec<isize>>);

impl Axes {
    /// Their positions among that many, in the order given. None may repeat.
    pub(crate) fn of(&self, rank: usize) -> Result<Vec<usize>> {
        let Some(given) = &self.0 else { return Ok((0..rank).collect()) };
        let mut axes = Vec::new();
        for &named in given {
            let axis = axis(named, rank)?;
            if axes.contains(&axis) {
                return Err(Error::new(ErrorKind::Input, format!("the axes {given:?} name axis {axis} twice")));
            }
            axes.push(axis);
        }
        Ok(axes)
    }

    pub(crate) fn count(&self) -> Option<usize> {
        self.0.as_ref().map(Vec::len)
    }
}

pub(crate) fn axis(axis: isize, rank: usize) -> Result<usize> {
    let position = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
    position.filter(|&position| position < rank).ok_or_else(|| {
        let noun = if rank == 1 { "axis" } else { "axes" };
        Error::new(ErrorKind::Index, format!("there is no axis {axis} among {rank} {noun}"))
    })
}

impl From<std::ops::RangeFull> for Axes {
    fn from(_: std::ops::RangeFull) -> Self {
        Self(None)
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        Self(Some(vec![axis]))
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        Self(Some(axes.into()))
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        Self(Some(axes.into()))
    }
}

impl From<Vec<isize>> for Axes {
    fn from(axes: Vec<isize>) -> Self {
        Self(Some(axes))
    }
}

/// `None` is all of them.
impl<T: Into<Axes>> From<Option<T>> for Axes {
    fn from(axes: Option<T>) -> Self {
        axes.map_or(Self(None), Into::into)
    }
}
