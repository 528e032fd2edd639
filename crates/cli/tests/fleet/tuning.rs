use crate::lab::Lab;
use crate::{assert_has, eventually};
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use tensmith::DType::F32;

#[allow(dead_code)]
#[path = "../../../tensmith/tests/api/onnx.rs"]
mod onnx;

/// A C compiler. Once there are records, the doomed agent's stalls, so that it is killed in the middle of a batch.
const COMPILER: &str = r#"
here=$(dirname "$0")
if [ -n "$DOOMED" ] && [ -s "$here/r.jsonl" ]; then touch "$here/stalled"; sleep 60; fi
exec cc "$@"
"#;

fn trials(lab: &Lab) -> Vec<Value> {
    let text = fs::read_to_string(lab.path("r.jsonl")).unwrap_or_default();
    let records = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    records.filter(|record| record["outcome"] != "chosen").collect()
}

/// Every schedule is tried, so a lost batch would show as a gap, and a blamed one as a failure.
#[test]
fn tuning_on_two_agents_finishes_and_loses_no_record_when_one_is_killed() {
    let lab = Lab::new();
    let tracker = lab.tracker("");
    let inputs = [("a", F32, "8 8"), ("b", F32, "8 16")];
    fs::write(lab.path("model.onnx"), onnx::model(&inputs, &[("MatMul", &["a", "b"], "y")])).unwrap();
    fs::write(lab.path("cc.sh"), COMPILER).unwrap();
    let mut agents = ["yes", ""].map(|doomed| {
        let mut serve = lab.command(&format!("serve --listen 127.0.0.1:0 --tracker {} --key pi", tracker.address));
        serve.env("TENSMITH_ISA", "baseline");
        lab.start(serve.env("TENSMITH_CC", format!("sh {}", lab.path("cc.sh").display())).env("DOOMED", doomed))
    });
    eventually("both agents", || (lab.pool(&tracker).agents.len() == 2).then_some(()));
    let args = format!("tune model.onnx --records r.jsonl --budget 10m --device {}", tracker.pi(""));
    let mut tuner = lab.spawn(&mut lab.command(&format!("{args} --json")));
    let early = eventually("the stall", || lab.path("stalled").exists().then(|| trials(&lab)));
    agents[0].process.kill();
    tuner.succeeds();

    let (log, all) = (tuner.log(), trials(&lab));
    assert_has(&log, &["its batch will be tried again"]);
    let report: Value = serde_json::from_str(&log[log.find("{\n").unwrap()..]).unwrap();
    assert!(report["machines"] == 2 && report["exhausted"] == true && report["rejected"] == 0, "{report}");
    let kernels = report["kernels"].as_array().unwrap();
    assert!(kernels.iter().all(|kernel| kernel["tried"] == kernel["space"]), "{report}");
    let distinct: BTreeSet<_> = all.iter().map(|trial| format!("{} {}", trial["kernel"], trial["schedule"])).collect();
    assert!(all.starts_with(&early) && all.len() > early.len());
    assert!(report["trials"] == all.len() && distinct.len() == all.len(), "{report}");

    assert_has(&lab.exits(0, &args).0, &["trials", &format!("0 rejected, after {} earlier", all.len())]);
    assert_eq!(trials(&lab), all);
}
