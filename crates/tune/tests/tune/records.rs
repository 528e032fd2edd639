use std::fs;
use tensmith_codegen::Precision;
use tensmith_codegen::tune::Tuned;
use tensmith_plan::Target;
use tensmith_tune::records::{Event, Known, Place, Record, Records, Scope};

/// A record of each outcome, as the first release writes them. It must never change.
const VERSION_1: &str = include_str!("../fixtures/records-1.jsonl");

fn read(bytes: impl AsRef<[u8]>) -> Result<Records, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Place::File(file.path().into()).read_all().map_err(|error| error.to_string())
}

fn fixture() -> Vec<Record> {
    read(VERSION_1).unwrap().list
}

fn choice() -> Record {
    fixture().into_iter().find(|record| matches!(record.event, Event::Chosen { .. })).unwrap()
}

fn tuned(list: Vec<Record>, scope: &Scope, known: Known) -> Tuned {
    Records { list, notes: Vec::new() }.choices(scope, known).tuned
}

#[test]
fn version_1_is_read_in_full_and_is_what_is_written() {
    let Records { list, notes } = read(VERSION_1).unwrap();
    assert_eq!((list.len(), notes), (VERSION_1.lines().count(), Vec::new()));
    assert!(list.iter().all(|record| record.event != Event::Unknown));
    let file = tempfile::NamedTempFile::new().unwrap();
    Place::File(file.path().into()).open().unwrap().0.append(&list).unwrap();
    assert_eq!(fs::read_to_string(file).unwrap(), VERSION_1);
}

#[test]
fn line_endings_byte_order_marks_and_joins_lose_nothing() {
    let windows = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms =
        [VERSION_1.trim_end().as_bytes(), windows.as_bytes(), &utf16, &[VERSION_1.as_bytes(), &[0; 99]].concat()];
    for first in forms {
        for second in forms {
            let Records { list, notes } = read([first, second].concat()).unwrap();
            assert_eq!((list, notes), ([fixture(), fixture()].concat(), Vec::new()));
        }
    }
}

#[test]
fn a_file_torn_at_any_byte_loses_only_that_record_when_added_to_or_joined() {
    let (all, file) = (fixture(), tempfile::NamedTempFile::new().unwrap());
    let place = Place::File(file.path().into());
    for cut in 0..VERSION_1.match_indices('\n').nth(1).unwrap().0 {
        let torn = &VERSION_1.as_bytes()[..cut];
        let whole = &all[..usize::from(cut >= VERSION_1.find('\n').unwrap())];
        fs::write(&file, torn).unwrap();
        place.open().unwrap().0.append(&all[..1]).unwrap();
        assert_eq!(place.read_all().unwrap().list, [whole, &all[..1]].concat(), "{cut}");
        assert_eq!(read([torn, VERSION_1.as_bytes()].concat()).unwrap().list, [whole, &all].concat(), "{cut}");
    }
}

