//! Structured SSA. Values never change; what a loop carries lives in registers.

use tensmith_graph::Op;
use tensmith_plan::{DType, Hopper, Scalar, Sym};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub usize);

/// A variable that may be assigned. It shares the numbering of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub Value);

/// `lanes` is 1, 2, 4, 8 or 16. Types narrower than 32 bits are only loaded, cast, packed and stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Type {
    pub dtype: DType,
    pub lanes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Array {
    /// That buffer argument.
    Global(usize),
    /// Memory that a group shares: on a CPU, a thread's scratch memory.
    Local(usize),
}

/// `lanes` elements in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub array: Array,
    pub offset: Value,
    pub lanes: usize,
    /// Whether the offset is a multiple of `lanes`.
    pub aligned: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Const(Scalar),
    /// That scalar argument.
    Argument(usize),
    GroupId,
    ItemId,
    /// With C's meaning: signed integers must not overflow, nor divisors be zero. The builder sees to that.
    Op(Op, Vec<Value>),
    /// The same bits as another type of that size.
    Bitcast(Value),
    /// A vector of one value for each lane, or of one value for all.
    Pack(Vec<Value>),
    Lane(Value, usize),
    /// For each lane, that lane of the two vectors, end to end. Only a CPU has it.
    Shuffle([Value; 2], Vec<usize>),
    /// Zero, and no access, where the guard is false.
    Load(Place, Option<Value>),
    /// A texel of an image, at one or two coordinates. Zero, and no access, where the guard is false.
    Texel(Array, Vec<Value>, Option<Value>),
    /// In halves: four vectors, each times its lane of the first operand, added up and to a last operand if there is
    /// one.
    HalfProducts(Vec<Value>),
    /// For each lane, a word that starts with the element that many bytes from the place. The second value is where the
    /// array's last word starts.
    Gather(Place, [Value; 2]),
    Read(Register),
    /// The value held by the item of this warp whose number differs by this mask.
    Exchange(Value, usize),
    /// Four 8x8 blocks of halves, each row named by one item of the warp, transposed or not.
    LoadBlocks(Place, bool),
    /// A warp's `16x16 * 16x8 + 16x8` on tensor cores: A, the two halves of B, and the sum so far.
    MatrixMultiply([Value; 4]),
    /// One of the printer's helpers that has no effects.
    Call(&'static str, Vec<Value>),
}

/// An argument of a helper that has effects.
#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Value(Value),
    /// Its address.
    Place(Place),
    /// That one of the kernel's tile maps.
    TileMap(usize),
}

#[derive(Clone, Debug)]
pub enum Stmt {
    Let(Value, Expr),
    Declare(Register, Value),
    Assign(Register, Value),
    /// An aligned place of bytes also takes them as words.
    Store(Place, Value),
    /// `index` runs from zero to below `extent`. `unroll` is a hint, and 1 forbids it.
    Loop {
        index: Value,
        extent: Value,
        unroll: Option<usize>,
        body: Vec<Stmt>,
    },
    If(Value, Vec<Stmt>),
    /// Leaves the innermost loop.
    Break,
    /// All items of the group arrive, and see each other's writes to local memory.
    Barrier,
    /// Asks for a cache line. The place may lie outside its array.
    Prefetch(Place),
    /// Starts to copy 16 bytes from global to local memory, or zeros where the guard is false.
    CopyAsync {
        to: Place,
        from: Place,
        guard: Option<Value>,
    },
    /// Four warps start to add a `64x16 * 16xN` product to their sums, each of which is four elements of a 16x8 block.
    /// An operand is the start of a swizzled tile, and whether that runs along its free axis. The first may be a
    /// register instead, which holds it as [`Expr::LoadBlocks`] would.
    MultiplyAsync {
        sums: Vec<Register>,
        operands: [(Operand, bool); 2],
    },
    Signal(Signal),
    Call(&'static str, Vec<Operand>),
}

/// Orders asynchronous work.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    /// Closes a batch.
    CommitCopies,
    /// Waits until at most this many batches are unfinished.
    WaitCopies(usize),
    /// Makes this item's writes to local memory visible to asynchronous multiplies.
    ShowToTensorCores,
    BeginMultiplies,
    CommitMultiplies,
    WaitMultiplies(usize),
    /// As [`Stmt::Barrier`], for one warp.
    WarpBarrier,
    /// The same for a pair of groups, which also see each other's new arrival counters.
    PairBarrier,
    /// Four warps give up registers, or take those that others gave up, until each item has this many.
    ShedRegisters(usize),
    TakeRegisters(usize),
    /// This item is done.
    Exit,
}

