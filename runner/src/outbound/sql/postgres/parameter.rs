//! A parameter as text, which the server reads as it would a literal of the parameter's type.

use super::time;
use super::types::Type;
use crate::job::Json;
use crate::outbound::sql::values::Parameter;

/// PostgreSQL allows an array no more.
const MOST_DIMENSIONS: usize = 6;

/// `None` is NULL.
pub(super) fn literal(parameter: Parameter, of: &Type) -> Result<Option<String>, String> {
    let bytes = |bytes: &[u8]| format!("\\x{}", hex::encode(bytes));
    Ok(Some(match (parameter, of) {
        (Parameter::Null, _) => return Ok(None),
        (Parameter::Bytes(content), _) => bytes(&content),
        (Parameter::Text(text), Type::Bytes) => bytes(text.as_bytes()),
        (Parameter::Text(text), Type::Date | Type::Timestamp | Type::TimestampInUtc) => {
            time::date_literal(&text).unwrap_or(text)
        }
        (Parameter::Text(text), Type::Interval) => time::interval_literal(&text).unwrap_or(text),
        (Parameter::Text(text), _) => text,
        (Parameter::Json(list), Type::Bytes) => {
            let content: Vec<u8> = serde_json::from_str(list.get())
                .map_err(|_| "it must be bytes, text or a list of numbers from 0 to 255")?;
            bytes(&content)
        }
        (Parameter::Json(list), Type::Array { member, delimiter }) => {
            array(&list, member, *delimiter, 1)?
        }
        (Parameter::Json(value), _) => value.get().into(),
    }))
}

/// Whether its literal is the same for any type that takes it, so that the type need not be known.
pub(super) fn suits_any_type(parameter: &Parameter) -> bool {
    match parameter {
        Parameter::Null | Parameter::Bytes(_) => true,
        // As bytes, only a backslash would be read in another way.
        Parameter::Text(text) => {
            !text.contains('\\')
                && time::date_literal(text).is_none()
                && time::interval_literal(text).is_none()
        }
        Parameter::Json(value) => !value.get().starts_with('['),
    }
}

fn array(list: &Json, member: &Type, delimiter: char, dimension: usize) -> Result<String, String> {
    if dimension > MOST_DIMENSIONS {
        return Err(format!("an array may have at most {MOST_DIMENSIONS} dimensions"));
    }
    let items: Vec<Json> = serde_json::from_str(list.get()).map_err(|_| "it must be a list")?;
    let mut text = String::from("{");
    for (place, item) in items.into_iter().enumerate() {
        if place > 0 {
            text.push(delimiter);
        }
        if is_dimension(&item, member) {
            text += &array(&item, member, delimiter, dimension + 1)?;
        } else if let Some(item) = literal(Parameter::read(item), member)? {
            text += &format!("\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\""));
        } else {
            text += "NULL";
        }
    }
    Ok(text + "}")
}

/// A list inside a list is a further dimension, unless one member can itself be that list.
fn is_dimension(item: &Json, member: &Type) -> bool {
    let Some(inside) = item.get().strip_prefix('[') else { return false };
    match member {
        Type::Json | Type::Array { .. } => false,
        Type::Bytes => !inside.trim_start().starts_with(|c: char| c == ']' || c.is_ascii_digit()),
        _ => true,
    }
}
