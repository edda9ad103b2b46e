//! What a statement's words say that it does to its session.
//!
//! This only decides whether a connection behind a pooler is pinned and reset. A doubtful
//! statement counts as changing the session, which costs a little time and never a wrong result.

use std::sync::LazyLock;

use regex::Regex;

/// Statements that start with any other word may leave something in the session.
const PLAIN_VERBS: &str = "( abort alter analyze begin close comment commit create declare delete \
    drop end fetch grant insert lock merge move notify refresh release revoke rollback savepoint \
    select show start table truncate update vacuum values with";

/// Comments and quoted text, which are passed over; or else a word or a bracket, which is captured.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let passed_over = r#"--[^\n]*|/\*(?s:.*?)\*/|\b[eE]'(?:[^'\\]|\\.)*'|'[^']*'|\$\$(?s:.*?)\$\$"#;
    Regex::new(&format!(r#"{passed_over}|("[^"]*"|\w+|\()"#)).expect("the pattern is valid")
});

/// A statement's words in lower case, and its opening brackets.
pub(super) struct Words {
    all: Vec<String>,
    /// It has comments inside comments, or quotes such as `$a$`, which could hide some words.
    is_doubtful: bool,
}

impl Words {
    pub fn of(sql: &str) -> Self {
        static DOUBTFUL: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"/\*[^*]*/\*|\$[A-Za-z_]\w*\$").expect("the pattern is valid")
        });
        let words = TOKEN.captures_iter(sql).filter_map(|token| token.get(1));
        let all = words.map(|word| word.as_str().trim_matches('"').to_ascii_lowercase()).collect();
        Self { all, is_doubtful: DOUBTFUL.is_match(sql) }
    }

    fn at(&self, place: usize) -> &str {
        self.all.get(place).map_or("", String::as_str)
    }

    fn has(&self, word: &str) -> bool {
        self.all.iter().any(|have| have == word)
    }

    fn has_pair(&self, first: &str, second: &str) -> bool {
        self.all.windows(2).any(|pair| pair[0] == first && pair[1] == second)
    }

    /// Apart from what the user's own functions may do.
    pub fn changes_session(&self) -> bool {
        let by_its_verb = match self.at(0) {
            "" => false,
            "set" => !matches!(self.at(1), "local" | "transaction" | "constraints"),
            "declare" => self.has_pair("with", "hold"),
            "create" => self.has("temp") || self.has("temporary") || self.has("pg_temp"),
            verb => !PLAIN_VERBS.split_whitespace().any(|plain| plain == verb),
        };
        by_its_verb
            || self.is_doubtful
            || self.has_pair("update", "pg_settings")
            || self.called().any(|name| {
                name.contains("advisory_lock") || ["set_config", "setseed"].contains(&name)
            })
            || ["temp", "temporary", "pg_temp"].iter().any(|word| self.has_pair("into", word))
    }

    /// The words that stand before a bracket. Each function that it calls is among them.
    pub fn called(&self) -> impl Iterator<Item = &str> {
        self.all.windows(2).filter(|pair| pair[1] == "(").map(|pair| pair[0].as_str())
    }

    /// Whether it asks for the value that an earlier statement of the session drew from a sequence.
    pub fn reads_last_value(&self) -> bool {
        self.has_pair("lastval", "(") || self.has_pair("currval", "(")
    }

    pub fn asks_for_read_only(&self) -> bool {
        self.has_pair("read", "only") || self.all.iter().any(|word| word.ends_with("_read_only"))
    }

    /// Whether its text alone decides if it returns rows. That of `CALL` or `EXECUTE` does not.
    pub fn is_plain_write(&self) -> bool {
        matches!(self.at(0), "insert" | "update" | "delete" | "merge" | "with" | "begin" | "commit")
    }

    pub fn is_commit(&self) -> bool {
        matches!(self.at(0), "commit" | "end")
    }

    pub fn may_end_transaction(&self) -> bool {
        self.is_commit() || matches!(self.at(0), "rollback" | "abort" | "prepare")
    }

    /// A copy to or from the client has a protocol of its own.
    pub fn copies_with_client(&self) -> bool {
        self.at(0) == "copy" && (self.has("stdin") || self.has("stdout"))
    }
}
