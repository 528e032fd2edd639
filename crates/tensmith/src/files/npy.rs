//! NumPy's format: a magic string, a version, a Python dict that describes the array, then its bytes.

use super::{Outcome, check_rank};
use serde::Deserialize;
use std::io::{self, Read, Write};
use tensmith_plan::{DType, Tensor, shape_text};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;
/// Data starts at a multiple of this.
const ALIGNMENT: usize = 64;

const DTYPES: [(&str, DType); 12] = [
    ("b1", DType::Bool),
    ("u1", DType::U8),
    ("i1", DType::I8),
    ("u2", DType::U16),
    ("i2", DType::I16),
    ("u4", DType::U32),
    ("i4", DType::I32),
    ("u8", DType::U64),
    ("i8", DType::I64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
];

#[derive(Deserialize)]
struct Header {
    /// A string for plain numbers, and a list for records.
    descr: serde_json::Value,
    fortran_order: bool,
    shape: Vec<usize>,
}

/// Reads an array from a stream that holds `length` bytes.
pub(super) fn read(file: &mut impl Read, length: u64) -> Outcome<Tensor> {
    let mut file = file.take(length);
    let Header { descr, fortran_order, shape } = parse_header(&read_header(&mut file)?)?;
    let descr = descr.as_str().ok_or("it holds records; expected an array of plain numbers")?;
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let Some(&(_, dtype)) = DTYPES.iter().find(|(known, _)| *known == code) else {
        return Err(format!("its dtype is {descr:?}; expected bool, an integer, float16, float32 or float64").into());
    };
    check_rank(shape.len())?;
    let (needed, held) = (Tensor::byte_len(dtype, &shape)? as u64, file.limit());
    if needed != held {
        let fault = if held < needed { "it is cut short" } else { "it is longer than its header says" };
        return Err(format!("{fault}: {} {dtype} takes {needed} bytes, but it holds {held}", shape_text(&shape)).into());
    }
    let mut tensor = Tensor::zeros(dtype, &shape)?;
    tensor.fill_from(&mut file)?;
    if descr.starts_with('>') {
        tensor.bytes_mut().chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
    if fortran_order { from_column_major(&tensor) } else { Ok(tensor) }
}

fn read_header(file: &mut impl Read) -> Outcome<String> {
    let mut next = |count: u64| -> Outcome<Vec<u8>> {
        let mut bytes = vec![0; count as usize];
        match file.read_exact(&mut bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err("it is cut short in its header".into()),
            result => Ok(result.map(|()| bytes)?),
        }
    };
    match &next(MAGIC.len() as u64)?[..] {
        MAGIC => {}
        [b'P', b'K', 3, 4, ..] => return Err("it is a zip archive, as np.savez writes; name it .npz".into()),
        _ => return Err(r"it is not a .npy file: those start with \x93NUMPY".into()),
    }
    let length = match next(2)?[..] {
        [1, 0] => next(2)?,
        [2 | 3, 0] => next(4)?,
        ref version => {
            return Err(format!("it is .npy version {}.{}; expected 1.0, 2.0 or 3.0", version[0], version[1]).into());
        }
    };
    let length = length.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
    if length > MAX_HEADER_BYTES {
        return Err(format!("its header claims {length} bytes; the limit is {MAX_HEADER_BYTES}").into());
    }
    Ok(String::from_utf8_lossy(&next(length)?).into_owned())
}

/// The dict is JSON in all but spelling, as no key or supported dtype holds any of the text that is replaced.
fn parse_header(text: &str) -> Outcome<Header> {
    // Python 2 wrote long integers as `3L`, and Unicode strings as `u'<f4'`.
    const SPELLINGS: [(&str, &str); 9] = [
        ("u'", "'"),
        ("'", "\""),
        ("(", "["),
        (")", "]"),
        ("L", ""),
        (",]", "]"),
        (",}", "}"),
        ("True", "true"),
        ("False", "false"),
    ];
    let dense = text.split_whitespace().collect::<Vec<_>>().join(" ").replace(", ", ",");
    let json = SPELLINGS.iter().fold(dense, |text, (python, json)| text.replace(python, json));
    Ok(serde_json::from_str(&json)
        .map_err(|_| "its header is damaged; expected a dict with descr, fortran_order and shape")?)
}

fn from_column_major(stored: &Tensor) -> Outcome<Tensor> {
    let shape = stored.shape();
    let element = |mut position: usize| {
        // Peeling a row-major position gives the last axis first, which is the outermost in column-major order.
        let mut source = 0;
        for &extent in shape.iter().rev() {
            source = source * extent + position % extent;
            position /= extent;
        }
        stored.get(source)
    };
    Ok(Tensor::from_fn(stored.dtype(), shape, element)?)
}

pub(super) fn write(file: &mut impl Write, tensor: &Tensor) -> Outcome<()> {
    check_rank(tensor.shape().len())?;
    let refusal = || format!("NumPy's files cannot hold {} tensors; a .pb file can", tensor.dtype());
    let (code, _) = DTYPES.iter().find(|(_, dtype)| *dtype == tensor.dtype()).ok_or_else(refusal)?;
    let order = if tensor.dtype().size() == 1 { '|' } else { '<' };
    let shape = match tensor.shape() {
        [extent] => format!("{extent},"),
        shape => shape.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
    };
    let dict = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");

    // The version and the header's length follow the magic string, two bytes each.
    let preamble = MAGIC.len() + 4;
    let length = (preamble + dict.len() + 1).next_multiple_of(ALIGNMENT) - preamble;
    file.write_all(&[MAGIC, &[1, 0], &u16::try_from(length)?.to_le_bytes()].concat())?;
    writeln!(file, "{dict:0$}", length - 1)?;
    Ok(file.write_all(tensor.bytes())?)
}
