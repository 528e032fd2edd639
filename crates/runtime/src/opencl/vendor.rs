//! Tells phone GPUs apart by what their drivers call them, and says how each wants to be driven.

use tensmith_plan::Family;

/// `names` are the device's name, its version and its driver's version. Which one holds the brand varies.
pub(super) fn family(names: [&str; 3]) -> Family {
    let brand = |word: &str| match word.to_ascii_lowercase().as_str() {
        "mali" | "immortalis" => Some(Family::Mali),
        "adreno" => Some(Family::Adreno),
        "powervr" => Some(Family::PowerVr),
        _ => None,
    };
    names.iter().flat_map(|name| name.split(|c: char| !c.is_ascii_alphabetic())).find_map(brand).unwrap_or_default()
}

/// Most Adrenos have the same name, and give their model only in a version such as "OpenCL 2.0 Adreno(TM) 650".
pub(super) fn full_name(name: &str, version: &str) -> String {
    let model = version.split_whitespace().skip_while(|word| !word.starts_with("Adreno")).nth(1);
    match model {
        Some(model) if !name.contains(model) => format!("{name} {model}"),
        _ => name.into(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Habits {
    /// Phone drivers start no work until they are flushed, so this many launches is how long the GPU idles at first.
    pub flush_every: usize,
    pub can_profile: bool,
    /// Whether a long kernel may be ended with no sign but its own event's status.
    pub has_watchdog: bool,
}

impl Habits {
    /// The cadences are within those that other runtimes use: 2 to 24 launches on a Mali, and 10 to 16 on an Adreno.
    pub fn of(family: Family, name: &str) -> Self {
        let flush_every = match family {
            Family::Mali => 8,
            Family::Adreno => 12,
            Family::PowerVr | Family::Other => 16,
        };
        // A T6xx hangs on a profiling queue.
        Self { flush_every, can_profile: !name.contains("Mali-T6"), has_watchdog: family != Family::Other }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_found_in_any_of_the_three_names() {
        for (names, expected) in [
            (["Mali-LODX r0p0", "OpenCL 2.1 v1.g6p0-01eac0", "2.1"], Family::Mali),
            (["Immortalis-G925", "OpenCL 3.0", "3.0"], Family::Mali),
            (["QUALCOMM GPU", "OpenCL 2.0 Adreno(TM) 650", "OpenCL 2.0 QUALCOMM build"], Family::Adreno),
            (["GE8320", "OpenCL 1.2", "PowerVR 1.13"], Family::PowerVr),
            (["Normalizer", "OpenCL 3.0 CUDA", "580.65"], Family::Other),
        ] {
            assert_eq!(family(names), expected, "{names:?}");
        }
    }

    #[test]
    fn an_adreno_is_named_with_its_model_once() {
        for name in ["QUALCOMM Adreno(TM)", "QUALCOMM Adreno(TM) 650"] {
            assert_eq!(full_name(name, "OpenCL 2.0 Adreno(TM) 650"), "QUALCOMM Adreno(TM) 650");
        }
        assert_eq!(full_name("Mali-G52 r1p0", "OpenCL 3.0 v1.r32p1"), "Mali-G52 r1p0");
    }
}
