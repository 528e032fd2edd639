use crate::failure::Result;
use crate::terminal::{self, table};

pub fn main(json: bool) -> Result {
    let found = tensmith::devices();
    if json {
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
