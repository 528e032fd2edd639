//! Builds a user's source, and has the compiler describe its kernels. Neither needs a GPU.

use crate::cache::{Key, Store};
use crate::cuda::nvrtc::{self, Gpu, Nvrtc};
use crate::library::text;
use crate::{Cache, Element, Error, Parameter, ParameterKind, Result, Sources};
use tensmith_plan::DType;

const SIGNATURES: &str = include_str!("signatures.cu");

/// In the order of `signatures.cu`, with the names of each one and of its vectors.
const SCALARS: [(DType, &str, &str); 13] = [
    (DType::I8, "char", "char"),
    (DType::U8, "unsigned char", "uchar"),
    (DType::I16, "short", "short"),
    (DType::U16, "unsigned short", "ushort"),
    (DType::I32, "int", "int"),
    (DType::U32, "unsigned", "uint"),
    (DType::I64, "long long", "longlong"),
    (DType::U64, "unsigned long long", "ulonglong"),
    (DType::F32, "float", "float"),
    (DType::F64, "double", "double"),
    (DType::F16, "__half", ""),
    (DType::BF16, "__nv_bfloat16", ""),
    (DType::Bool, "bool", ""),
];

pub(super) struct Entry {
    pub name: String,
    pub symbol: String,
    pub parameters: Vec<Parameter>,
}

/// The name and parameters of each kernel of a program, as it builds for compute capability `sm`.
pub fn parameters(sources: &Sources, sm: u32) -> Result<Vec<(String, Vec<Parameter>)>> {
    let (_, entries) = compile(&Nvrtc::find(Some(Gpu::elsewhere(sm)))?, sources, sm, &Store::new(&Cache::Off)?)?;
    Ok(entries.into_iter().map(|entry| (entry.name, entry.parameters)).collect())
}

/// Gives the cubin too.
pub(super) fn compile(nvrtc: &Nvrtc, sources: &Sources, sm: u32, store: &Store) -> Result<(Vec<u8>, Vec<Entry>)> {
    let source = sources.joined()?;
    let asked = [sources.options.join("\n"), sources.instances.join("\n")];
    let keys = ["program", "kernels"]
        .map(|what| Key::new(&[what, &nvrtc.identity(sm), &source, &asked[0], &asked[1], SIGNATURES]));
    // No key would change with a header.
    let may_keep = !source.contains("include") && !asked[0].contains("include");
    let (cubin, table) = match keys.each_ref().map(|key| store.get(key).filter(|_| may_keep)) {
        [Some(cubin), Some(table)] => (cubin, text(&table)),
        _ => build(nvrtc, sources, &source, sm).inspect(|(cubin, table)| {
            keys.iter()
                .zip([cubin, table.as_bytes()])
                .filter(|_| may_keep)
                .for_each(|(key, bytes)| store.put(key, bytes));
        })?,
    };
    Ok((cubin, table.lines().filter_map(entry).collect()))
}

/// The table has a line for each kernel: its name, its symbol and the answer about its parameters, between tabs.
fn build(nvrtc: &Nvrtc, sources: &Sources, source: &str, sm: u32) -> Result<(Vec<u8>, String)> {
    let headers = nvrtc.header_folders().map(|folder| format!("--include-path={}", folder.display()));
    let options: Vec<_> = [nvrtc::option(sm)].into_iter().chain(sources.options.clone()).chain(headers).collect();
    let compile = |source: &str, expressions: &[String]| {
        let program = nvrtc.try_program("program", source, &options, expressions)?;
        program.map_err(|log| sources.refusal(&format!("{} for sm_{sm}", nvrtc.name), log))
    };
    let program = compile(source, &sources.instances)?;
    let cubin = program.cubin()?;
    // The driver takes a module with no length, so it would read past an empty one.
    if cubin.is_empty() {
        let options = sources.options.join(" ");
        return Err(Error::Usage(format!("{} makes no machine code with the options {options}", nvrtc.name)));
    }
    let ptx = text(&program.ptx()?);
    let symbols = ptx.lines().filter_map(|line| line.split_once(".entry ")?.1.split('(').next());
    let plain: Vec<_> = symbols.filter_map(|symbol| Some((source_name(symbol)?, symbol.to_owned()))).collect();
    // An overloaded name has no one type to ask for.
    let is_unique = |name: &String| plain.iter().filter(|(other, _)| other == name).count() == 1;
    let mut kernels: Vec<_> = plain.iter().filter(|(name, _)| is_unique(name)).cloned().collect();
    for instance in &sources.instances {
        kernels.push((instance.clone(), program.lowered(instance)?));
    }
    let question = |(name, _): &(String, String)| format!("tensmith_answer<decltype(tensmith_signature(&{name}))>");
    let questions: Vec<_> = kernels.iter().map(question).collect();
    let answers = compile(&format!("{source}{SIGNATURES}"), &questions)?;
    let line = |((name, symbol), question): (&(String, String), &String)| {
        Ok::<_, Error>(format!("{name}\t{symbol}\t{}\n", answers.lowered(question)?))
    };
    Ok((cubin, kernels.iter().zip(&questions).map(line).collect::<Result<_>>()?))
}

/// Undoes the mangling of a function's name and its namespaces. A template has none.
fn source_name(symbol: &str) -> Option<String> {
    let Some(mangled) = symbol.strip_prefix("_Z") else { return Some(symbol.into()) };
    let (is_nested, mut rest, mut parts) =
        (mangled.starts_with('N'), mangled.trim_start_matches(['N', 'L']), Vec::new());
    while let Some(digits @ 1..) = rest.find(|c: char| !c.is_ascii_digit()).filter(|_| is_nested || parts.is_empty()) {
        let part;
        (part, rest) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
        parts.push(part);
    }
    parts.retain(|part| !part.starts_with("_GLOBAL__N") && !part.starts_with("_INTERNAL"));
    (!parts.is_empty() && !rest.starts_with('I')).then(|| parts.join("::"))
}

fn entry(line: &str) -> Option<Entry> {
    let [name, symbol, answer] = line.split('\t').collect::<Vec<_>>()[..] else { return None };
    // A `long long` argument of a template is mangled as `Lx`, its digits and `E`.
    let codes = answer.split("Lx").skip(1).map(|code| code.split('E').next()?.parse().ok().map(parameter));
    Some(Entry { name: name.into(), symbol: symbol.into(), parameters: codes.collect::<Option<_>>()? })
}

fn parameter(code: usize) -> Parameter {
    let (lanes, bytes, is_pointer, is_const) = (code >> 8 & 255, code >> 16, code & 128 != 0, code & 64 != 0);
    let scalar = (code & 63).checked_sub(1).and_then(|index| SCALARS.get(index));
    let element = scalar.map(|&(dtype, ..)| Element { dtype, lanes });
    let name = match scalar {
        Some((_, name, _)) if lanes == 1 => (*name).into(),
        Some((.., vector)) => format!("{vector}{lanes}"),
        None if is_pointer => "void".into(),
        None => format!("a struct of {bytes} bytes"),
    };
    if !is_pointer {
        return Parameter { text: name, kind: ParameterKind::Value { element, bytes: Some(bytes) } };
    }
    let text = format!("{}{name}*", if is_const { "const " } else { "" });
    Parameter { text, kind: ParameterKind::Pointer { element, writes: !is_const } }
}
