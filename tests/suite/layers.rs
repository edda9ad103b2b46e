//! Dependencies point one way: the engine knows the sandbox and the backends only by their traits.

use crate::support::root;

#[test]
fn the_engine_names_no_wasmtime_aws_or_sqlite_type() {
    let outer = regex::Regex::new(r"wasmtime|aws_|\baws::|\bAws\b|rusqlite|sqlite::|Sqlite|reqwest|crate::(sandbox|outbound|channels|cli|web|worker|lambda|app)\b").unwrap();
    let files = ["engine", "job"]
        .into_iter()
        .flat_map(|folder| walkdir::WalkDir::new(root().join("runner/src").join(folder)))
        .map(Result::unwrap);
    let sources: Vec<_> = files.filter(|file| file.file_type().is_file()).collect();
    assert!(sources.len() > 30);
    for file in sources {
        assert_eq!(
            outer.find(&std::fs::read_to_string(file.path()).unwrap()).map(|found| found.as_str()),
            None,
            "{}",
            file.path().display()
        );
    }
}

#[test]
fn a_new_project_gets_the_sdks_own_dependencies() {
    let names = |path: &str| {
        let manifest: toml::Table =
            std::fs::read_to_string(root().join(path)).unwrap().parse().unwrap();
        (
            manifest["dependencies"].as_table().unwrap().keys().cloned().collect::<Vec<_>>(),
            manifest["dependencies"]["wit-bindgen"].clone(),
            manifest["target"].clone(),
            manifest["features"].clone(),
        )
    };
    assert_eq!(names("sdk/Cargo.toml"), names("runner/templates/sdk/Cargo.toml.in"));
}
