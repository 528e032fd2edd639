use crate::args::{self, DoctorArgs};
use crate::failure::{Failure, Result};
use crate::terminal;
use tensmith::doctor::{self, Finding, State};

pub fn main(args: &DoctorArgs) -> Result {
    let options = args.agent.apply(args.secret.apply(args::options().timeout(args.timeout)));
    let findings = doctor::examine(&options)?;
    let devices = |state| {
        let mut devices: Vec<_> = findings.iter().filter(|it| it.state == state).map(|it| it.device.as_str()).collect();
        devices.dedup();
        devices.join(", ")
    };
    let (working, broken) = (devices(State::Works), devices(State::Broken));
    if args.json {
        terminal::print_json(&serde_json::json!({ "findings": findings }))?;
    } else {
        let mut lines: Vec<_> = findings.iter().flat_map(lines).collect();
        if !working.is_empty() {
            lines.extend([String::new(), format!("models run on {working}")]);
        }
        terminal::print(&lines)?;
    }
    match (working.is_empty(), broken.is_empty()) {
        (false, true) => Ok(()),
        (false, false) => Err(Failure::new(format!("present but broken: {broken}"))),
        (true, _) => Err(Failure::new("no device can run a model, except the slow `reference`")),
    }
}

fn lines(finding: &Finding) -> Vec<String> {
    let Finding { device, subject, state, detail, tried, fix, .. } = finding;
    let mark = match state {
        State::Found | State::Works => "ok",
        State::Broken => "FAIL",
        _ => "note",
    };
    let mut text = vec![format!("{device}, {subject}: {detail}")];
    text.extend(tried.iter().map(|place| format!("tried: {place}")));
    text.extend(fix.iter().map(|fix| format!("fix: {fix}")));
    let indent = |(number, line): (usize, &str)| match number {
        0 => format!("{mark:6}{line}"),
        _ => format!("{:8}{}", "", line.replace('\t', "    ")),
    };
    text.iter().flat_map(|text| text.lines()).enumerate().map(indent).collect()
}
