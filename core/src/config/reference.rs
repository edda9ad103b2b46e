//! `${…}` inside a config string.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

pub type Values = BTreeMap<Reference, String>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reference {
    /// `${NAME}`
    Secret(String),
    /// `${public:NAME}`: from the environment too, but left readable in errors and logs.
    Public(String),
    /// `${ssm:/path}`
    Parameter(String),
    /// `${secretsmanager:id}` or `${secretsmanager:id#key}`
    Managed { id: String, key: Option<String> },
}

impl Reference {
    /// The environment variable, if the value comes from one.
    pub fn variable(&self) -> Option<&str> {
        match self {
            Self::Secret(name) | Self::Public(name) => Some(name),
            Self::Parameter(_) | Self::Managed { .. } => None,
        }
    }

    fn parse(inside: &str) -> Option<Self> {
        let variable = |name: &str| {
            let legal = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            (legal && !name.is_empty()).then(|| name.to_owned())
        };
        match inside.split_once(':') {
            None => variable(inside).map(Self::Secret),
            Some((_, "")) => None,
            Some(("public", name)) => variable(name).map(Self::Public),
            Some(("ssm", name)) => Some(Self::Parameter(name.into())),
            Some(("secretsmanager", rest)) => Some(match rest.split_once('#') {
                Some((id, key)) => Self::Managed { id: id.into(), key: Some(key.into()) },
                None => Self::Managed { id: rest.into(), key: None },
            }),
            Some(_) => None,
        }
    }

    /// Splits `text` at its references. `$${` stands for a plain `${`.
    pub fn split(text: &str) -> Result<Vec<Piece>, String> {
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            pieces.push(Piece::Text(before.into()));
            if before.ends_with('$') {
                pieces.push(Piece::Text("{".into()));
                rest = after;
                continue;
            }
            let found = after
                .split_once('}')
                .and_then(|(inside, rest)| Some((Piece::parse(inside)?, rest)));
            let Some((piece, after)) = found else {
                return Err("write a reference as ${NAME}, ${NAME:-default}, ${public:NAME}, \
                            ${ssm:/path} or ${secretsmanager:id}, and a plain ${ as $${"
                    .into());
            };
            pieces.push(piece);
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(pieces)
    }
}

/// A part of a config string.
pub enum Piece {
    Text(String),
    /// With the text that stands in for a variable which is unset or empty.
    Reference(Reference, Option<String>),
}

impl Piece {
    /// From what stands between `${` and `}`.
    fn parse(inside: &str) -> Option<Self> {
        let Some((name, default)) = inside.split_once(":-") else {
            return Some(Self::Reference(Reference::parse(inside)?, None));
        };
        let reference =
            Reference::parse(name).filter(|reference| reference.variable().is_some())?;
        (!default.contains("${")).then(|| Self::Reference(reference, Some(default.into())))
    }

    /// What is typed in the file. Nothing in a reference's name counts as part of a URL.
    fn typed(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Reference(..) => "",
        }
    }
}

/// Puts each reference's value in its place. One with no value and no default stays as it is written.
///
/// In a URL's user or password a value is percent-encoded, so that it means just what it holds.
pub fn expand(pieces: &[Piece], values: &Values, is_url: bool) -> String {
    let typed = |pieces: &[Piece]| pieces.iter().map(Piece::typed).collect::<String>();
    let text = |(place, piece): (usize, &Piece)| {
        let Piece::Reference(reference, default) = piece else { return piece.typed().to_owned() };
        let given = values.get(reference).filter(|value| !value.is_empty() || default.is_none());
        let Some(value) = given.or(default.as_ref()) else { return reference.to_string() };
        match is_url {
            true => in_url(&typed(&pieces[..place]), value, &typed(&pieces[place..])),
            false => value.clone(),
        }
    };
    pieces.iter().enumerate().map(text).collect()
}

/// A value as it must be written between `before` and `after`.
fn in_url(before: &str, value: &str, after: &str) -> String {
    // A secret that was saved with `echo` ends in a line break.
    let encoded = |text: &str| {
        utf8_percent_encode(text.trim_end_matches(['\r', '\n']), NON_ALPHANUMERIC).to_string()
    };
    let is_parameter = |name: &str| {
        before.ends_with(&format!("?{name}=")) || before.ends_with(&format!("&{name}="))
    };
    if is_parameter("user") || is_parameter("password") {
        return encoded(value);
    }
    let Some((_, login_start)) = before.split_once("://") else { return value.into() };
    let up_to_path = after.split(['/', '?']).next().unwrap_or_default();
    if login_start.contains(['/', '?']) || !up_to_path.contains('@') {
        return value.into();
    }
    // One reference may hold both the user and the password.
    let has_password = login_start.contains(':') || !up_to_path.starts_with('@');
    match value.split_once(':').filter(|_| !has_password) {
        Some((user, password)) => format!("{}:{}", encoded(user), encoded(password)),
        None => encoded(value),
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(name) => write!(f, "${{{name}}}"),
            Self::Public(name) => write!(f, "${{public:{name}}}"),
            Self::Parameter(name) => write!(f, "${{ssm:{name}}}"),
            Self::Managed { id, key: None } => write!(f, "${{secretsmanager:{id}}}"),
            Self::Managed { id, key: Some(key) } => write!(f, "${{secretsmanager:{id}#{key}}}"),
        }
    }
}

/// The first reference in `text`. After a config has been read, that is one which has no value.
pub fn first_in(text: &str) -> Option<&str> {
    text[text.find("${")?..].split_inclusive('}').next()
}

/// Whether a URL holds a password that is no reference.
pub fn has_password(url: &str) -> bool {
    let marked = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Reference(..) => "\0".into(),
    };
    let url: String = Reference::split(url).unwrap_or_default().into_iter().map(marked).collect();
    let (_, query) = url.split_once('?').unwrap_or_default();
    let of_user =
        url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')?.0.split_once(':'));
    let of_query = query.split('&').filter_map(|pair| pair.strip_prefix("password="));
    of_query.chain(of_user.map(|(_, password)| password)).any(|password| !password.contains('\0'))
}

#[cfg(test)]
mod tests {
    use super::has_password;

    #[test]
    fn a_typed_password_is_found_wherever_it_stands() {
        for typed in [
            "a:hush@db/x",
            "a:hu?sh@db/x",
            "${ssm:/user}:hush@db/x",
            "${A}_b:hush@db",
            "a@db/x?password=hush",
        ] {
            assert!(has_password(&format!("postgres://{typed}")), "{typed}");
        }
        for safe in ["a@db:5432/x", "${ssm:/user}@db/x", "a:${ssm:/p}@db", "a@db/x?password=${P}"] {
            assert!(!has_password(&format!("postgres://{safe}")), "{safe}");
        }
    }
}
