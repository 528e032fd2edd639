use crate::{assert_fails, ports};
use std::fs;
use std::io::{Cursor, Write};
use tempfile::tempdir;
use tensmith::DType::{self, *};
use tensmith::{Result, Tensor, Tensors};

const FORMATS: [&str; 4] = ["npy", "npz", "safetensors", "pb"];

pub fn read(extension: &str, bytes: &[u8]) -> Result<Tensor> {
    let folder = tempdir().unwrap();
    let path = folder.path().join(format!("file.{extension}"));
    fs::write(&path, bytes).unwrap();
    Tensor::read(path)
}

pub fn written(extension: &str, tensor: &Tensor) -> Result<Vec<u8>> {
    let folder = tempdir().unwrap();
    let path = folder.path().join(format!("file.{extension}"));
    tensor.write(&path).map(|()| fs::read(path).unwrap())
}

pub fn counting(dtype: DType, shape: &[usize]) -> Tensor {
    let bytes: Vec<_> = (0..shape.iter().product::<usize>() * dtype.size()).map(|i| i as u8).collect();
    Tensor::from_bytes(dtype, shape, &bytes).unwrap()
}

fn npy(version: u8, descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    let length = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..if version == 1 { 2 } else { 4 }], header.as_bytes(), data].concat()
}

fn deflated(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
    zip.start_file(name, options).unwrap();
    zip.write_all(bytes).unwrap();
    zip.finish().unwrap().into_inner()
}

#[test]
fn every_dtype_and_shape_survives_every_format() {
    for format in FORMATS {
        for dtype in [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64] {
            for shape in [&[][..], &[5], &[2, 0], &[2, 3, 4]] {
                let tensor = counting(dtype, shape);
                assert_eq!(read(format, &written(format, &tensor).unwrap()).unwrap(), tensor, "{format}");
            }
        }
    }
}

#[test]
fn an_npy_file_has_the_header_that_numpy_writes() {
    let bytes = written("npy", &counting(I16, &[3])).unwrap();
    assert!(bytes.starts_with(b"\x93NUMPY\x01\x00\x76\x00{'descr': '<i2', 'fortran_order': False, 'shape': (3,), }  "));
    assert_eq!(bytes[127..], [b'\n', 0, 1, 2, 3, 4, 5]);
}

#[test]
fn every_npy_version_and_byte_order_reads_alike() {
    let expected = Tensor::from_slice(&[2], &[1i16, -2]).unwrap();
    for version in 1..=3 {
        assert_eq!(read("npy", &npy(version, "'<i2'", "False", "(2,)", &[1, 0, 254, 255])).unwrap(), expected);
        assert_eq!(read("npy", &npy(version, "'>i2'", "False", "(2L,)", &[0, 1, 255, 254])).unwrap(), expected);
        assert_eq!(read("npy", &npy(version, "u'=i2'", "False", "( 2 , )", &[1, 0, 254, 255])).unwrap(), expected);
    }
}

#[test]
fn fortran_order_is_read_as_the_same_array() {
    let stored = [0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11];
    assert_eq!(read("npy", &npy(1, "'|u1'", "True", "(2, 3, 2)", &stored)).unwrap(), counting(U8, &[2, 3, 2]));
}

#[test]
fn fortran_order_and_big_endian_combine() {
    let stored = [1f32, 4.0, 2.0, 5.0, 3.0, 6.0].map(f32::to_be_bytes).concat();
    let expected = Tensor::from_slice(&[2, 3], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap();
    assert_eq!(read("npz", &deflated("x.npy", &npy(3, "'>f4'", "True", "(2, 3)", &stored))).unwrap(), expected);
}

#[test]
fn a_pb_file_may_hold_its_values_as_a_list() {
    let listed = [&b"\x08\x02\x10\x01\x22\x08"[..], &1.5f32.to_le_bytes(), &(-2f32).to_le_bytes()].concat();
    assert_eq!(read("pb", &listed).unwrap(), Tensor::from_slice(&[2], &[1.5f32, -2.0]).unwrap());
}

#[test]
fn an_extension_may_be_in_any_case() {
    let tensor = counting(U8, &[2, 2, 3]);
    for format in FORMATS.into_iter().chain(["png", "jpg", "jpeg"]) {
        let (lower, upper) = (written(format, &tensor).unwrap(), written(&format.to_uppercase(), &tensor).unwrap());
        assert_eq!(read(&format.to_uppercase(), &upper).unwrap(), read(format, &lower).unwrap(), "{format}");
    }
}

#[test]
fn a_pointer_or_a_web_page_in_place_of_a_file_is_named() {
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";
    let page = "\u{feff}\r\n<!DOCTYPE html>\r\n<html></html>".as_bytes();
    for format in FORMATS.into_iter().chain(["png", "jpg"]) {
        assert_fails(read(format, pointer), "it is a Git LFS pointer");
        assert_fails(read(format, page), "it is an HTML page");
    }
    assert_fails(tensmith::Source::from_bytes(pointer, &Default::default()), "is a Git LFS pointer");
    assert_fails(tensmith::Source::from_bytes(page, &Default::default()), "is an HTML page");
    assert_fails(read("npy", &written("npz", &counting(U8, &[1])).unwrap()), "name it .npz");
}

#[test]
fn any_non_zero_bool_is_true() {
    let tensor = read("npy", &npy(1, "'|b1'", "False", "(2,)", &[0, 7])).unwrap();
    assert_eq!(tensor.as_slice(), Some(&[false, true][..]));
}

#[test]
fn a_bad_npy_header_is_refused_with_its_cause() {
    let with_shape = |shape: &str| read("npy", &npy(1, "'<f4'", "False", shape, &[0; 4]));
    assert_fails(with_shape("(100000000000,)"), "takes 400000000000 bytes, but it holds 4");
    assert_fails(with_shape("(4294967296, 4294967296)"), "larger than the limit");
    assert_fails(with_shape("(0,)"), "longer than its header says");
    assert_fails(with_shape("(-1,)"), "header is damaged");
    assert_fails(with_shape(&format!("({})", "1,".repeat(17))), "17 axes");
    assert_fails(with_shape(&"(".repeat(5000)), "header is damaged");
    assert_fails(read("npy", &npy(1, "'|O'", "False", "(1,)", &[0; 8])), "its dtype is \"|O\"");
    assert_fails(read("npy", &npy(1, "[('a', '<f4')]", "False", "(1,)", &[0; 4])), "records");
    assert_fails(read("npy", &npy(4, "'<f4'", "False", "()", &[0; 4])), "version 4.0");
    assert_fails(read("npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff"), "claims 4294967295 bytes");
    assert_fails(read("npy", b"1.0, 2.0, 3.0"), "not a .npy file");
}

#[test]
fn a_file_cut_anywhere_is_an_error() {
    for format in FORMATS.into_iter().chain(["png", "jpg"]) {
        let tensor = counting(U8, &[5, 6, 3]);
        let bytes = written(format, &tensor).unwrap();
        for length in 0..bytes.len() {
            // A PNG's pixels are whole before its closing chunk.
            assert!(read(format, &bytes[..length]).ok().is_none_or(|cut| cut == tensor), "{format} cut at {length}");
        }
    }
}

#[test]
fn damaged_files_never_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    for format in FORMATS.into_iter().chain(["png", "jpg"]) {
        let clean = written(format, &counting(U8, &[5, 6, 3])).unwrap();
        for _ in 0..300 {
            let mut bytes = clean.clone();
            (0..rng.usize(1..4)).for_each(|_| bytes[rng.usize(..clean.len())] = rng.u8(..));
            if let Err(error) = read(format, &bytes) {
                assert!(error.cause().starts_with("cannot read "), "{error}");
            }
        }
    }
}

