//! The environment's variables, and beneath them those of the `.env` files beside the config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::regex;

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
            // An environment's own file cannot choose another.
            variables.from_files.insert(ENVIRONMENT_VARIABLE.into(), Ok(name));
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
            match file.and_then(|file| files::read_text_lossy(file, limits::CONFIG_FILE)) {
                Ok(text) => self.add(&path, &text),
                Err(error) => tracing::warn!("cannot read {}: {error}", path.display()),
            }
        }
        self.files.push(path);
    }

    fn add(&mut self, path: &Path, text: &str) {
        let dollar = regex!(r"\\.|\$\{|\$");
        let text = dollar.replace_all(text, |found: &regex::Captures| match &found[0] {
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
        // Lines that each repeat the one before could fill any memory.
        let lines = lines.flatten().take_while(|(_, value)| value.len() <= limits::CONFIG_FILE);
        let read: BTreeMap<_, _> = lines.collect();
        for (name, value) in &read {
            // A new Laravel project has `REDIS_PASSWORD=null` for a server with no password.
            let value = if value == "null" { "" } else { value };
            self.from_files.insert(name.clone(), Ok(value.replace(PLAIN_DOLLAR, "$")));
        }
        // Where a variable is set twice, the last line counts.
        let mut last_lines = BTreeMap::new();
        for (index, line) in text.lines().enumerate() {
            last_lines.extend(assigned_name(line).map(|name| (name, (index + 1, line))));
        }
        let mut last_lines = Vec::from_iter(last_lines);
        last_lines.sort_by_key(|(_, (number, _))| *number);
        for (name, (number, line)) in last_lines {
            if let Some(problem) = self.problem_with(line, read.get(name)) {
                let problem = format!("{}, line {number} {problem}", path.display());
                self.from_files.insert(name.into(), Err(problem));
            }
        }
    }

    /// Why `value`, which was read from `line`, is not what the line means.
    fn problem_with(&self, line: &str, value: Option<&String>) -> Option<String> {
        let Some(value) = value else {
            return Some("cannot be read; write NAME='value', and close any quote above it".into());
        };
        if value.contains(char::REPLACEMENT_CHARACTER) {
            return Some("is not UTF-8; save the file as UTF-8".into());
        }
        let references = regex!(r"\$\{([^}]*)\}").captures_iter(line);
        // In single quotes, one stays as it is written.
        references.filter(|found| !value.contains(&found[0])).find_map(|found| match &found[1] {
            name if name.contains(":-") => {
                Some("has a reference with a default; give the default in the config".into())
            }
            name => self.get(name).err().map(|problem| format!("uses {name}, and {problem}")),
        })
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
    fn no_value_is_made_from_what_was_not_understood() {
        for (text, why) in [
            ("SHOP_START=a b\nSHOP_KEY=${SHOP_START}z", "line 2 uses SHOP_START, and .env, line 1"),
            ("SHOP_KEY=${SHOP_START:-a}", "line 1 has a reference with a default"),
            ("SHOP_KEY=caf\u{fffd}", "line 1 is not UTF-8"),
        ] {
            assert!(value(text).unwrap_err().contains(why), "{text:?}");
        }
        assert_eq!(value("SHOP_KEY='${A:-b}'"), Ok(Some("${A:-b}".into())));
    }

    #[test]
    fn lines_that_double_each_other_are_given_up() {
        let doubling = "SHOP_PAD=${SHOP_PAD}${SHOP_PAD}\n".repeat(60);
        assert_eq!(value(&format!("SHOP_KEY=a\nSHOP_PAD=a\n{doubling}")), Ok(Some("a".into())));
    }

    #[test]
    fn a_line_that_cannot_be_read_is_named_and_not_quoted() {
        for text in ["\nSHOP_KEY=hush hush", "\nSHOP_KEY: hush", "A=\"open\nSHOP_KEY=hush"] {
            let error = value(text).unwrap_err();
            assert!(error.starts_with(".env, line 2 cannot") && !error.contains("hush"), "{error}");
        }
    }
}
