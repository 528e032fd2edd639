use std::fs;
use std::path::Path;

#[test]
fn the_manual_s_table_is_the_importer_s() {
    let (page, table) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/operators.md"), tensmith_onnx::operator_table());
    if std::env::var_os("TENSMITH_TEST_REWRITE").is_some() {
        fs::write(&page, &table).unwrap();
    }
    assert!(fs::read_to_string(page).unwrap() == table, "operators.md is stale; TENSMITH_TEST_REWRITE=1 rewrites it");
}
