//! How a record lies in the DynamoDB table.
//!
//! An item holds 400 KB, and a record may be larger. The rest goes into further items, written
//! in the same transaction; the first item says how many there are.

use std::collections::HashMap;

use anyhow::{Context, Result};
use aws_sdk_dynamodb::types::AttributeValue as Value;

use crate::backend::{Condition, Counts, Key, Version};
use crate::job::derived_id;
use crate::limits::KIB;
use crate::time::Time;

pub const PARTITION: &str = "pk";
pub const SORT: &str = "sk";
/// In seconds, for DynamoDB's own clean-up, which may come days late.
pub const TTL: &str = "ttl";
/// In milliseconds. Reads and conditions go by this.
pub const EXPIRES: &str = "expires_ms";
pub const VERSION: &str = "ver";
pub const COUNTER: &str = "n_";
const VALUE: &str = "val";
const PARTS: &str = "extra_parts";
const PART: usize = 380 * KIB;

pub type Item = HashMap<String, Value>;

pub fn number(n: impl ToString) -> Value {
    Value::N(n.to_string())
}

pub fn key(key: &Key) -> Item {
    let text = |text: &String| Value::S(text.clone());
    Item::from([(PARTITION.into(), text(&key.partition)), (SORT.into(), text(&key.sort))])
}

pub fn part_key(of: &Key, index: usize) -> Key {
    Key::new(format!("part/{}", derived_id(&[&of.partition, &of.sort])), index.to_string())
}

pub fn expiry(expires: Time) -> [(String, Value); 2] {
    [(EXPIRES.into(), number(expires.millis())), (TTL.into(), number(expires.millis() / 1000 + 1))]
}

/// The items that hold `value`, its first one first.
pub fn split(of: &Key, value: &[u8], version: Version, expires: Option<Time>) -> Vec<Item> {
    let count = value.len().div_ceil(PART).max(1);
    let item = |index: usize| {
        let mut item = if index == 0 { key(of) } else { key(&part_key(of, index)) };
        let bytes = &value[index * PART..value.len().min((index + 1) * PART)];
        item.insert(VALUE.into(), Value::B(bytes.to_vec().into()));
        item.insert(VERSION.into(), number(version.0));
        item.extend(expires.into_iter().flat_map(expiry));
        if index == 0 && count > 1 {
            item.insert(PARTS.into(), number(count - 1));
        }
        item
    };
    (0..count).map(item).collect()
}

fn integer(value: &Value) -> Option<i64> {
    value.as_n().ok()?.parse().ok()
}

/// The item's version, whether or not it has expired.
pub fn version(item: &Item) -> Version {
    Version(item.get(VERSION).and_then(integer).unwrap_or(0))
}

pub fn is_live(item: &Item, now: Time) -> bool {
    item.get(EXPIRES).and_then(integer).is_none_or(|expires| expires > now.millis())
}

/// How many further items the record has.
pub fn parts(item: &Item) -> usize {
    item.get(PARTS).and_then(integer).unwrap_or(0) as usize
}

pub fn sort(item: &Item) -> Result<&String> {
    item.get(SORT).and_then(|sort| sort.as_s().ok()).context("an item has no sort key")
}

pub fn value(mut item: Item) -> Result<Vec<u8>> {
    if let Some(Value::B(bytes)) = item.remove(VALUE) {
        return Ok(bytes.into_inner());
    }
    let counts = item.iter().filter_map(|(name, count)| {
        Some((name.strip_prefix(COUNTER)?.to_owned(), integer(count)?))
    });
    Ok(serde_json::to_vec(&counts.collect::<Counts>())?)
}

/// The expression for `condition`. It also requires the number of further items that the writer
/// expects, so that none is left behind.
pub fn guard(condition: Condition, parts: usize, now: Time) -> (String, Option<Item>) {
    let mut values = Item::new();
    let mut expression = if parts == 0 {
        format!("attribute_not_exists({PARTS})")
    } else {
        values.insert(":parts".into(), number(parts));
        format!("{PARTS} = :parts")
    };
    if condition != Condition::Any {
        values.insert(":now".into(), number(now.millis()));
    }
    match condition {
        Condition::Any => {}
        Condition::Absent => {
            expression += &format!(" AND (attribute_not_exists({PARTITION}) OR {EXPIRES} <= :now)");
        }
        Condition::Is(version) => {
            values.insert(":version".into(), number(version.0));
            expression += &format!(
                " AND {VERSION} = :version AND (attribute_not_exists({EXPIRES}) OR {EXPIRES} > :now)"
            );
        }
    }
    (expression, Some(values).filter(|values| !values.is_empty()))
}
