//! `${…}` inside a config string.

use std::fmt;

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

    /// Replaces each reference in `text`. `$${` stands for a plain `${`.
    pub fn expand(text: &str, mut value: impl FnMut(Self) -> String) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            expanded += before;
            if before.ends_with('$') {
                expanded.push('{');
                rest = after;
                continue;
            }
            let found =
                after.split_once('}').and_then(|(inside, rest)| Some((Self::parse(inside)?, rest)));
            let Some((reference, after)) = found else {
                return Err("write a reference as ${NAME}, ${public:NAME}, ${ssm:/path} or \
                            ${secretsmanager:id}, and a plain ${ as $${"
                    .into());
            };
            expanded += &value(reference);
            rest = after;
        }
        Ok(expanded + rest)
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
