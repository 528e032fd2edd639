use crate::mounts::{make_read_only, mount, mount_full, with_mounts};
use crate::plans::*;
use crate::process::{alone, at_once, set};
use crate::{devices_with, load};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use tensmith_runtime::{Cache, Device, Options, Stats};

const COLD: Stats = Stats { built: 2, cached: 0 };
const WARM: Stats = Stats { built: 0, cached: 2 };

fn devices_at(folder: &Path, threads: Option<usize>) -> Vec<Arc<dyn Device>> {
    devices_with(&Options { threads, cache: Cache::At(folder.into()), watch: None })
}

fn load_and_check(device: &Arc<dyn Device>) -> Stats {
    let mut executable = load(device, lookup(device)).unwrap();
    assert_looks_up(&mut *executable, 37);
    executable.stats()
}

fn damage_entries(folder: &Path, damage: fn(&mut Vec<u8>)) {
    for entry in folder.join("kernels").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn a_second_load_builds_nothing_whatever_its_threads() {
    let folder = tempfile::tempdir().unwrap();
    for (threads, expected) in [(Some(1), COLD), (None, WARM), (Some(1), WARM)] {
        devices_at(folder.path(), threads).iter().for_each(|device| assert_eq!(load_and_check(device), expected));
    }
}

#[test]
fn changed_source_is_not_served_from_the_cache() {
    let folder = tempfile::tempdir().unwrap();
    for device in devices_at(folder.path(), None) {
        load_and_check(&device);
        let mut plan = lookup(&device);
        plan.kernels[1] = kernel(plan.target.backend, "add", false, "c[i] = a[i] - k;");
        assert_eq!(run(&mut *load(&device, plan).unwrap(), &[0]).unwrap(), [TABLE[0] + 1]);
    }
}

fn rebuilds_damaged_entries(folder: &Path) {
    for device in devices_at(folder, None) {
        load_and_check(&device);
        let mut running = load(&device, lookup(&device)).unwrap();
        let cut = |bytes: &mut Vec<u8>| bytes.truncate(bytes.len() / 2);
        for damage in [Vec::clear, cut, |bytes: &mut Vec<u8>| *bytes.last_mut().unwrap() ^= 1] {
            damage_entries(folder, damage);
            assert_looks_up(&mut *running, 5);
            assert_eq!(load_and_check(&device), COLD);
            assert_eq!(load_and_check(&device), WARM);
        }
        fs::remove_dir_all(folder.join("kernels")).unwrap();
    }
}

#[test]
fn a_damaged_entry_is_rebuilt_and_harms_no_running_model() {
    rebuilds_damaged_entries(tempfile::tempdir().unwrap().path());
}

#[test]
fn a_driver_with_no_cache_of_its_own_has_its_binary_kept_and_checked() {
    alone(|folder| {
        set("POCL_KERNEL_CACHE", "0");
        set("POCL_CACHE_DIR", folder.join("pocl"));
        rebuilds_damaged_entries(folder);
    });
}

#[test]
fn a_full_cache_only_costs_a_build_and_is_left_with_no_torn_entry() {
    with_mounts(|folder| {
        mount_full(folder);
        for device in devices_at(folder, None) {
            assert_eq!([load_and_check(&device), load_and_check(&device)], [COLD, COLD]);
        }
        assert_eq!(folder.join("kernels").read_dir().unwrap().count(), 0);
    });
}

#[test]
fn a_read_only_cache_serves_what_it_has_and_builds_the_rest() {
    with_mounts(|folder| {
        mount(folder, "rw");
        devices_at(folder, None).iter().for_each(|device| assert_eq!(load_and_check(device), COLD));
        make_read_only(folder);
        devices_at(folder, None).iter().for_each(|device| assert_eq!(load_and_check(device), WARM));
        for device in devices_at(&folder.join("empty"), None) {
            assert_eq!([load_and_check(&device), load_and_check(&device)], [COLD, COLD]);
        }
    });
}

#[test]
fn six_processes_share_a_cold_cache() {
    at_once(6, |folder| {
        set("POCL_CACHE_DIR", folder.join("pocl"));
        for device in devices_at(folder, None) {
            load_and_check(&device);
            assert_eq!(load_and_check(&device), WARM);
        }
    });
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_a_build() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for device in devices_at(file.path(), None) {
        assert_eq!([load_and_check(&device), load_and_check(&device)], [COLD, COLD]);
    }
}

#[test]
fn loads_that_race_for_a_cold_cache_all_succeed() {
    let folder = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| devices_at(folder.path(), None).iter().map(load_and_check).collect::<Vec<_>>());
        }
    });
    devices_at(folder.path(), None).iter().for_each(|device| assert_eq!(load_and_check(device), WARM));
}
