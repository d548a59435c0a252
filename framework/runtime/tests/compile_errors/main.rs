//! Each mistake that the types rule out gives one error, in our own words.
//!
//! The cases are here, and not beside the adapters, so that trybuild compiles no driver for them.

#[test]
fn each_mistake_gives_the_error_in_its_snapshot() {
    trybuild::TestCases::new().compile_fail("tests/compile_errors/cases/*.rs");
}

#[test]
fn each_snapshot_holds_one_error_and_none_in_the_compilers_words() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compile_errors/cases");
    for file in std::fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path().with_extension("stderr");
        let snapshot = std::fs::read_to_string(&path).unwrap();
        let errors: Vec<_> = snapshot.lines().filter(|line| line.starts_with("error")).collect();
        assert!(
            matches!(errors[..], [error] if error.contains("E0277") && !error.contains("trait bound")),
            "{}: {errors:#?}",
            path.display()
        );
    }
}
