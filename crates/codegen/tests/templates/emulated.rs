//! Runs a plan's NEON kernels under qemu, from a generated C program that reads and writes its buffers as files.

use std::fmt::Write;
use std::process::Command;
use tensmith_plan::{Isa, Plan, Role, Step, Tensor};

const COMPILER: &str = "aarch64-linux-gnu-gcc";
const EMULATOR: &str = "qemu-aarch64";

const FILES: &str = r#"
#include <stdio.h>
#include <stdlib.h>
static void *load(const char *name, size_t bytes) {
  void *data = aligned_alloc(64, bytes / 64 * 64 + 64);
  FILE *file = fopen(name, "rb");
  if (file && (fread(data, 1, bytes, file) != bytes || fclose(file))) exit(1);
  return data;
}
static void save(const char *name, void *data, size_t bytes) {
  FILE *file = fopen(name, "wb");
  if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file)) exit(1);
}
"#;

pub fn check_tools() -> Result<(), String> {
    let absent = [COMPILER, EMULATOR].into_iter().find(|tool| Command::new(tool).arg("--version").output().is_err());
    absent.map_or(Ok(()), |tool| Err(format!("{tool} is not installed")))
}

pub fn run(plan: &Plan, runs: &[Vec<Tensor>]) -> Vec<Vec<Tensor>> {
    let folder = tempfile::tempdir().unwrap();
    let mut source: String = plan.kernels.iter().map(|kernel| kernel.source.as_str()).collect();
    let scratch = plan.kernels.iter().map(|kernel| kernel.local_bytes).max().unwrap_or(0);
    write!(source, "{FILES}int main(void) {{\nvoid *scratch = load(\"\", {scratch}), *b[{}];\n", plan.buffers.len())
        .unwrap();
    let mut results = Vec::new();
    for (run, inputs) in runs.iter().enumerate() {
        let shapes: Vec<_> = inputs.iter().map(|input| (input.dtype(), input.shape())).collect();
        let dims = plan.signature.bind(&shapes).unwrap();
        let (mut saves, mut outputs) = (String::new(), Vec::new());
        for (i, buffer) in plan.buffers.iter().enumerate() {
            let (name, bytes) = (format!("{run}-{i}"), buffer.bytes.eval(&dims));
            match &buffer.role {
                Role::Input(input) => std::fs::write(folder.path().join(&name), inputs[*input].bytes()).unwrap(),
                Role::Constant(tensor) => std::fs::write(folder.path().join(&name), tensor.bytes()).unwrap(),
                Role::Output(output) => {
                    writeln!(saves, "save(\"{name}\", b[{i}], {bytes});").unwrap();
                    let port = &plan.signature.outputs[*output];
                    let shape: Vec<usize> = port.shape.iter().map(|extent| extent.eval(&dims) as usize).collect();
                    outputs.push((name.clone(), port.dtype, shape));
                }
                Role::Scratch | Role::Status => {}
            }
            writeln!(source, "b[{i}] = load(\"{name}\", {bytes});").unwrap();
        }
        for Step::Launch(launch) in &plan.steps {
            let buffers: String = launch.buffers.iter().map(|buffer| format!("b[{buffer}], ")).collect();
            let scalars: String = launch.scalars.iter().map(|scalar| format!("{}, ", scalar.eval(&dims))).collect();
            let (name, groups) = (&plan.kernels[launch.kernel].name, launch.groups.eval(&dims));
            let call = format!("{name}((void *[]){{{buffers}}}, (i64[]){{{scalars}0}}, g, scratch)");
            writeln!(source, "for (i64 g = 0; g < {groups}; g++) {call};").unwrap();
        }
        source += &saves;
        results.push(outputs);
    }
    std::fs::write(folder.path().join("main.c"), source + "}\n").unwrap();

    let flags = tensmith_runtime::cc_flags(Isa::Neon).into_iter().filter(|&flag| flag != "-shared");
    let execute = |command: &mut Command| {
        let done = command.current_dir(folder.path()).output().unwrap();
        assert!(done.status.success(), "{command:?}: {}\n{}", done.status, String::from_utf8_lossy(&done.stderr));
    };
    execute(Command::new(COMPILER).args(["main.c", "-static", "-o", "main"]).args(flags).arg("-lm"));
    execute(Command::new(EMULATOR).arg("main"));
    let read = |(name, dtype, shape): (String, _, Vec<usize>)| {
        Tensor::from_bytes(dtype, &shape, &std::fs::read(folder.path().join(name)).unwrap()).unwrap()
    };
    results.into_iter().map(|outputs| outputs.into_iter().map(read).collect()).collect()
}