#[derive(Clone, Debug)]
pub struct Global {
    pub dtype: DType,
    pub len: Sym,
    pub written: bool,
    pub form: Form,
}

/// The elements in a texel.
pub const TEXEL: usize = 4;

/// How a kernel takes a buffer argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Buffer,
    /// As a one-dimensional image.
    Line,
    /// As a two-dimensional image, with this many texels a row.
    Plane(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Local {
    pub dtype: DType,
    pub len: usize,
    /// Bytes from the start of the group's memory.
    pub start: usize,
}

/// The loops over groups and over a group's items are implicit: the body runs once for each item.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub globals: Vec<Global>,
    pub locals: Vec<Local>,
    /// The value of each scalar argument: mostly a free dimension.
    pub dims: Vec<Sym>,
    /// Whether indices have 64 bits rather than 32.
    pub wide: bool,
    pub groups: Sym,
    pub group_size: usize,
    /// How many groups should fit one multiprocessor at once, which caps their registers.
    pub resident_groups: Option<usize>,
    /// Whether groups run two by two, and reach each other's local memory.
    pub paired: bool,
    pub hopper: Hopper,
    /// The type of each value and register.
    pub types: Vec<Type>,
    pub body: Vec<Stmt>,
    /// Source that goes before the kernel's own.
    pub functions: String,
}

impl Type {
    pub fn scalar(dtype: DType) -> Self {
        Self { dtype, lanes: 1 }
    }

    pub fn of(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }
}

impl Kernel {
    pub fn index_dtype(&self) -> DType {
        if self.wide { DType::I64 } else { DType::I32 }
    }

    pub fn dtype_of(&self, array: Array) -> DType {
        match array {
            Array::Global(i) => self.globals[i].dtype,
            Array::Local(i) => self.locals[i].dtype,
        }
    }

    pub fn local_bytes(&self) -> usize {
        self.locals.iter().map(|local| local.start + local.len * local.dtype.size()).max().unwrap_or(0)
    }
}

impl Operand {
    fn value(&self) -> Option<Value> {
        match *self {
            Self::Value(value) | Self::Place(Place { offset: value, .. }) => Some(value),
            Self::TileMap(_) => None,
        }
    }
}

impl Expr {
    pub fn operands(&self) -> Vec<Value> {
        match self {
            Self::Const(_) | Self::Argument(_) | Self::GroupId | Self::ItemId => Vec::new(),
            Self::Op(_, values) | Self::Pack(values) | Self::HalfProducts(values) | Self::Call(_, values) => {
                values.clone()
            }
            Self::MatrixMultiply(values) => values.to_vec(),
            Self::Shuffle(values, _) => values.to_vec(),
            Self::Bitcast(value) | Self::Lane(value, _) | Self::Exchange(value, _) => vec![*value],
            Self::Read(register) => vec![register.0],
            Self::Load(place, guard) => [place.offset].into_iter().chain(*guard).collect(),
            Self::Texel(_, at, guard) => at.iter().copied().chain(*guard).collect(),
            Self::Gather(place, [offsets, last]) => vec![place.offset, *offsets, *last],
            Self::LoadBlocks(place, _) => vec![place.offset],
        }
    }
}

impl Stmt {
    /// The values that it reads itself, not counting a body's.
    pub fn operands(&self) -> Vec<Value> {
        match self {
            Self::Let(_, expr) => expr.operands(),
            Self::Declare(_, value) | Self::If(value, _) | Self::Loop { extent: value, .. } => vec![*value],
            Self::Assign(register, value) => vec![register.0, *value],
            Self::Store(place, value) => vec![place.offset, *value],
            Self::Prefetch(place) => vec![place.offset],
            Self::CopyAsync { to, from, guard } => [to.offset, from.offset].into_iter().chain(*guard).collect(),
            Self::MultiplyAsync { sums, operands } => {
                sums.iter().map(|sum| sum.0).chain(operands.iter().filter_map(|(operand, _)| operand.value())).collect()
            }
            Self::Call(_, operands) => operands.iter().filter_map(Operand::value).collect(),
            Self::Break | Self::Barrier | Self::Signal(_) => Vec::new(),
        }
    }
}
