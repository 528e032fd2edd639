//! Which axes of a tensor are a picture's height, width and channels.

use crate::Extent;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Layout {
    /// 1, 3 or 4.
    pub channels: usize,
    /// Each channel is a whole plane, rather than a part of each pixel.
    planar: bool,
    rank: usize,
}

/// The counts that a channel axis may have, likeliest first.
const CHANNELS: [usize; 3] = [3, 1, 4];

impl Layout {
    pub(super) fn hwc(channels: usize) -> Self {
        Self { channels, planar: false, rank: 3 }
    }

    /// Each way to read `shape` as one picture, likeliest first. Channels-last wins a tie.
    pub(super) fn candidates(shape: &[Extent]) -> Vec<Self> {
        let rank = shape.len();
        let (first, last) = match shape {
            [_, _] => return vec![Self { channels: 1, planar: true, rank }],
            [first, _, last] => (first, last),
            [batch, first, _, last] if batch.allows(1) => (first, last),
            _ => return Vec::new(),
        };
        let mut layouts = Vec::new();
        for channels in CHANNELS {
            let axes = [(last, false), (first, true)].into_iter().filter(|(axis, _)| holds(axis, channels));
            layouts.extend(axes.map(|(_, planar)| Self { channels, planar, rank }));
        }
        layouts
    }

    pub(super) fn shape(self, height: usize, width: usize) -> Vec<usize> {
        let full = if self.planar { [1, self.channels, height, width] } else { [1, height, width, self.channels] };
        full[full.len() - self.rank..].to_vec()
    }

    /// The height and the width.
    pub(super) fn size<T>(self, shape: &[T]) -> (&T, &T) {
        let height = self.rank - if self.planar { 2 } else { 3 };
        (&shape[height], &shape[height + 1])
    }

    /// Where element `position` of the tensor lies among the samples of a picture with that many pixels.
    pub(super) fn sample(self, position: usize, pixels: usize) -> usize {
        if self.planar { position % pixels * self.channels + position / pixels } else { position }
    }
}

/// A free axis is taken for channels only if its name says so, and then it takes RGB.
fn holds(axis: &Extent, channels: usize) -> bool {
    match axis {
        Extent::Fixed(size) => *size == channels,
        Extent::Free(name) => channels == 3 && (name.eq_ignore_ascii_case("c") || name.to_lowercase().contains("chan")),
    }
}
