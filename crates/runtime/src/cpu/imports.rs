//! The C library's functions, as built code reaches them.
//!
//! Built code links to nothing, since glibc, musl and Android name and version their libraries differently. It calls
//! through a table that the runtime hands it. Artifacts hold positions in that table, so it may never be reordered.
//! Nor may it simply grow: an earlier release would let a later one's code read past its end. An artifact that needs a
//! longer table must say so in a new field of its description, which earlier releases refuse.

use std::ffi::c_void;
use std::fmt::Write;

/// `void tensmith_link(const void *table)`, which every built object exports.
pub(super) const LINK: &str = "tensmith_link";

struct Import {
    name: &'static str,
    result: &'static str,
    parameters: &'static [&'static str],
}

#[repr(transparent)]
pub(super) struct Address(*const c_void);

// SAFETY: it is the address of a function, and is only read.
unsafe impl Sync for Address {}

/// Each group is one prototype, in Rust and in C, and the functions that have it.
macro_rules! imports {
    ($($rust:tt -> $result:ty as $c_result:literal $c:tt: $($name:ident)*;)*) => {
        $($(imports!(@declare $name $rust $result);)*)*
        pub(super) static TABLE: &[Address] = &[$($(Address($name as *const c_void),)*)*];
        const IMPORTS: &[Import] = &[$($(Import { name: stringify!($name), result: $c_result, parameters: &$c },)*)*];
    };
    (@declare $name:ident ($($parameter:ty),*) $result:ty) => {
        unsafe extern "C" {
            fn $name($(_: $parameter),*) -> $result;
        }
    };
}

imports! {
    (*mut c_void, *const c_void, usize) -> *mut c_void as "void *" ["void *", "const void *", "__SIZE_TYPE__"]:
        memcpy memmove;
    (*mut c_void, i32, usize) -> *mut c_void as "void *" ["void *", "int", "__SIZE_TYPE__"]: memset;
    (*const c_void, *const c_void, usize) -> i32 as "int" ["const void *", "const void *", "__SIZE_TYPE__"]: memcmp;
    (f32) -> f32 as "float" ["float"]:
        acosf acoshf asinf asinhf atanf atanhf cbrtf ceilf cosf coshf erff erfcf expf exp2f expm1f floorf logf log10f
        log1pf log2f nearbyintf rintf roundf sinf sinhf sqrtf tanf tanhf tgammaf truncf;
    (f64) -> f64 as "double" ["double"]:
        acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10
        log1p log2 nearbyint rint round sin sinh sqrt tan tanh tgamma trunc;
    (f32, f32) -> f32 as "float" ["float", "float"]: atan2f fmaxf fminf fmodf hypotf nextafterf powf remainderf;
    (f64, f64) -> f64 as "double" ["double", "double"]: atan2 fmax fmin fmod hypot nextafter pow remainder;
    (f32, f32, f32) -> f32 as "float" ["float", "float", "float"]: fmaf;
    (f64, f64, f64) -> f64 as "double" ["double", "double", "double"]: fma;
}

/// What a compiler turns the sine and the cosine of one value into.
const SINCOS: &str = "\
HIDDEN void sincosf(float x, float *sine, float *cosine) { *sine = sinf(x); *cosine = cosf(x); }
HIDDEN void sincos(double x, double *sine, double *cosine) { *sine = sin(x); *cosine = cos(x); }
";

/// C that defines [`LINK`], and each function as a call through the table. Build it with `-fno-builtin`.
pub(super) fn source() -> String {
    let mut source = format!(
        "#define HIDDEN __attribute__((visibility(\"hidden\")))\n\
         static void (*const *imports)(void);\n\
         void {LINK}(const void *table) {{ imports = table; }}\n"
    );
    for (position, Import { name, result, parameters }) in IMPORTS.iter().enumerate() {
        let arguments: Vec<_> = (0..parameters.len()).map(|number| format!("x{number}")).collect();
        let declared: Vec<_> = parameters.iter().zip(&arguments).map(|(kind, name)| format!("{kind} {name}")).collect();
        let (declared, arguments) = (declared.join(", "), arguments.join(", "));
        let call = format!("(({result} (*)({declared}))imports[{position}])({arguments})");
        let _ = writeln!(source, "HIDDEN {result} {name}({declared}) {{ return {call}; }}");
    }
    source + SINCOS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_the_one_that_version_1_artifacts_hold() {
        let names: Vec<_> = IMPORTS.iter().map(|import| import.name).collect();
        assert_eq!(&blake3::hash(names.join(" ").as_bytes()).to_hex()[..16], "e007e0406b8ab720");
    }
}
