//! The memory that a container allows, which bounds the compiler's tensors and a CPU's buffers alike.

use std::fs;
use std::path::Path;

/// `None` where the system sets no limit, or does not say.
pub fn container_memory_bytes() -> Option<u64> {
    cgroup_limit(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").ok()?)
}

/// The least limit on this process's control group or one above it. `groups` has lines of `id:controllers:path`.
fn cgroup_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(mount.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_limit_is_the_least_of_a_cgroup_and_its_parents_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("a/b/memory.max", "max\n"),
            ("a/memory.max", "5000\n"),
            ("memory/c/memory.limit_in_bytes", "9000\n"),
            ("memory/memory.limit_in_bytes", "7000\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        assert_eq!(cgroup_limit(root.path(), "0::/a/b\n"), Some(5000));
        assert_eq!(cgroup_limit(root.path(), "4:memory:/c\n1:cpu:/a\n0::/\n"), Some(7000));
        assert_eq!(cgroup_limit(root.path(), "0::/elsewhere\n"), None);
    }
}