#[test]
fn what_cannot_be_used_is_skipped_with_a_note() {
    let line = VERSION_1.lines().next().unwrap();
    let zero_time = line.replace(r#""default_us":"#, r#""default_us":0,"was":"#);
    let deep = format!(r#"{{"format":1,"extra":{}"#, "[".repeat(100_000));
    let later_outcome = line.replace(r#""outcome":"timed""#, r#""outcome":"melted","heat":9"#);
    let text = [line, r#"{"format":2,"all":"new"}"#, &zero_time, &deep, &later_outcome].join("\n");
    let Records { list, notes } = read(text).unwrap();
    assert_eq!(Vec::from_iter(list.iter().map(|record| &record.event)), [&fixture()[0].event, &Event::Unknown]);
    assert!(notes[0].starts_with("skipped 2 records that cannot be read, the first at line 3 of "), "{notes:?}");
    assert!(notes[1].starts_with("skipped a record from a later release of Tensmith, at line 2 of "), "{notes:?}");
}

#[test]
fn another_kind_of_file_is_refused() {
    for bytes in [&b"\x08\x07onnx"[..], b"{\"i\": [\"llvm\", \"conv2d\"], \"v\": 0.2}\n", b"notes\n"] {
        assert!(read(bytes).unwrap_err().contains("is not a file of tuning records"));
    }
    assert!(read("\n\n").unwrap().list.is_empty());
}

#[test]
fn the_newest_choice_applies_in_whatever_order_files_are_joined() {
    let at = |unix_ms, schedule| Record { event: Event::Chosen { unix_ms }, schedule, ..choice() };
    let (old, new, taken_back) = (at(1, [("a".into(), 2)].into()), at(2, [("a".into(), 1)].into()), at(3, [].into()));
    let expected = Tuned::from([(new.kernel.clone(), vec![(new.bucket.clone(), new.schedule.clone())])]);
    for list in [vec![old.clone(), new.clone()], vec![new.clone(), old.clone()]] {
        assert_eq!(tuned(list, &old.scope, Known::All), expected);
    }
    assert_eq!(tuned(vec![taken_back, new], &old.scope, Known::All), Tuned::new());
}

#[test]
fn a_choice_applies_only_where_all_that_is_known_of_the_device_matches() {
    let scope = || choice().scope;
    for (wanted, applies, why) in [
        (scope(), [true, true, true], ""),
        (Scope { driver: "newer".into(), ..scope() }, [false, true, true], "with the driver"),
        (Scope { units: 99, ..scope() }, [false, false, true], "compute units, not 99"),
        (Scope { device: "another".into(), ..scope() }, [false, false, true], "not another"),
        (Scope { kind: "opencl-adreno".into(), ..scope() }, [false; 3], "(opencl-adreno)"),
        (Scope { precision: "f16".into(), ..scope() }, [false; 3], "at f32, not f16"),
        (Scope { templates: 999, ..scope() }, [false; 3], "of the templates, not 999"),
    ] {
        let found =
            [Known::All, Known::Device, Known::Kind].map(|known| !tuned(vec![choice()], &wanted, known).is_empty());
        assert_eq!(found, applies, "{wanted:?}");
        let choices = Records { list: vec![choice()], notes: Vec::new() }.choices(&wanted, Known::All);
        assert!(choices.stale.into_values().chain(choices.foreign).collect::<String>().contains(why), "{wanted:?}");
    }
}

#[test]
fn a_profile_prefers_the_choices_made_with_its_own_units() {
    let (own, scope) = (choice(), choice().scope);
    let (event, schedule) = (Event::Chosen { unix_ms: 1 << 50 }, [("a".into(), 1)].into());
    let newer = Record { scope: Scope { units: 99, ..scope.clone() }, event, schedule, ..choice() };
    assert_eq!(tuned(vec![own.clone(), newer], &scope, Known::Kind), tuned(vec![own], &scope, Known::Kind));
}

/// They are spelt from the names of Rust's variants, so a renaming would void users' records.
#[test]
fn the_names_of_kinds_never_change() {
    for (profile, kind) in [
        ("x86-64-v3", "cpu-avx2"),
        ("x86-64-v4", "cpu-avx512"),
        ("aarch64", "cpu-neon"),
        ("sm_90", "cuda-sm_90"),
        ("opencl-1.2", "opencl-gpu"),
        ("mali-g52", "opencl-mali"),
        ("adreno-650", "opencl-adreno"),
        ("powervr-ge8320", "opencl-powervr"),
    ] {
        let scope = Scope::new(&Target::profile(profile).unwrap(), "", Precision::F16);
        assert_eq!([scope.kind, scope.precision], [kind, "f16"]);
    }
}

#[test]
fn tuners_that_share_a_store_lose_nothing_and_a_compile_reads_no_trial() {
    let folder = tempfile::tempdir().unwrap();
    let store = Place::Store(folder.path().join("new/records"));
    assert!(store.read_choices().unwrap().list.is_empty());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..5).for_each(|_| store.open().unwrap().0.append(&fixture()).unwrap()));
        }
    });
    let Records { list, notes } = store.read_all().unwrap();
    assert_eq!((list.len(), notes), (20 * fixture().len(), Vec::new()));
    assert!(!fs::read_to_string(store.path().join("choices.jsonl")).unwrap().contains("timed"));
}
