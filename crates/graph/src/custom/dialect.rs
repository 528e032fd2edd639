//! The words of the dialect that custom operators are written in. `docs/custom.md` says what each means.

/// They are written like calls, and tell of the work-item and of the arguments.
const BUILT_INS: &[&str] = &[
    "item", "items", "item_number", "extent", "size", "rank", "flat", "type", "add_to", "min", "max", "abs", "clamp",
    "isnan", "isinf",
];

/// The functions of one, two and three real numbers. Each has this name in all three languages.
pub const FUNCTIONS: [&[&str]; 3] = [
    &[
        "sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "asin", "acos",
        "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "floor", "ceil", "trunc", "round",
        "rint", "fabs",
    ],
    &["pow", "atan2", "hypot", "fmod", "fmin", "fmax", "copysign"],
    &["fma"],
];

/// C's keywords that a parenthesis may follow.
pub(super) const STATEMENTS: &[&str] = &["if", "else", "for", "while", "do", "switch", "case", "return", "sizeof"];

/// The dialect's other keywords, types and constants.
pub(super) const KEYWORDS: &[&str] = &[
    "break", "continue", "default", "const", "void", "char", "short", "int", "long", "signed", "unsigned", "float",
    "double", "struct", "union", "enum", "typedef", "bool", "true", "false", "u8", "i8", "u16", "i16", "u32", "i32",
    "u64", "i64", "f32", "f64", "real", "isize", "INFINITY", "NAN",
];

/// They mean different things in the three languages, and no macro can hide them.
pub(super) const REFUSED: &[&str] = &[
    "static", "extern", "auto", "register", "volatile", "inline", "goto", "asm", "defined", "and", "or", "not", "xor",
    "compl", "bitand", "bitor",
];

/// Ordinary names in the dialect that one of the languages has taken.
pub const TAKEN: &[&str] = &[
    "global", "local", "constant", "private", "generic", "kernel", "half", "uniform", "pipe", "read_only", "write_only",
    "read_write", "uchar", "ushort", "uint", "ulong", "restrict", "typeof", "linux", "unix", "new", "delete", "class",
    "this", "template", "typename", "namespace", "operator", "public", "protected", "friend", "virtual", "try", "catch",
    "throw", "using", "explicit", "export", "mutable",
];

/// Generated names start with this.
pub(super) const PREFIX: &str = "ts_";

pub(super) fn is_callable(word: &str) -> bool {
    [BUILT_INS, STATEMENTS].iter().chain(&FUNCTIONS).any(|words| words.contains(&word))
}
