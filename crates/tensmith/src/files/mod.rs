//! Tensor files. The extension picks the format.

mod disk;
mod layout;
mod npy;
mod npz;
mod picture;
mod safetensors;
mod text;

pub(crate) use disk::{Outcome, open, reading, refuse_impostor, replace, stage, write_text, writing};
pub(crate) use text::read_text;

use crate::error::quoted;
use crate::{Error, ErrorKind, Port, Result, Tensor, Tensors};
use picture::Codec;
use std::io::{BufRead, Read, Write};
use std::path::Path;
use tensmith_plan::{MAX_RANK, Tensor as HostTensor};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Npy,
    Pb,
    Picture(Codec),
    Npz,
    Safetensors,
}

impl Format {
    fn of(path: &Path) -> Outcome<Self> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "npy" => Ok(Self::Npy),
            "pb" => Ok(Self::Pb),
            "png" => Ok(Self::Picture(Codec::Png)),
            "jpg" | "jpeg" => Ok(Self::Picture(Codec::Jpeg)),
            "npz" => Ok(Self::Npz),
            "safetensors" => Ok(Self::Safetensors),
            _ => Err("unknown extension; expected .npy, .npz, .safetensors, .pb, .png, .jpg or .jpeg".into()),
        }
    }

    /// Only an archive holds more tensors than one, or fewer.
    fn check_count<'a>(self, names: impl ExactSizeIterator<Item = &'a str>) -> Outcome<()> {
        if names.len() == 1 || matches!(self, Self::Npz | Self::Safetensors) {
            return Ok(());
        }
        let cause = format!("this kind of file holds one tensor, but it stands for {}: {}", names.len(), quoted(names));
        let help = "say which one (NAME=FILE), or keep them all in one .npz or .safetensors file";
        Err(Error::new(ErrorKind::Input, cause).with_help(help).into())
    }
}

/// Writes a page or a trace. Under the name of a model or a tensor file, it would be a slip that destroys one.
pub(crate) fn write_report(path: &Path, text: &str) -> Result<()> {
    let is_model = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("onnx") || it.eq_ignore_ascii_case("tsm"));
    if is_model || Format::of(path).is_ok() {
        let cause =
            format!("{} is named as a model or a tensor file is, so no report is written there", path.display());
        return Err(
            Error::new(ErrorKind::Usage, cause).with_help("name a .html file for a page, or a .json file for a trace")
        );
    }
    write_text(path, text)
}

/// A file of named tensors.
trait Archive {
    fn names(&self) -> &[String];
    fn read(&mut self, position: usize) -> Outcome<HostTensor>;
}

/// A file that has been opened for reading.
enum Contents {
    One(HostTensor),
    Many(Box<dyn Archive>),
}

impl Contents {
    /// A picture is fitted to `port`, where there is one.
    fn open(path: &Path, format: Format, port: Option<&Port>) -> Outcome<Self> {
        let (mut file, length) = open(path)?;
        refuse_impostor(
            file.fill_buf()?,
            if matches!(format, Format::Picture(_)) { "a picture" } else { "a tensor file" },
        )?;
        let mut whole = || -> Outcome<Vec<u8>> {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(length.try_into()?)?;
            file.read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        Ok(match format {
            Format::Npy => Self::One(npy::read(&mut file, length)?),
            Format::Pb => Self::One(tensmith_onnx::read_tensor(&whole()?)?),
            Format::Picture(_) => Self::One(picture::read(&whole()?, port)?),
            Format::Safetensors => Self::Many(Box::new(safetensors::Reader::new(whole()?)?)),
            Format::Npz => Self::Many(Box::new(npz::Reader::new(file, length)?)),
        })
    }
}

impl Tensor {
    /// Reads a `.npy`, `.pb`, `.png` or `.jpg` file, or a `.npz` or `.safetensors` file that holds one tensor.
    ///
    /// A picture comes as height x width x channels (1, 3 or 4), in `u8` or `u16`. To fit one to a model's input,
    /// use [`Tensors::read`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        reading(path, || match Contents::open(path, Format::of(path)?, None)? {
            Contents::One(tensor) => Ok(Self(tensor)),
            Contents::Many(mut archive) if archive.names().len() == 1 => archive.read(0).map(Self),
            Contents::Many(archive) => {
                Err(format!("expected one tensor, but it has {}", quoted(archive.names())).into())
            }
        })
    }

    /// Writes it as [`Tensors::write`] does, named `tensor` where the format has names.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        Tensors::from([("tensor", self.clone())]).write(path)
    }
}

