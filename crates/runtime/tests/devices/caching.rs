use crate::plans::*;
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

#[test]
fn a_damaged_entry_is_rebuilt_and_harms_no_running_model() {
    let folder = tempfile::tempdir().unwrap();
    for device in devices_at(folder.path(), None) {
        load_and_check(&device);
        let mut running = load(&device, lookup(&device)).unwrap();
        for damage in [Vec::clear, |bytes: &mut Vec<u8>| bytes.truncate(200), |bytes: &mut Vec<u8>| bytes[100] ^= 1] {
            damage_entries(folder.path(), damage);
            assert_looks_up(&mut *running, 5);
            assert_eq!(load_and_check(&device), COLD);
            assert_eq!(load_and_check(&device), WARM);
        }
        fs::remove_dir_all(folder.path().join("kernels")).unwrap();
    }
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
