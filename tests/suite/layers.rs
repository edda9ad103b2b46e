//! Dependencies point one way: the engine knows the sandbox and the backends only by their traits.

use crate::support::root;

#[test]
fn the_engine_names_no_wasmtime_aws_or_sqlite_type() {
    let outer = regex::Regex::new(r"wasmtime|aws_|\baws::|\bAws\b|rusqlite|sqlite::|Sqlite|postgres::|redis::|remote::|reqwest|crate::(sandbox|outbound|channels|cli|web|worker|lambda|app)\b").unwrap();
    let files = ["engine", "job"]
        .into_iter()
        .flat_map(|folder| walkdir::WalkDir::new(root().join("core/src").join(folder)))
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

/// Each part may import only those before it.
const ENGINE_LAYERS: [&str; 24] = [
    "records",
    "ports",
    "payloads",
    "send",
    "alerts",
    "history",
    "workers",
    "releases",
    "retired",
    "flow",
    "batch",
    "cron",
    "cache",
    "plugin_store",
    "steps",
    "endings",
    "debounce",
    "inboxes",
    "failed",
    "jobs",
    "sweeper",
    "delivery",
    "status",
    "tick",
];

fn sources(path: &str) -> Vec<(String, String)> {
    let stem = root().join("core/src").join(path);
    let start = if stem.is_dir() { stem } else { stem.with_extension("rs") };
    let files = walkdir::WalkDir::new(start).into_iter().map(Result::unwrap);
    files
        .filter(|file| file.file_type().is_file())
        .map(|file| {
            (file.path().display().to_string(), std::fs::read_to_string(file.path()).unwrap())
        })
        .collect()
}

#[test]
fn imports_run_one_way() {
    let listed = std::fs::read_dir(root().join("core/src/engine")).unwrap().count();
    assert_eq!(listed, ENGINE_LAYERS.len() + 1, "each part of the engine needs its layer");
    for (place, layer) in ENGINE_LAYERS.iter().enumerate() {
        let later = ENGINE_LAYERS[place + 1..].join("|");
        // A name that the engine itself exports could come from any layer.
        let upward = format!(
            r"\b(engine|super)::(({later})::|\{{[^}}]*\b({later})::)|crate::engine::[A-Z{{]"
        );
        let upward = regex::Regex::new(&upward).unwrap();
        for (path, text) in sources(&format!("engine/{layer}")) {
            assert_eq!(upward.find(&text).map(|found| found.as_str()), None, "{path}");
            let joins_the_parts = ["status", "tick"].contains(layer);
            assert!(joins_the_parts || !text.contains("Engine"), "{path}");
        }
    }
    for (path, text) in sources("job") {
        assert!(!text.contains("crate::config") && !text.contains("crate::engine"), "{path}");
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
    assert_eq!(names("sdk/rust/Cargo.toml"), names("runner/templates/sdk/Cargo.toml.in"));
}
