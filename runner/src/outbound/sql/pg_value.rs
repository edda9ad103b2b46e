//! JSON to PostgreSQL's text form for parameters, and its binary form to JSON for cells.
//! Nothing passes through a float unless it is one.

use std::error::Error;
use std::fmt::Write;

use bytes::{Buf, BytesMut};
use jiff::civil;
use tokio_postgres::types::{Format, FromSql, IsNull, Kind, ToSql, Type, to_sql_checked};

use super::Parameter;
use crate::job::{Json, json, parse_json};

type Result<T> = std::result::Result<T, Box<dyn Error + Sync + Send>>;

impl Parameter {
    /// The server parses this as it would a literal of the type.
    fn literal(&self, of: &Type) -> Result<Option<String>> {
        let items = |json: &Json| serde_json::from_str::<Vec<Json>>(json.get());
        Ok(Some(match (self, of.kind()) {
            (Self::Null, _) => return Ok(None),
            (_, Kind::Domain(inner)) => return self.literal(inner),
            (Self::Bytes(bytes), _) => format!("\\x{}", hex::encode(bytes)),
            (Self::Text(text), _) if *of == Type::BYTEA => format!("\\x{}", hex::encode(text)),
            (Self::Text(text), _) => text.clone(),
            (Self::Json(list), _) if *of == Type::BYTEA => {
                return Self::Bytes(serde_json::from_str(list.get())?).literal(of);
            }
            (Self::Json(list), Kind::Array(member)) => {
                let quote = |text: String| {
                    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
                };
                let item =
                    |item| Ok(Self::read(item).literal(member)?.map_or("NULL".into(), quote));
                format!(
                    "{{{}}}",
                    items(list)?.into_iter().map(item).collect::<Result<Vec<_>>>()?.join(",")
                )
            }
            (Self::Json(value), _) => value.get().into(),
        }))
    }
}

impl ToSql for Parameter {
    fn to_sql(&self, of: &Type, out: &mut BytesMut) -> Result<IsNull> {
        let Some(text) = self.literal(of)? else { return Ok(IsNull::Yes) };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

pub(super) struct Cell(pub Json);

impl serde::Serialize for Cell {
    fn serialize<S: serde::Serializer>(
        &self,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

fn plain<'a, T: FromSql<'a> + serde::Serialize>(of: &Type, raw: &'a [u8]) -> Result<Json> {
    Ok(json(&T::from_sql(of, raw)?))
}

fn shown<'a, T: FromSql<'a> + ToString>(of: &Type, raw: &'a [u8]) -> Result<Json> {
    Ok(json(&T::from_sql(of, raw)?.to_string()))
}

/// Dates and timestamps keep their largest and smallest integers for the infinities.
fn dated<'a, T: FromSql<'a> + ToString>(of: &Type, raw: &'a [u8]) -> Result<Json> {
    match raw {
        [0x7f, rest @ ..] if rest.iter().all(|byte| *byte == 0xff) => Ok(json(&"infinity")),
        [0x80, rest @ ..] if rest.iter().all(|byte| *byte == 0) => Ok(json(&"-infinity")),
        _ => shown::<T>(of, raw),
    }
}

/// JSON has no NaN or infinity, so those arrive as text.
fn float<T: Into<f64> + Copy + serde::Serialize + ToString>(value: T) -> Json {
    if value.into().is_finite() { json(&value) } else { json(&value.to_string()) }
}

/// A count, a weight, a sign and a scale, then digits in base 10,000.
fn numeric(mut raw: &[u8]) -> Result<String> {
    let (count, weight) = (raw.try_get_u16()?, i32::from(raw.try_get_i16()?));
    let (sign, scale) = (raw.try_get_u16()?, raw.try_get_u16()?);
    let digits =
        (0..count).map(|_| raw.try_get_u16()).collect::<std::result::Result<Vec<_>, _>>()?;
    let digit = |place: i32| usize::try_from(place).ok().and_then(|n| digits.get(n)).unwrap_or(&0);
    let mut text = match sign {
        0x0000 => String::new(),
        0x4000 => "-".into(),
        0xd000 => return Ok("Infinity".into()),
        0xf000 => return Ok("-Infinity".into()),
        _ => return Ok("NaN".into()),
    };
    write!(text, "{}", digit(weight.min(0)))?;
    (1..=weight).try_for_each(|place| write!(text, "{:04}", digit(place)))?;
    if scale > 0 {
        text.push('.');
        let end = text.len() + usize::from(scale);
        (1..=i32::from(scale.div_ceil(4)))
            .try_for_each(|n| write!(text, "{:04}", digit(weight + n)))?;
        text.truncate(end);
    }
    Ok(text)
}

/// In ISO 8601, where each part keeps its own sign as it does in PostgreSQL.
fn interval(mut raw: &[u8]) -> Result<String> {
    let (micros, days, months) = (raw.try_get_i64()?, raw.try_get_i32()?, raw.try_get_i32()?);
    let (sign, size) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
    Ok(format!("P{months}M{days}DT{sign}{}.{:06}S", size / 1_000_000, size % 1_000_000))
}

impl<'a> FromSql<'a> for Cell {
    fn from_sql(of: &Type, raw: &'a [u8]) -> Result<Self> {
        Ok(Self(match (of, of.kind()) {
            (_, Kind::Domain(inner)) => return Self::from_sql(inner, raw),
            (_, Kind::Array(_)) => plain::<Vec<Self>>(of, raw)?,
            (&Type::BOOL, _) => plain::<bool>(of, raw)?,
            (&Type::INT2, _) => plain::<i16>(of, raw)?,
            (&Type::INT4, _) => plain::<i32>(of, raw)?,
            (&Type::INT8, _) => plain::<i64>(of, raw)?,
            (&Type::OID, _) => plain::<u32>(of, raw)?,
            (&Type::FLOAT4, _) => float(f32::from_sql(of, raw)?),
            (&Type::FLOAT8, _) => float(f64::from_sql(of, raw)?),
            (&Type::NUMERIC, _) => json(&numeric(raw)?),
            (&Type::BYTEA, _) => json(&raw),
            (&Type::JSON, _) => parse_json(str::from_utf8(raw)?)?,
            (&Type::JSONB, _) => parse_json(str::from_utf8(raw.get(1..).unwrap_or_default())?)?,
            (&Type::UUID, _) => shown::<uuid::Uuid>(of, raw)?,
            (&Type::DATE, _) => dated::<civil::Date>(of, raw)?,
            (&Type::TIME, _) => shown::<civil::Time>(of, raw)?,
            (&Type::TIMESTAMP, _) => dated::<civil::DateTime>(of, raw)?,
            (&Type::TIMESTAMPTZ, _) => dated::<jiff::Timestamp>(of, raw)?,
            (&Type::INTERVAL, _) => json(&interval(raw)?),
            (&Type::VOID, _) => json(&()),
            (&Type::CHAR | &Type::XML, _) | (_, Kind::Enum(_)) => json(&str::from_utf8(raw)?),
            _ if <&str as FromSql>::accepts(of) => plain::<&str>(of, raw)?,
            _ => {
                return Err(
                    format!("the type {of} is not supported; select it with `::text`").into()
                );
            }
        }))
    }

    fn from_sql_null(_: &Type) -> Result<Self> {
        Ok(Self(json(&())))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
