//! MessagePack with field names, so that a peer skips fields that it does not know and defaults those that it lacks.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tensmith_plan::sym::MAX_DEPTH;
use tensmith_runtime::Error;

/// Arrays and maps within each other. One level of a size formula takes at most six.
const MAX_NESTING: usize = 6 * MAX_DEPTH + 64;

pub fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) -> Result<(), Error> {
    rmp_serde::encode::write_named(bytes, value).map_err(|_| {
        Error::Limit(format!(
            "a message cannot be sent to another process: formulas may nest at most {MAX_DEPTH} deep, and paths must \
            be UTF-8"
        ))
    })
}

pub fn decode<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, String> {
    let mut decoder = rmp_serde::Deserializer::new(&mut bytes);
    decoder.set_max_depth(MAX_NESTING);
    let value = T::deserialize(&mut decoder).map_err(|error| error.to_string())?;
    if bytes.is_empty() { Ok(value) } else { Err(format!("{} bytes follow its end", bytes.len())) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Open;
    use tensmith_plan::Sym;
    use tensmith_runtime::DeviceSpec;

    fn through<T: DeserializeOwned>(value: &impl Serialize) -> Result<T, String> {
        let mut bytes = Vec::new();
        encode(value, &mut bytes).map_err(|error| error.to_string())?;
        decode(&bytes)
    }

    #[test]
    fn an_unknown_field_is_skipped_and_a_missing_option_is_none() {
        #[derive(Serialize)]
        struct Later {
            novelty: Vec<&'static str>,
            cache: bool,
            spec: DeviceSpec,
        }
        let open: Open = through(&Later { novelty: vec!["x"], cache: true, spec: DeviceSpec::Cuda(3) }).unwrap();
        assert_eq!((open.spec, open.threads, open.cache), (DeviceSpec::Cuda(3), None, true));
    }

    #[test]
    fn the_deepest_formula_passes_and_endless_nesting_is_refused() {
        let deep = (1..MAX_DEPTH).fold(Sym::dim(0), |extent, id| Sym::var(id, extent));
        assert!(through::<Sym>(&deep).unwrap() == deep);
        let arrays_in_arrays = [&[0x81, 0xa1, b'x'][..], &[0x91; 100_000]].concat();
        assert!(decode::<Open>(&arrays_in_arrays).unwrap_err().contains("depth"));
    }
}
