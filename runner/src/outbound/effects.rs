//! Whether an attempt may have changed anything outside.
//!
//! An outage excuses a failed attempt only if running it again repeats nothing. In doubt, a call
//! counts as having taken effect.

use hyper::Method;

#[derive(Default)]
pub struct SideEffects {
    happened: bool,
    /// A call has set out and has no answer. After a timeout, the other side may still be at work.
    unanswered: bool,
    /// For each `once` step that is running: its key, and `happened` as the step began.
    steps: Vec<(String, bool)>,
}

impl SideEffects {
    pub fn start_call(&mut self) {
        self.happened |= std::mem::replace(&mut self.unanswered, true);
    }

    pub fn end_call(&mut self, may_have_changed: bool) {
        self.unanswered = false;
        self.happened |= may_have_changed;
    }

    /// For a call that may overlap others, once it has ended.
    pub fn note(&mut self, may_have_changed: bool) {
        self.happened |= may_have_changed;
    }

    pub fn start_step(&mut self, key: &str) {
        self.steps.push((key.into(), self.any()));
    }

    /// The next attempt skips a step that is kept, and so repeats none of its calls.
    pub fn keep_step(&mut self, key: &str) {
        if let Some(place) = self.steps.iter().rposition(|(running, _)| running == key) {
            self.happened = self.steps[place].1;
            self.unanswered = false;
            self.steps.truncate(place);
        }
    }

    /// Other code of the job may run from here on, and its calls would be taken for the steps'.
    pub fn stop_excusing_steps(&mut self) {
        self.steps.clear();
    }

    pub fn any(&self) -> bool {
        self.happened || self.unanswered
    }
}

/// `status` is `None` if the request was sent and no answer came.
pub fn of_http(method: &Method, status: Option<u16>) -> bool {
    match status {
        // The server has turned the request down.
        Some(400..=499 | 503) => false,
        // A gateway has given up waiting, which is a timeout like our own.
        Some(504) => true,
        _ => !method.is_safe(),
    }
}

/// Follows one session's statements by their first words.
#[derive(Default)]
pub struct SqlWrites {
    in_transaction: bool,
    /// The open transaction has written, and will be rolled back unless it is committed.
    uncommitted: bool,
}

fn words(sql: &str) -> impl Iterator<Item = &str> {
    sql.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

/// Whether nothing is lost if the statement is stopped halfway. In doubt, it says no.
pub fn only_reads(sql: &str) -> bool {
    let is_among =
        |word: &str, list: &[&str]| list.iter().any(|own| own.eq_ignore_ascii_case(word));
    let mut words = words(sql);
    match words.next().unwrap_or_default() {
        first if is_among(first, &["with"]) => {
            !words.any(|word| is_among(word, &["insert", "update", "delete", "merge"]))
        }
        first => is_among(first, &["select", "values", "table", "show"]),
    }
}

impl SqlWrites {
    pub fn is_in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// Whether the statement, which the server may have run, leaves a lasting change.
    pub fn lasts(&mut self, sql: &str) -> bool {
        let mut words = words(sql);
        match &*words.next().unwrap_or_default().to_ascii_lowercase() {
            "select" | "show" | "values" | "describe" | "set" | "savepoint" | "release" => false,
            "rollback" if words.any(|word| word.eq_ignore_ascii_case("to")) => false,
            "rollback" => {
                *self = Self::default();
                false
            }
            "begin" | "start" => {
                self.in_transaction = true;
                false
            }
            "commit" | "end" => std::mem::take(self).uncommitted,
            "insert" | "update" | "delete" | "replace" | "merge" | "with"
                if self.in_transaction =>
            {
                self.uncommitted = true;
                false
            }
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_lasts_unless_its_transaction_is_left_open_or_rolled_back() {
        let lasts = |statements: &str| {
            let mut writes = SqlWrites::default();
            statements.split(';').filter(|sql| writes.lasts(sql)).count() > 0
        };
        for harmless in [
            "(SELECT 1)",
            "BEGIN; insert into t",
            "begin; UPDATE t; ROLLBACK; COMMIT",
            "BEGIN; SELECT 1; COMMIT",
        ] {
            assert!(!lasts(harmless), "{harmless}");
        }
        for lasting in [
            "INSERT INTO t",
            "CALL p()",
            "START TRANSACTION; DELETE FROM t; ROLLBACK TO s; COMMIT",
            "BEGIN; DROP TABLE t",
        ] {
            assert!(lasts(lasting), "{lasting}");
        }
    }
}
