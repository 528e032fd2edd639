//! MessagePack with field names, so that a peer skips fields that it does not know and defaults those that it lacks.

use rmp_serde::decode::Error as Malformed;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::thread;
use tensmith_plan::sym::MAX_DEPTH;
use tensmith_runtime::Error;

/// Arrays and maps within each other. One level of a size formula takes at most six.
const MAX_NESTING: usize = 6 * MAX_DEPTH + 64;
/// Any thread has the stack for this much, even in an unoptimised build. A deeper message gets a thread of its own.
const USUAL_NESTING: usize = 128;
const DEEP_STACK_BYTES: usize = 32 << 20;

pub fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) -> Result<(), Error> {
    rmp_serde::encode::write_named(bytes, value).map_err(|_| {
        Error::Limit(format!(
            "a message cannot be sent to another process: formulas may nest at most {MAX_DEPTH} deep, and paths must \
            be UTF-8"
        ))
    })
}

pub fn decode<T: DeserializeOwned + Send>(bytes: &[u8]) -> Result<T, String> {
    let within = |nesting| {
        let mut rest = bytes;
        let mut decoder = rmp_serde::Deserializer::new(&mut rest);
        decoder.set_max_depth(nesting);
        T::deserialize(&mut decoder).map(|value| (value, rest.len()))
    };
    let decoded = match within(USUAL_NESTING) {
        Err(Malformed::DepthLimitExceeded) => thread::scope(|scope| {
            let deep = thread::Builder::new().stack_size(DEEP_STACK_BYTES).spawn_scoped(scope, || within(MAX_NESTING));
            let deep = deep.map_err(|error| format!("no thread could be started to read it: {error}"))?;
            deep.join().map_err(|_| String::from("the thread that read it failed"))
        })?,
        decoded => decoded,
    };
    let (value, left) = decoded.map_err(|error| error.to_string())?;
    if left == 0 { Ok(value) } else { Err(format!("{left} bytes follow its end")) }
}

/// What a peer that expects a `T` makes of `value`.
#[cfg(test)]
pub(super) fn recode<T: DeserializeOwned + Send>(value: &impl Serialize) -> Result<T, String> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes).map_err(|error| error.to_string())?;
    decode(&bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Open;
    use tensmith_plan::Sym;
    use tensmith_runtime::DeviceSpec;

    #[test]
    fn an_unknown_field_is_skipped_and_a_missing_option_is_none() {
        #[derive(Serialize)]
        struct Later {
            novelty: Vec<&'static str>,
            cache: bool,
            spec: DeviceSpec,
        }
        let open: Open = recode(&Later { novelty: vec!["x"], cache: true, spec: DeviceSpec::Cuda(3) }).unwrap();
        assert_eq!((open.spec, open.threads, open.cache), (DeviceSpec::Cuda(3), None, true));
    }

    #[test]
    fn the_deepest_formula_passes_and_endless_nesting_is_refused() {
        let deep = (1..MAX_DEPTH).fold(Sym::dim(0), |extent, id| Sym::var(id, extent));
        assert!(recode::<Sym>(&deep).unwrap() == deep);
        let arrays_in_arrays = [&[0x81, 0xa1, b'x'][..], &[0x91; 100_000]].concat();
        assert!(decode::<Open>(&arrays_in_arrays).unwrap_err().contains("depth"));
    }
}
