//! The .npy reader on damaged files. It has a binary to itself, because it counts every allocation.

use fastrand::Rng;
use std::alloc::{GlobalAlloc, Layout, System};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tensmith::{DType, Tensor};

const MUTATIONS: usize = 100_000;
/// No file here has more than a few hundred bytes.
const MEMORY_CAP: usize = 1 << 20;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// Counts what is asked for, so a request that the system refuses or never backs with pages counts too.
struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are those that the system's allocator needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the pointer came from `alloc` above, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Pieces that keep a header well formed often enough to reach the checks behind the parser.
const TOKENS: [&str; 16] = [
    "0",
    "7",
    "-1",
    "99999999",
    "4294967296",
    "18446744073709551615",
    "0, 4294967296, ",
    "1, ",
    "(",
    ")",
    "'",
    "True",
    "False",
    ">f8",
    "|b1",
    "L",
];

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let at = rng.usize(..=bytes.len());
    let (end, token) = ((at + rng.usize(..4)).min(bytes.len()), TOKENS[rng.usize(..TOKENS.len())]);
    match rng.u8(..8) {
        0 => bytes.truncate(at),
        1..=3 => bytes[at..end].fill_with(|| rng.u8(..)),
        _ => drop(bytes.splice(at..end, token.bytes())),
    }
}

fn mutant(rng: &mut Rng) -> Vec<u8> {
    let seeds =
        [("<f4", "(2, 3)", 24), (">i2", "(2, 1, 4)", 16), ("|b1", "(5,)", 5), ("<f8", "()", 8), ("<u8", "(0, 2)", 0)];
    let (descr, shape, data) = seeds[rng.usize(..seeds.len())];
    let mut shape = shape.as_bytes().to_vec();
    let part = rng.u8(..3);
    if part == 0 {
        mutate(rng, &mut shape);
    }
    let start =
        format!("{{'descr': '{descr}', 'fortran_order': {}, 'shape': ", if rng.bool() { "True" } else { "False" });
    let mut header = [start.as_bytes(), &shape, b", }\n"].concat();
    if part == 1 {
        mutate(rng, &mut header);
    }

    let (version, length) = (rng.u8(1..=3), (header.len() as u32).to_le_bytes());
    let length = &length[..if version == 1 { 2 } else { 4 }];
    let mut file = [b"\x93NUMPY", &[version, 0][..], length, &header, &vec![3; data]].concat();
    if part == 2 {
        (0..rng.usize(1..4)).for_each(|_| mutate(rng, &mut file));
    }
    file
}

#[test]
fn damaged_npy_files_never_panic_or_take_much_memory() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mutant.npy");
    let (file, mut rng) = (File::create(&path).unwrap(), Rng::with_seed(7));
    let mut accepted = 0;
    for _ in 0..MUTATIONS {
        let bytes = mutant(&mut rng);
        file.write_all_at(&bytes, 0).and_then(|()| file.set_len(bytes.len() as u64)).unwrap();
        match Tensor::read(&path) {
            Ok(tensor) => {
                assert!(tensor.bytes().len() < bytes.len());
                assert!(tensor.dtype() != DType::Bool || tensor.as_slice::<bool>().is_some());
                accepted += 1;
            }
            Err(error) => assert!(error.cause().starts_with("cannot read "), "{error}"),
        }
        assert!(PEAK.load(Relaxed) < MEMORY_CAP, "{:?}", String::from_utf8_lossy(&bytes));
    }
    assert!((MUTATIONS / 100..MUTATIONS / 2).contains(&accepted), "{accepted} files were still sound");
}
