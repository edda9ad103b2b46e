//! Lays `[env.NAME]` over the rest of a config, and `[defaults]` under each job type.
//!
//! Tables merge key by key. Any other value, a list too, replaces the one beneath it. Each value
//! keeps its place in the file, so that an error names the line that was written.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::job::did_you_mean;

/// An offset in the file, and what is wrong there.
type Mistake = (usize, String);

pub(super) fn flatten<'a>(root: &mut DeTable<'a>, chosen: Option<&'a str>) -> Result<(), Mistake> {
    let mut environments = take_table(root, "env")?;
    for (name, table) in &environments {
        if !table.get_ref().is_table() {
            let advice = "each entry of [env] is a table for one environment, as in [env.staging]";
            return Err((name.span().start, advice.into()));
        }
    }
    if let Some(name) = chosen {
        if !environments.contains_key(name) {
            let hint = did_you_mean(name, environments.keys().map(|key| &**key.get_ref()));
            let problem = "is chosen by --env or JOBWICK_ENV, and the config has no such table";
            return Err((0, format!("[env.{name}] {problem}{hint}")));
        }
        let overlay = take_table(&mut environments, name)?;
        let label = Spanned::new(0..0, DeValue::String(name.into()));
        root.insert(Spanned::new(0..0, "environment".into()), label);
        // The keys of one kind of backend are mistakes in another.
        if backend_kind(&overlay).is_some_and(|kind| Some(kind) != backend_kind(root))
            && backend_kind(root).is_some()
        {
            root.remove("backend");
        }
        lay_over(root, overlay);
    }
    let defaults = take_table(root, "defaults")?;
    if let Some(DeValue::Table(jobs)) = root.get_mut("jobs").map(Spanned::get_mut) {
        for (_, job) in jobs.iter_mut() {
            if let DeValue::Table(job) = job.get_mut() {
                let own = std::mem::replace(job, defaults.clone());
                lay_over(job, own);
            }
        }
    }
    Ok(())
}

fn backend_kind<'t>(root: &'t DeTable) -> Option<&'t str> {
    root.get("backend")?.get_ref().get("kind")?.get_ref().as_str()
}

/// Empty if there is no such key.
fn take_table<'a>(from: &mut DeTable<'a>, key: &str) -> Result<DeTable<'a>, Mistake> {
    let Some(value) = from.remove(key) else { return Ok(DeTable::new()) };
    let offset = value.span().start;
    match value.into_inner() {
        DeValue::Table(table) => Ok(table),
        _ if key == "env" => {
            Err((offset, "`env` holds tables such as [env.staging]; --env chooses one".into()))
        }
        _ => Err((offset, format!("`{key}` must be a table"))),
    }
}

fn lay_over<'a>(base: &mut DeTable<'a>, overlay: DeTable<'a>) {
    for (key, mut value) in overlay {
        let beneath = base.get_mut(&**key.get_ref()).map(Spanned::get_mut);
        match (beneath, value.get_mut()) {
            (Some(DeValue::Table(beneath)), DeValue::Table(table)) => {
                lay_over(beneath, std::mem::take(table));
            }
            _ => drop(base.insert(key, value)),
        }
    }
}
