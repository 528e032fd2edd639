//! Targets as TVM spells them, such as `llvm -mtriple=aarch64-linux-gnu`.

use crate::{Error, ErrorKind, Result};

const AVX2_CPUS: [&str; 10] = [
    "core-avx2",
    "haswell",
    "broadwell",
    "skylake",
    "alderlake",
    "raptorlake",
    "znver1",
    "znver2",
    "znver3",
    "x86-64-v3",
];
const AVX512_CPUS: [&str; 12] = [
    "skylake-avx512",
    "cascadelake",
    "cooperlake",
    "icelake-client",
    "icelake-server",
    "tigerlake",
    "rocketlake",
    "sapphirerapids",
    "emeraldrapids",
    "znver4",
    "znver5",
    "x86-64-v4",
];

/// The device or the profile that `text` means, or `None` if it is not in TVM's form.
///
/// Options that only steer TVM's own schedules, such as `-model` and `-keys`, are ignored.
pub(crate) fn translate(text: &str) -> Option<Result<String>> {
    let mut words = text.split_whitespace();
    let kind = words.next()?;
    let options = words.map(|word| word.strip_prefix('-')).collect::<Option<Vec<_>>>()?;
    let option =
        |name: &str| options.iter().find_map(|it| it.trim_start_matches('-').strip_prefix(name)?.strip_prefix('='));
    let name = match kind {
        "llvm" => cpu(option("mtriple").or(option("target")), option("mcpu"), option("mattr"), option("device")),
        "cuda" if !options.is_empty() => cuda(option("arch")),
        "opencl" if !options.is_empty() => opencl(option("device")),
        _ => return None,
    };
    Some(name.map_err(|why| Error::new(ErrorKind::Usage, format!("target {text:?} cannot be used: {why}"))))
}

fn cpu(
    triple: Option<&str>,
    model: Option<&str>,
    features: Option<&str>,
    device: Option<&str>,
) -> Result<String, String> {
    let has = |feature| features.is_some_and(|features| features.split(',').any(|listed| listed == feature));
    if triple.is_some_and(|triple| !triple.contains("linux") && triple.contains('-')) {
        return Err("code is built for Linux and Android only".into());
    }
    Ok(match (triple.and_then(|triple| triple.split('-').next()), model) {
        (Some("aarch64" | "arm64"), _) => "aarch64",
        (Some(other), _) if other != "x86_64" => return Err("the processor must be aarch64 or x86_64".into()),
        (None, _) if device == Some("arm_cpu") || has("+neon") => "aarch64",
        (_, Some(model)) if AVX512_CPUS.contains(&model) => "x86-64-v4",
        _ if has("+avx512f") => "x86-64-v4",
        (_, Some(model)) if AVX2_CPUS.contains(&model) => "x86-64-v3",
        _ if has("+avx2") => "x86-64-v3",
        (None, None | Some("native")) => "cpu",
        (Some(_), None | Some("generic")) | (_, Some("x86-64" | "x86-64-v2")) => "x86-64",
        (_, Some(_)) => return Err("its -mcpu is not known; use x86-64, x86-64-v3, x86-64-v4 or aarch64".into()),
    }
    .into())
}

fn cuda(arch: Option<&str>) -> Result<String, String> {
    let Some(arch) = arch.map(|arch| arch.trim_end_matches('a')) else { return Ok("cuda".into()) };
    let is_known = arch.starts_with("sm_") && tensmith_plan::Target::profile(arch).is_some();
    if is_known { Ok(arch.into()) } else { Err("its -arch must be sm_75 or later".into()) }
}

/// Each family's least profile, whose code fits every later member.
fn opencl(device: Option<&str>) -> Result<String, String> {
    Ok(match device {
        Some("mali") => "mali-t860",
        Some("bifrost") => "mali-g52",
        Some("adreno") => "adreno-650",
        Some("powervr") => "powervr-ge8320",
        Some("intel_graphics") | None => "opencl-1.2",
        Some(_) => return Err("its -device must be mali, bifrost, adreno, powervr or intel_graphics".into()),
    }
    .into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_means_its_nearest_profile() {
        for (text, meaning) in [
            ("opencl -device=mali", "mali-t860"),
            ("opencl --device=adreno -model=sm8250", "adreno-650"),
            ("opencl -max_num_threads=256", "opencl-1.2"),
            ("cuda -arch=sm_80", "sm_80"),
            ("cuda  -keys=cuda,gpu -arch=sm_90a", "sm_90"),
            ("llvm", "cpu"),
            ("llvm -mtriple=aarch64-linux-gnu", "aarch64"),
            ("llvm -device=arm_cpu -mtriple=arm64-linux-android -mattr=+neon", "aarch64"),
            ("llvm -mtriple=x86_64-linux-gnu", "x86-64"),
            ("llvm -mcpu=core-avx2", "x86-64-v3"),
            ("llvm -mcpu=skylake-avx512 -num-cores=4", "x86-64-v4"),
        ] {
            assert_eq!(translate(text).unwrap().unwrap(), meaning, "{text}");
        }
    }

    #[test]
    fn what_cannot_be_built_for_is_refused_and_other_names_are_left_alone() {
        for text in [
            "llvm -mtriple=armv7l-linux-gnueabihf -mattr=+neon",
            "llvm -mtriple=arm64-apple-darwin",
            "llvm -mcpu=cortex-a53",
            "cuda -arch=sm_53",
            "cuda -arch=aarch64",
            "opencl -device=other",
        ] {
            assert!(translate(text).unwrap().is_err(), "{text}");
        }
        for text in ["cuda", "opencl", "", "llvm targets.json", "vulkan -device=mali"] {
            assert!(translate(text).is_none(), "{text}");
        }
    }
}
