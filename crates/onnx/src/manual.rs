//! The operator table, as the manual shows it.

use crate::operators::{FAMILIES, Operator};

const PREFACE: &str = "\
# ONNX operators

<!-- Generated from the importer's table by `TENSMITH_TEST_REWRITE=1 cargo test -p tensmith-onnx manual`. -->

These are all the operators that can be imported, with what each leaves out of its specification. Any other operator or
attribute is refused by name. [ONNX models](onnx.md) has the limits that they share. None is computed on the host:
where one runs on both, [the host reads](control-flow.md#what-runs-on-the-host) a size or a condition.
";

/// The page, in Markdown: for each family, its operators that have no limits, and then a row for each that has.
pub fn table() -> String {
    let (mut text, mut families) = (PREFACE.to_string(), FAMILIES.to_vec());
    families.sort_by_key(|(family, _)| family.to_lowercase());
    for (family, rows) in families {
        let mut rows: Vec<_> = rows.iter().collect();
        rows.sort_by_key(|row| (row.domain, row.name, row.before));
        text += &format!("\n## {family}\n\n| Operator | Runs on | Limits |\n|---|---|---|\n");
        let (plain, limited): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.limits.is_empty() && !row.on_host);
        if !plain.is_empty() {
            text += &format!("| {} | Device | |\n", Vec::from_iter(plain.into_iter().map(title)).join(", "));
        }
        for row in limited {
            let place = if row.on_host { "Device and host" } else { "Device" };
            text += &format!("| {} | {place} | {} |\n", title(row), row.limits);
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