#[test]
fn a_compressed_npz_is_read() {
    let tensor = counting(F32, &[40, 50]);
    assert_eq!(read("npz", &deflated("arr_0.npy", &written("npy", &tensor).unwrap())).unwrap(), tensor);
}

#[test]
fn an_npz_entry_that_claims_more_than_the_file_holds_is_refused() {
    let mut bytes = deflated("x.npy", &npy(1, "'|u1'", "False", "(4000000000,)", &[]));
    let directory = bytes.windows(4).rposition(|magic| magic == b"PK\x01\x02").unwrap();
    bytes[directory + 24..][..4].copy_from_slice(&4_000_000_077u32.to_le_bytes());
    assert_fails(read("npz", &bytes), "claims 4000000077 bytes");
}

#[test]
fn a_flipped_bit_in_an_npz_fails_its_checksum() {
    let mut bytes = written("npz", &Tensor::from_slice(&[4], b"data").unwrap()).unwrap();
    let data = bytes.windows(4).position(|found| found == b"data").unwrap();
    bytes[data] ^= 1;
    assert_fails(read("npz", &bytes), "checksum");
}

#[test]
fn an_archive_gives_the_tensors_that_the_model_names() {
    let folder = tempdir().unwrap();
    let (a, b) = (counting(F32, &[2]), counting(I64, &[3]));
    for name in ["née ici.NPZ", "all.SafeTensors"] {
        let path = folder.path().join(name);
        Tensors::from([("/a:0", a.clone()), ("spare", a.clone()), ("b=1", b.clone())]).write(&path).unwrap();
        let found = Tensors::read(&path, &ports(&[("b=1", I64, "3"), ("/a:0", F32, "2"), ("c", F32, "1")]));
        assert_eq!(found.unwrap(), Tensors::from([("b=1", b.clone()), ("/a:0", a.clone())]));
        assert_fails(Tensors::read(&path, &ports(&[("c", F32, "1")])), "; expected \"c\"");
    }
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("out.png");
    fs::write(&path, "old").unwrap();
    assert_fails(counting(I64, &[2, 2]).write(&path), "u8, u16 or floats");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_write_follows_a_link_and_gives_ordinary_permissions() {
    let folder = tempdir().unwrap();
    let [real, link, new] = ["real.npy", "link.npy", "new.npy"].map(|name| folder.path().join(name));
    fs::write(&real, "old").unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    let tensor = counting(U8, &[1]);
    tensor.write(&link).and_then(|()| tensor.write(&new)).unwrap();
    assert_eq!(Tensor::read(&real).unwrap(), tensor);
    assert_eq!(fs::metadata(new).unwrap().permissions(), fs::metadata(real).unwrap().permissions());
}

#[test]
fn a_path_that_is_no_tensor_file_says_why() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("folder.npy")).unwrap();
    assert_fails(Tensor::read(folder.path().join("folder.npy")), "it is a folder");
    assert_fails(Tensor::read(folder.path().join("absent.npy")), "absent.npy");
    assert_fails(read("csv", b"1"), "expected .npy, .npz");
    assert_fails(read("npy", b""), "empty");
    assert_fails(counting(U8, &[1]).write(folder.path().join("absent/out.npy")), "its folder does not exist");
}
