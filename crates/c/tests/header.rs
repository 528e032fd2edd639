//! The header is kept in the repository, so that installing needs no generator.

use std::path::Path;

#[test]
fn the_header_is_what_cbindgen_makes_of_the_source() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs")).generate().unwrap();
    let (header, mut expected) = (root.join("include/tensmith.h"), Vec::new());
    bindings.write(&mut expected);
    if std::env::var_os("TENSMITH_TEST_REWRITE").is_some() {
        std::fs::write(&header, &expected).unwrap();
    }
    assert!(std::fs::read(header).unwrap() == expected, "tensmith.h is stale; TENSMITH_TEST_REWRITE=1 rewrites it");
}
