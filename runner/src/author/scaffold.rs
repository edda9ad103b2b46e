//! Writes projects and plugins from the templates in the binary. It overwrites nothing.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};

use super::{Language, OUTPUT, SDK_FOLDER};
use crate::config::{ConfigError, JSON_SCHEMA, Source};
use crate::files::create_folder_for;

/// The first line of a new config points editors to this file.
pub const CONFIG_SCHEMA: &str = "jobwick.schema.json";

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");

/// Each file of a template: its path in a project, and its text for the plugin `name`.
pub(super) fn template(template: &str, name: &str) -> Vec<(PathBuf, String)> {
    let mut folders = vec![TEMPLATES.get_dir(template).expect("the template is in the binary")];
    let mut files = Vec::new();
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs().filter(|folder| !folder.path().ends_with("__pycache__")));
        for file in folder.files() {
            let path = file.path().strip_prefix(template).expect("it lies in the template");
            // Cargo would leave a folder with a real Cargo.toml out of our package.
            let path = path.to_string_lossy().trim_end_matches(".in").into();
            let text = String::from_utf8_lossy(file.contents())
                .replace("__NAME__", name)
                .replace("__VERSION__", env!("CARGO_PKG_VERSION"));
            files.push((path, text));
        }
    }
    files
}

pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    create_folder_for(path)
        .and_then(|()| std::fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub(super) fn unpack(from: &str, to: &Path, name: &str) -> Result<()> {
    template(from, name).iter().try_for_each(|(path, text)| write(&to.join(path), text))
}

pub(super) fn append(path: &Path, text: &str) -> Result<()> {
    let opened = std::fs::OpenOptions::new().create(true).append(true).open(path);
    opened
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Returns the config's path.
pub fn project(folder: &Path, language: Language) -> Result<PathBuf> {
    let config = folder.join("jobwick.toml");
    ensure!(
        !config.exists(),
        ConfigError(format!(
            "{} exists; add a job to it with `jobwick new NAME`",
            config.display()
        ))
    );
    ensure!(
        !folder.join("plugins/hello").exists(),
        ConfigError(format!(
            "{} exists; choose another folder",
            folder.join("plugins/hello").display()
        ))
    );
    unpack("project", folder, "")?;
    write_config_schema(folder)?;
    let ignore = folder.join(".gitignore");
    let gap = if ignore.exists() { "\n" } else { "" };
    append(
        &ignore,
        &format!("{gap}/.jobwick/\n/dist/jobwick.*\n/.env\n/.env.*\n!/.env.example\n"),
    )?;
    plugin(&config, "hello", language)?;
    Ok(config)
}

pub fn write_config_schema(folder: &Path) -> Result<()> {
    write(&folder.join(CONFIG_SCHEMA), JSON_SCHEMA)
}

/// Writes a plugin, and adds its job type to the config. Returns its folder.
pub fn plugin(config: &Path, name: &str, language: Language) -> Result<PathBuf> {
    let legal = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
    ensure!(
        legal && name != SDK_FOLDER && crate::job::check_name(name).is_ok(),
        ConfigError(
            "use lower-case letters, digits, `-` and `_` for the name, as in send-receipt".into()
        )
    );
    let mut source = Source::read(config)?;
    let existing = source.resolve_offline()?;
    ensure!(
        !existing.jobs.contains_key(name),
        ConfigError(format!("the config has [jobs.{name}] already"))
    );
    let folder = existing.folder.join("plugins").join(name);
    ensure!(
        !folder.exists(),
        ConfigError(format!("{} exists; choose another name", folder.display()))
    );
    let table = format!("\n[jobs.{name}]\nplugin = \"plugins/{name}/{OUTPUT}\"\n");
    source.text += &table;
    source.resolve_offline()?;

    let (template, ignored) = match language {
        Language::Rust => ("rust", "/target/"),
        Language::Js => ("js", "/.build/\n/node_modules/"),
        Language::Python => ("python", "/.build/\n/.venv/\n.pytest_cache/\n__pycache__/"),
    };
    unpack(template, &folder, name)?;
    append(&folder.join(".gitignore"), &format!("/*.wasm\n{ignored}\n"))?;
    match language {
        Language::Rust if folder.with_file_name(SDK_FOLDER).exists() => {}
        Language::Rust => write_rust_sdk(&folder)?,
        Language::Js | Language::Python => unpack("sdk/wit", &folder.join("wit"), "")?,
    }
    // Written whole, since a config in UTF-16 could not take more bytes of UTF-8.
    std::fs::write(config, source.text)
        .with_context(|| format!("cannot write {}", config.display()))?;
    Ok(folder)
}

pub(super) fn write_rust_sdk(plugin: &Path) -> Result<()> {
    unpack("sdk", &plugin.with_file_name(SDK_FOLDER), "")
}
