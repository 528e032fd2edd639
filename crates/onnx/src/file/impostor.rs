//! The things that people end up with in place of the file that they wanted, told by their first bytes.

/// What a file turned out to be.
pub struct Impostor {
    /// Words to follow "it is".
    pub found: &'static str,
    pub help: &'static str,
}

impl Impostor {
    /// What a download gives in place of a file of any kind.
    pub fn of_download(head: &[u8]) -> Option<Self> {
        let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
        let starts =
            |start: &str| text.get(..start.len()).is_some_and(|text| text.eq_ignore_ascii_case(start.as_bytes()));
        if starts("version https://git-lfs") {
            return Some(Self { found: "a Git LFS pointer", help: "fetch the real file with `git lfs pull`" });
        }
        ["<!doctype", "<html", "<head", "<?xml", "<!--"].into_iter().any(starts).then_some(Self {
            found: "an HTML page",
            help: "download the file itself: on huggingface.co, its address has /resolve/ in place of /blob/",
        })
    }

    /// A sound file of another format, given as a model. Raw weights may start with any of these, so they are not asked.
    pub(super) fn of_model(head: &[u8]) -> Option<Self> {
        const EXPORT: &str = "export the model to ONNX first, or look for an onnx folder where it was published";
        const AS_INPUT: &str = "name the model first, and give this file with --input";
        let (found, help) = match head {
            [b'P', b'K', 3, 4, ..] => {
                ("a zip archive", "unpack it or, if it is a PyTorch checkpoint, export it with torch.onnx.export")
            }
            [0x1f, 0x8b, ..] => ("a gzip file", "unpack it first"),
            [0x80, 2..=5, ..] => ("a Python pickle", EXPORT),
            [b'G', b'G', b'U', b'F', ..] => ("a GGUF file", EXPORT),
            [0x89, b'H', b'D', b'F', ..] => ("an HDF5 file", EXPORT),
            // The zeros are the top of an offset or a length. A model has its producer's name about here.
            [_, _, 0, 0, b'T', b'F', b'L', b'3', ..] => ("a TensorFlow Lite model", EXPORT),
            [_, _, 0, 0, b'O', b'R', b'T', b'M', ..] => {
                ("in onnxruntime's own format", "give the .onnx file that it was converted from")
            }
            [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => ("a safetensors file, which has weights but no graph", EXPORT),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => ("a NumPy array", AS_INPUT),
            [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] => ("a picture", AS_INPUT),
            _ => return Self::of_download(head),
        };
        Some(Self { found, help })
    }
}
