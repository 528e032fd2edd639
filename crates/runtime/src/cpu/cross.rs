//! Finds a C compiler for a processor that may not be this machine's.

use super::compiler::Compiler;
use crate::folders::children;
use crate::{Error, Result, host};
use std::path::PathBuf;
use tensmith_plan::Arch;

const GCC_SYSTEMS: [&str; 5] = ["linux-gnu", "unknown-linux-gnu", "none-linux-gnu", "conda-linux-gnu", "linux-musl"];
const NDK_VARIABLES: [&str; 3] = ["ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK"];

/// Built code uses no header and no library, so any compiler for the processor will do, whichever system it is for.
pub(super) fn compiler_for(arch: Arch) -> Result<Compiler> {
    let variable = format!("TENSMITH_CC_{}", arch.to_string().to_uppercase());
    let package = format!("gcc-{}-linux-gnu", arch.to_string().replace('_', "-"));
    let help = format!(
        "install a cross compiler (on Debian, `apt install {package}`) or clang with lld, set ANDROID_NDK_HOME to \
         the Android NDK, or name a compiler in {variable}"
    );
    if let Some(named) = Compiler::named_in(&variable, &help) {
        return named;
    }
    if Arch::HOST == Some(arch) {
        return Compiler::find();
    }
    let names = GCC_SYSTEMS.map(|system| format!("{arch}-{system}-gcc"));
    let gcc = names.iter().find_map(|name| host::find_program(name)).map(|gcc| Compiler::new(gcc, Vec::new()));
    let clang = || ndk_clang().or_else(|| host::find_program("ld.lld").and_then(|_| host::find_program("clang")));
    let for_arch = vec![format!("--target={arch}-linux-gnu"), "-fuse-ld=lld".into()];
    gcc.or_else(|| Some(Compiler::new(clang()?, for_arch))).ok_or_else(|| {
        let cause = format!(
            "no C compiler for {arch} was found; tried:\n  {} on PATH\n  an NDK in {}, or under ANDROID_HOME\n  \
             clang and ld.lld on PATH",
            names.join(", "),
            NDK_VARIABLES.join(", ")
        );
        Error::unavailable(cause, help)
    })
}

fn ndk_clang() -> Option<PathBuf> {
    let sdks = ["ANDROID_HOME", "ANDROID_SDK_ROOT"].into_iter().filter_map(host::path_variable);
    let newest_first = sdks.flat_map(|sdk| children(&sdk.join("ndk"), "").into_iter().rev());
    (NDK_VARIABLES.into_iter().filter_map(host::path_variable).chain(newest_first))
        .flat_map(|ndk| children(&ndk.join("toolchains/llvm/prebuilt"), ""))
        .find_map(|tools| host::find_program(tools.join("bin/clang").to_str()?))
}