impl Tensors {
    /// Reads the tensors that a file has for these inputs of a model.
    ///
    /// A `.npz` or `.safetensors` file gives those whose names match, and must have one at least. Names do not matter
    /// where there is one port and one tensor, as there must be for any other format.
    ///
    /// A picture is fitted to its port: NHWC, NCHW, HWC, CHW or HW by the port's shape, with 1, 3 or 4 channels, as
    /// `u8`, `u16`, or floats from 0 to 1. It is turned as its EXIF data says, and never resized.
    pub fn read(path: impl AsRef<Path>, ports: &[Port]) -> Result<Self> {
        let path = path.as_ref();
        reading(path, || {
            let format = Format::of(path)?;
            format.check_count(ports.iter().map(|port| port.name.as_str()))?;
            match Contents::open(path, format, ports.first())? {
                Contents::One(tensor) => Ok(Self::from([(&ports[0].name, Tensor(tensor))])),
                Contents::Many(mut archive) => matching(archive.as_mut(), ports),
            }
        })
    }

    /// Writes them to one file, atomically. Only `.npz` and `.safetensors` hold more than one.
    ///
    /// A picture's layout is found from the tensor's shape. Floats are clamped to `0..=1` and scaled to 8 bits.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let tensors: Vec<_> = self.iter().map(|(name, tensor)| (name, &tensor.0)).collect();
        writing(path, || {
            let format = Format::of(path)?;
            format.check_count(tensors.iter().map(|(name, _)| *name))?;
            replace(path, |file| match format {
                Format::Npy => npy::write(file, tensors[0].1),
                Format::Pb => Ok(file.write_all(&tensmith_onnx::write_tensor(tensors[0].1))?),
                Format::Picture(codec) => picture::write(file, tensors[0].1, codec),
                Format::Npz => npz::write(file, &tensors),
                Format::Safetensors => safetensors::write(file, &tensors),
            })
        })
    }

    /// Finds, before any work is done, whether [`Tensors::write`] could write such tensors there.
    #[doc(hidden)]
    pub fn check_write(path: impl AsRef<Path>, ports: &[Port]) -> Result<()> {
        let path = path.as_ref();
        writing(path, || {
            let format = Format::of(path)?;
            format.check_count(ports.iter().map(|port| port.name.as_str()))?;
            if let Format::Picture(codec) = format {
                let shape: Option<Vec<_>> = ports[0].shape.iter().map(|extent| extent.fixed()).collect();
                shape.map(|shape| picture::layout_to_write(ports[0].dtype.inner(), &shape, codec)).transpose()?;
            }
            disk::stage(path).map(drop)
        })
    }
}

fn matching(archive: &mut dyn Archive, ports: &[Port]) -> Outcome<Tensors> {
    let names = archive.names();
    let found: Vec<(&Port, usize)> = match (ports, names) {
        ([port], [_]) => vec![(port, 0)],
        _ => ports.iter().filter_map(|port| Some((port, names.iter().position(|name| *name == port.name)?))).collect(),
    };
    if found.is_empty() {
        let (has, expected) = (quoted(names), quoted(ports.iter().map(|port| &port.name)));
        return Err(Error::new(ErrorKind::Input, format!("its tensors are {has}; expected {expected}")).into());
    }
    let read = |(port, position): (&Port, usize)| match archive.read(position) {
        Ok(tensor) => Ok((port.name.clone(), Tensor(tensor))),
        Err(cause) => Err(format!("tensor {:?}: {cause}", archive.names()[position]).into()),
    };
    found.into_iter().map(read).collect()
}

fn check_rank(rank: usize) -> Outcome<()> {
    if rank > MAX_RANK { Err(format!("it has {rank} axes; the limit is {MAX_RANK}").into()) } else { Ok(()) }
}
