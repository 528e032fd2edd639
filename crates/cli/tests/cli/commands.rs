use crate::{Folder, exits, onnx, pair};
use tensmith::{DType, Tensors};

#[test]
fn run_prints_outputs_that_have_no_file() {
    let (stdout, _) = Folder::new().exits(0, "run sub.onnx --input b=b.npy --input a=a.npy");
    assert_eq!(stdout, "y: 1x2 f32 [4.0, 5.0]\n");
}

#[test]
fn a_lone_input_and_output_need_no_name() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("scale=4")).unwrap();
    folder.put("small.onnx", onnx::identities(&[("x", DType::F32, "1 3 h w")]));
    folder.exits(0, "run small.onnx --input picture.png --output scale=4/copy.PNG");
    assert_eq!(folder.tensor("scale=4/copy.PNG"), folder.tensor("picture.png"));
}

#[test]
fn names_and_files_may_hold_equals_colons_and_slashes() {
    let folder = Folder::new();
    folder.put("odd.onnx", onnx::identities(&[("/x:0", DType::F32, "1 2"), ("/x:0=b", DType::F32, "1 2")]));
    std::fs::rename(folder.path("a.npy"), folder.path("k=v.npy")).unwrap();
    let inputs = "--input /x:0=k=v.npy --input /x:0=b=b.npy";
    folder.exits(0, &format!("run odd.onnx {inputs} --output /x:0=b/out=y=1.pb --output-dir new/dir"));
    assert_eq!(folder.tensor("y=1.pb"), pair(1.0, 2.0));
    assert_eq!(folder.tensor("new/dir/_x_0_out.npy"), pair(5.0, 7.0));
    assert_eq!(folder.tensor("new/dir/_x_0_b_out.npy"), pair(1.0, 2.0));
}

#[test]
fn paths_may_hold_spaces_and_accents() {
    let folder = Folder::new();
    let [model, input, output] =
        ["mes données/Modèle 2.ONNX", "mes données/entrée à lire.NPY", "mes données/résultat 1.Npz"];
    std::fs::create_dir(folder.path("mes données")).unwrap();
    std::fs::rename(folder.path("sub.onnx"), folder.path(model)).unwrap();
    std::fs::rename(folder.path("a.npy"), folder.path(input)).unwrap();
    let mut command = folder.command("run --device cpu --isolate --input b=b.npy");
    command.args([model, "--input", &format!("a={input}"), "--output", output]);
    exits(0, command.env("TENSMITH_CACHE", folder.path("mes données/caché ici")));
    assert_eq!(folder.tensor(output), pair(4.0, 5.0));
}

#[test]
fn a_target_file_is_read_however_a_shell_saved_it() {
    let folder = Folder::new();
    let text = folder.exits(0, "devices --json").0.replace('\n', "\r\n");
    let marked = format!("\u{feff}{text}");
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let expected = folder.exits(0, "inspect sub.onnx --target cpu").0;
    for bytes in [
        text.clone().into_bytes(),
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(&text, u16::to_le_bytes),
    ] {
        folder.put("board.JSON", bytes);
        assert_eq!(folder.exits(0, "inspect sub.onnx --target board.JSON --device cpu").0, expected);
    }
}

#[test]
fn one_archive_carries_every_input_or_output() {
    let folder = Folder::new();
    folder.put("two.onnx", onnx::identities(&[("a", DType::F32, "1 2"), ("b", DType::F32, "1 2")]));
    Tensors::from([("b", pair(3.0, 4.0)), ("a", pair(1.0, 2.0))]).write(folder.path("in.npz")).unwrap();
    folder.exits(0, "run two.onnx --input in.npz --output out.safetensors");

    let inputs = [("a/out", DType::F32, "1 2"), ("b/out", DType::F32, "1 2")];
    folder.put("next.onnx", onnx::model(&inputs, &[("Sub", &["b/out", "a/out"], "y")]));
    assert_eq!(folder.exits(0, "run next.onnx --input out.safetensors").0, "y: 1x2 f32 [2.0, 2.0]\n");
}

#[test]
fn bench_reports_json_and_writes_what_it_timed() {
    let folder = Folder::new();
    let report = folder.json("bench sub.onnx --input a=a.npy --input b=b.npy --runs 5 --output y.npy");
    assert_eq!((&report["device"], &report["runs"]), (&"reference".into(), &5.into()));
    for field in ["median_us", "min_us", "kernels", "compile_ms", "threads", "kernels_built", "kernels_cached"] {
        assert!(report[field].is_number(), "{field} in {report}");
    }
    assert_eq!(folder.tensor("y.npy"), pair(4.0, 5.0));
}

#[test]
fn bench_says_when_it_guesses_a_dimension() {
    let folder = Folder::new();
    let notes = |flags: &str| folder.exits(0, &format!("bench sub.onnx --duration 1ms --output y.npy {flags}")).1;
    assert!(notes("").contains("note: free dimension \"n\" is taken as 1"));
    assert!(!notes("--input a=a.npy").contains("note:"));
    assert!(!notes("--dim n=7").contains("note:"));
    assert_eq!(folder.tensor("y.npy").shape(), [7, 2]);
}

#[test]
fn devices_always_lists_the_cpu_and_the_reference() {
    let folder = Folder::new();
    let (stdout, _) = folder.exits(0, "devices");
    assert!(stdout.starts_with("cpu ") && stdout.contains("\nreference "), "{stdout}");
    assert_eq!(folder.json("devices")["devices"][0]["id"], "cpu");
}

#[test]
fn a_models_text_cannot_drive_the_terminal() {
    let folder = Folder::new();
    let name = "x\u{1b}[2J\nforged\u{9b}\u{202e}";
    folder.put("loud.onnx", onnx::identities(&[(name, DType::F32, "1 \u{7}")]));
    for (code, args) in [(0, "run --input a.npy"), (1, "run"), (0, "inspect"), (0, "inspect --json")] {
        let (stdout, stderr) = folder.exits(code, &format!("{args} loud.onnx"));
        let text = stdout + &stderr;
        assert!(text.is_ascii() && !text.contains(['\u{1b}', '\u{7}']) && !text.contains("\nforged"), "{text:?}");
    }
    assert_eq!(folder.json("inspect loud.onnx")["inputs"][0]["name"], name);
}

#[test]
fn a_closed_stdout_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::new();
    let output = folder.command("inspect sub.onnx").stdout(writer).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
