//! What a plugin sees of files: its own tree and a scratch folder, and nothing of the host.

use jobwick::job::Outcome;
use jobwick::sandbox::{Architecture, Plugin, Runtime};

use crate::support::*;

/// The plugin `standard`, with two files of its own.
async fn with_files(settings: &str) -> (World, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let tree = folder.path().join("tree");
    std::fs::create_dir_all(tree.join("app/empty")).unwrap();
    std::fs::write(tree.join("app/mail.html"), "Hé").unwrap();
    std::fs::write(folder.path().join("secret"), "the host's").unwrap();
    std::os::unix::fs::symlink(folder.path().join("secret"), tree.join("app/link")).unwrap();

    let mut wasm = std::fs::read(plugin("standard")).unwrap();
    jobwick::sandbox::pack_files(&mut wasm, &tree).unwrap();
    let file = folder.path().join("plugin.wasm");
    std::fs::write(&file, wasm).unwrap();
    (World::embedded(&format!("[jobs.files]\nplugin = {file:?}\n{settings}")).await, folder)
}

/// Each command must give what stands beside it.
async fn check(world: &World, script: &[(&str, &str)]) {
    let commands: Vec<_> = script.iter().map(|(command, _)| *command).collect();
    let said: Vec<String> =
        serde_json::from_value(world.result("files", json!(commands)).await).unwrap();
    let said: Vec<_> = commands.into_iter().zip(said.iter().map(String::as_str)).collect();
    assert_eq!(said, script);
}

#[tokio::test]
async fn the_tree_is_read_only_and_no_path_leaves_it() {
    let (world, folder) = with_files("").await;
    let hosts = format!("read {}/secret", folder.path().display());
    check(
        &world,
        &[
            ("list /", "app tmp usr"),
            ("list /app", "empty mail.html"),
            ("read /app/empty/../mail.html", "Hé"),
            ("size app/mail.html", "3"),
            ("read /app", "IsADirectory"),
            (&hosts, "NotFound"),
            ("read /etc/passwd", "NotFound"),
            ("read /proc/self/environ", "NotFound"),
            ("read /app/link", "NotFound"),
            ("read /../etc/passwd", "PermissionDenied"),
            ("read /tmp/../../etc/passwd", "PermissionDenied"),
            ("write /app/mail.html x", "ReadOnlyFilesystem"),
            ("write /new x", "ReadOnlyFilesystem"),
            ("write /tmp/../app/new x", "ReadOnlyFilesystem"),
            ("rm /app/mail.html", "ReadOnlyFilesystem"),
            ("move /app/mail.html /tmp/mail.html", "ReadOnlyFilesystem"),
            ("link /app/mail.html /tmp/mail.html", "Unsupported"),
            ("rmdir /tmp", "ReadOnlyFilesystem"),
        ],
    )
    .await;
}

#[tokio::test]
async fn the_scratch_folder_behaves_as_a_disk_and_ends_with_the_attempt() {
    let (world, _folder) = with_files("").await;
    let script = [
        ("list /tmp", ""),
        ("write /tmp/a/b/c one", "NotFound"),
        ("mkdir /tmp/a/b", ""),
        ("write /tmp/a/b/c one", ""),
        ("append /tmp/a/b/c two", ""),
        ("write /tmp/a.txt long", ""),
        ("write /tmp/a.txt abc", ""),
        ("rmdir /tmp/a", "DirectoryNotEmpty"),
        ("move /tmp/a /tmp/a/b/inside", "InvalidInput"),
        ("move /tmp/a /tmp/z", ""),
        ("read /tmp/z/b/c", "onetwo"),
        ("list /tmp", "a.txt z"),
        ("patch /tmp/a.txt XYZ", "aXYZ"),
        ("rm-all /tmp/z", ""),
        ("list /tmp", ""),
        ("write /tmp/left behind", ""),
    ];
    check(&world, &script).await;
    check(&world, &script).await;
}

#[tokio::test]
async fn a_full_scratch_folder_is_an_error_that_the_job_can_recover_from() {
    let (world, _folder) = with_files("memory = '4MiB'").await;
    let script = [
        ("fill /tmp/big", "true"),
        ("rm /tmp/big", ""),
        ("write /tmp/small fits", ""),
        ("litter /tmp", "StorageFull"),
    ];
    check(&world, &script).await;
    let report = world.attempt("files", json!(["fill /tmp/big", "panic"])).await;
    assert_has(&report.logs[0].message, "did not fit the job's memory; raise `memory`");
}

#[tokio::test]
async fn the_environment_holds_the_jobs_vars_and_nothing_else() {
    let config = "[jobs.environment]\nplugin = \"@standard\"\nvars = { REGION = 'eu' }
        secrets = { pin = '${PIN}' }";
    let world = World::embedded(config).await;
    assert_eq!(world.result("environment", json!({})).await, json!([["REGION", "eu"]]));
}

#[tokio::test]
async fn a_bundles_precompiled_plugin_has_its_files() {
    let (world, folder) = with_files("").await;
    let wasm = std::fs::read(folder.path().join("plugin.wasm")).unwrap();
    let is_arm = cfg!(target_arch = "aarch64");
    let architecture = if is_arm { Architecture::Arm64 } else { Architecture::X86_64 };
    let compiled = folder.path().join("plugin.cwasm");
    std::fs::write(&compiled, Runtime::precompile(&wasm, architecture).unwrap()).unwrap();

    let runtime = Runtime::for_bundle().unwrap();
    let load = |_| Plugin::load_precompiled(&runtime, &compiled, Plugin::hash(&wasm));
    let setup =
        world.project.setup(world.project.entries(load).await.unwrap(), world.clock.clone());
    let job = world.job("files", json!(["read /app/mail.html"]));
    let job_type = world.project.config.jobs["files"].clone();
    let report = setup.sandbox.run(world.engine.invocation(job_type, job.into())).await;
    assert!(matches!(report.outcome, Outcome::Ok(result) if result.get() == r#"["Hé"]"#));
}

#[tokio::test]
async fn a_damaged_file_is_an_error_and_not_other_bytes() {
    let (_, folder) = with_files("").await;
    let mut wasm = std::fs::read(folder.path().join("plugin.wasm")).unwrap();
    // The first of the two headers that name the file is followed by its packed bytes.
    let name = b"app/mail.html";
    let mut headers = wasm.windows(name.len()).enumerate().filter(|(_, bytes)| bytes == name);
    let (header, _) = headers.nth_back(1).unwrap();
    wasm[header + name.len() + 1] ^= 2;
    let file = folder.path().join("damaged.wasm");
    std::fs::write(&file, wasm).unwrap();
    let world = World::embedded(&format!("[jobs.builtin]\nplugin = {file:?}")).await;
    assert_eq!(world.result("builtin", json!({ "file": "/app/mail.html" })).await, json!(null));
}
