//! The operators, as methods of [`crate::Builder`], a file a family. Axes count from zero and are never negative.

mod activation;
mod attention;
mod codes;
mod concat;
mod conv;
mod formula;
mod function;
mod gather;
mod generate;
mod map;
mod matmul;
mod norm;
mod pad;
mod pool;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod scatter;
mod sized;
mod slice;
mod view;
mod window;

pub use activation::Activation;
pub use attention::Attention;
pub use codes::Codes;
pub use conv::Transposed;
pub use formula::{Formula, of};
pub use pad::PadMode;
pub use pool::Pooling;
pub use recurrent::{Cell, Gate, Recurrence};
pub use resize::{Coordinates, Interpolation, ResizeTo, Rounding};
pub use scatter::Scatter;
pub use window::{Padding, Window};
