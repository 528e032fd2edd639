//! The operator table, as the manual shows it.

use crate::operators::{FAMILIES, Operator};

/// Markdown: for each family, its operators that have no limits, and then a table of those that have.
pub fn table() -> String {
    let mut text = String::new();
    for (family, rows) in FAMILIES {
        let mut rows: Vec<_> = rows.iter().collect();
        rows.sort_by_key(|row| (row.domain, row.name, row.before));
        text += &format!("\n### {family}\n\n| Operator | Runs on | Limits |\n|---|---|---|\n");
        let (plain, limited): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.limits.is_empty() && !row.on_host);
        if !plain.is_empty() {
            text += &format!("| {} | Device | |\n", Vec::from_iter(plain.into_iter().map(title)).join(", "));
        }
        for row in limited {
            text += &format!("| {} | {} | {} |\n", title(row), if row.on_host { "Host" } else { "Device" }, row.limits);
        }
    }
    text
}

fn title(row: &Operator) -> String {
    let name = if row.domain.is_empty() { format!("`{}`", row.name) } else { format!("`{}.{}`", row.domain, row.name) };
    match (row.since, row.before) {
        (1, i64::MAX) => name,
        (since, i64::MAX) => format!("{name} from opset {since}"),
        (_, before) => format!("{name} before opset {before}"),
    }
}
