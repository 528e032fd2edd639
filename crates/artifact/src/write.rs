use crate::description::{Description, Place, StoredVariant};
use crate::header::{ALIGNMENT, HEADER_BYTES, Header};
use crate::{Artifact, Variant, checksum};
use std::collections::HashMap;
use std::io::{self, Write};
use tensmith_plan::Tensor;

/// Each distinct run of bytes once, in the order of first use.
#[derive(Default)]
struct Pool {
    tensors: Vec<Tensor>,
    offsets: HashMap<blake3::Hash, usize>,
    bytes: usize,
}

impl Pool {
    fn place(&mut self, tensor: Tensor) -> Place {
        let offset = *self.offsets.entry(blake3::hash(tensor.bytes())).or_insert_with(|| {
            let offset = self.bytes;
            self.bytes += tensor.bytes().len().next_multiple_of(ALIGNMENT);
            self.tensors.push(tensor.clone());
            offset
        });
        Place { dtype: tensor.dtype(), shape: tensor.shape().to_vec(), offset }
    }
}

impl Artifact {
    /// Writes the whole file, and gives its length. The same artifact always gives the same bytes.
    pub fn write(self, file: &mut impl Write) -> io::Result<u64> {
        let mut pool = Pool::default();
        let store = |Variant { plan, report }| {
            let (outline, tensors) = plan.split();
            let tensors = tensors.into_iter().map(|tensor| pool.place(tensor)).collect();
            StoredVariant { outline, tensors, report: pool.place(report) }
        };
        let targets = self.variants.into_iter().map(store).collect();
        let release = env!("CARGO_PKG_VERSION").into();
        let description = serde_json::to_vec(&Description { release, settings: self.settings, targets })?;

        let write_body = |to: &mut dyn Write| {
            [&description[..]].into_iter().chain(pool.tensors.iter().map(Tensor::bytes)).try_for_each(|part| {
                to.write_all(part)?;
                to.write_all(&[0; ALIGNMENT][..part.len().next_multiple_of(ALIGNMENT) - part.len()])
            })
        };
        let file_bytes = (HEADER_BYTES + description.len().next_multiple_of(ALIGNMENT) + pool.bytes) as u64;
        let fields = Header { file_bytes, description_bytes: description.len() as u64 }.fields();
        let mut checksum = checksum::Stream::default();
        write_body(&mut checksum)?;
        file.write_all(&fields)?;
        file.write_all(&checksum.finish(&fields))?;
        write_body(file)?;
        Ok(file_bytes)
    }
}
