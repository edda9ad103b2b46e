//! The environment's variables, and beneath them those of the `.env` files beside the config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::{files, limits};

/// Chooses the `[env.NAME]` table.
pub const ENVIRONMENT_VARIABLE: &str = "JOBWICK_ENV";

/// Stands in for a `$` that opens no `${NAME}`. `dotenvy` would drop the word after it, and so
/// change a password in silence.
const PLAIN_DOLLAR: &str = "\u{e000}";

#[derive(Clone, Default)]
pub struct Variables {
    /// An error for a variable whose line cannot be read. The file may serve other programs too,
    /// so such a line matters only if its variable is asked for.
    from_files: BTreeMap<String, Result<String, String>>,
    /// The files that were looked for.
    pub files: Vec<PathBuf>,
}

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the variables of {:?}", self.files)
    }
}

impl Variables {
    /// Reads `.env`, and over it `.env.NAME` for the chosen environment.
    pub fn beside(config: &Path) -> Self {
        let mut variables = Self::default();
        variables.read(config.with_file_name(".env"));
        if let Ok(Some(name)) = variables.environment() {
            variables.read(config.with_file_name(format!(".env.{name}")));
        }
        variables
    }

    pub fn get(&self, name: &str) -> Result<Option<String>, String> {
        match std::env::var(name) {
            Ok(value) => Ok(Some(value)),
            Err(_) => self.from_files.get(name).cloned().transpose(),
        }
    }

    pub fn environment(&self) -> Result<Option<String>, String> {
        Ok(self.get(ENVIRONMENT_VARIABLE)?.filter(|name| !name.is_empty()))
    }

    pub fn names_in_files(&self) -> impl Iterator<Item = &str> {
        self.from_files.keys().map(String::as_str)
    }

    fn read(&mut self, path: PathBuf) {
        // Some people give this name to Python's virtual environment, which is a folder.
        if path.exists() && !path.is_dir() {
            let file = std::fs::File::open(&path);
            match file.and_then(|file| files::read_text(file, limits::CONFIG_FILE)) {
                Ok(text) => self.add(&path, &text),
                Err(error) => tracing::warn!("cannot read {}: {error}", path.display()),
            }
        }
        self.files.push(path);
    }

    fn add(&mut self, path: &Path, text: &str) {
        static DOLLAR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\\.|\$\{|\$").expect("it is valid"));
        let text = DOLLAR.replace_all(text, |found: &regex::Captures| match &found[0] {
            "$" => PLAIN_DOLLAR.to_owned(),
            other => other.to_owned(),
        });
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        // `dotenvy` fills a `${NAME}` in from the lines above, so the earlier file's values go there.
        let as_line = |(name, value): (&String, &Result<String, String>)| {
            Some(format!("{name}='{}'\n", value.as_ref().ok()?.replace('\'', r"'\''")))
        };
        let earlier: Vec<_> = self.from_files.iter().filter_map(as_line).collect();
        let whole = earlier.concat() + &text;
        let lines = dotenvy::from_read_iter(whole.as_bytes()).skip(earlier.len());
        let read: BTreeMap<_, _> = lines.flatten().collect();
        for (index, line) in text.lines().enumerate() {
            let Some(name) = assigned_name(line).filter(|name| !read.contains_key(*name)) else {
                continue;
            };
            let problem = format!(
                "{}, line {} cannot be read; write NAME='value', and close any quote above it",
                path.display(),
                index + 1
            );
            self.from_files.insert(name.into(), Err(problem));
        }
        for (name, value) in read {
            // A new Laravel project has `REDIS_PASSWORD=null` for a server with no password.
            let value = if value == "null" { "" } else { &value };
            self.from_files.insert(name, Ok(value.replace(PLAIN_DOLLAR, "$")));
        }
    }
}

/// The variable that a line is meant to set.
fn assigned_name(line: &str) -> Option<&str> {
    let (before, _) = line.split_once(['=', ':'])?;
    let name = before.split_whitespace().last()?;
    (!before.trim_start().starts_with('#')).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Result<Option<String>, String> {
        let mut variables = Variables::default();
        variables.add(Path::new(".env"), text);
        variables.get("SHOP_KEY")
    }

    #[test]
    fn a_value_means_what_it_holds_however_the_line_is_written() {
        for text in [
            "SHOP_KEY=pa$$word$",
            "export SHOP_KEY = pa$$word$ # the test key\r\n",
            "SHOP_KEY='pa$$word$'\r\n",
            "SHOP_KEY=\"pa\\$$word$\"",
            "START=pa$$\nSHOP_KEY=\"${START}word$\"",
            "SHOP_KEY=old\n\n# Bob's key\nNAME=My Shop\nSHOP_KEY=pa$$word$\n",
        ] {
            assert_eq!(value(text), Ok(Some("pa$$word$".into())), "{text:?}");
        }
        assert_eq!(value("# SHOP_KEY=old"), Ok(None));
        assert_eq!(value("SHOP_KEY=null"), Ok(Some(String::new())));
    }

    #[test]
    fn an_environments_file_can_use_the_common_ones_variables() {
        for (written, meant) in
            [(r#""it's $5""#, "it's $5"), (r"'a\b #c'", r"a\b #c"), ("'a\nb'", "a\nb"), ("", "")]
        {
            let mut variables = Variables::default();
            variables.add(Path::new(".env"), &format!("SHOP_START={written}\nSHOP_OLD=1"));
            variables.add(Path::new(".env.live"), "SHOP_KEY=\"${SHOP_START}-live\"\nSHOP_OLD=a b");
            assert_eq!(variables.get("SHOP_KEY"), Ok(Some(format!("{meant}-live"))));
            assert!(variables.get("SHOP_OLD").is_err());
        }
    }

    #[test]
    fn a_line_that_cannot_be_read_is_named_and_not_quoted() {
        for text in ["\nSHOP_KEY=hush hush", "\nSHOP_KEY: hush", "A=\"open\nSHOP_KEY=hush"] {
            let error = value(text).unwrap_err();
            assert!(error.starts_with(".env, line 2 cannot") && !error.contains("hush"), "{error}");
        }
    }
}
