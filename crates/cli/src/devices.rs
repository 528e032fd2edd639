use crate::args::DevicesArgs;
use crate::failure::Result;
use crate::fleet;
use crate::terminal::{self, table};
use std::time::Duration;

/// A driver that takes longer to list its devices is taken to have hung.
const TIMEOUT: Duration = Duration::from_secs(60);

pub fn main(args: &DevicesArgs) -> Result {
    if !args.tracker.is_empty() {
        return fleet::show_pool(&args.tracker, &args.isolation.secret, args.json);
    }
    let mut options = args.agent.apply(args.isolation.options());
    if !args.isolation.no_isolate {
        options = options.timeout(args.isolation.timeout.unwrap_or(TIMEOUT));
    }
    let found = tensmith::devices_with(&options)?;
    if args.json {
        return terminal::print_json(&found);
    }
    let mut lines = table(found.devices.into_iter().map(|device| [device.id, device.name, device.driver]));
    for absent in found.absent {
        lines.push(String::new());
        lines.extend(format!("{} cannot be used: {}", absent.kind, absent.reason).lines().map(String::from));
        lines.extend(absent.help.map(|help| format!("  help: {help}")));
    }
    terminal::print(&lines)
}
