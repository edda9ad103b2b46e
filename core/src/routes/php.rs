//! Reads the PHP-serialised object in a Laravel job as JSON. No class is run or looked up.

use serde_json::{Map, Value, json};

use crate::limits;

/// What Laravel's own traits add to every job. They are dropped where they are empty.
const PLUMBING: [&str; 14] = [
    "job",
    "connection",
    "queue",
    "chainConnection",
    "chainQueue",
    "chainCatchCallbacks",
    "delay",
    "afterCommit",
    "middleware",
    "chained",
    "batchId",
    "fakeBatch",
    "messageGroup",
    "deduplicator",
];

pub(super) fn job_properties(serialised: &str) -> Result<Value, String> {
    let mut reader = Reader { rest: serialised };
    let read = reader.value(0).map_err(|why| {
        format!(
            "cannot read the Laravel job at byte {}: {why}",
            serialised.len() - reader.rest.len()
        )
    });
    let Value::Object(mut properties) = read? else {
        return Err("the Laravel job is not an object".into());
    };
    if properties
        .get("chained")
        .and_then(Value::as_array)
        .is_some_and(|chained| !chained.is_empty())
    {
        return Err(
            "the Laravel job has a chain of PHP jobs, which would be dropped; dispatch it alone"
                .into(),
        );
    }
    if properties.get("batchId").is_some_and(Value::is_string) {
        return Err(
            "the Laravel job belongs to a batch, which would never finish; dispatch it alone"
                .into(),
        );
    }
    properties.retain(|name, value| {
        !(PLUMBING.contains(&name.as_str()) && (value.is_null() || *value == json!([])))
    });
    Ok(properties.into())
}

struct Reader<'a> {
    rest: &'a str,
}

type Read<T> = Result<T, &'static str>;
const DAMAGED: &str = "it is not valid serialised PHP";

impl<'a> Reader<'a> {
    fn expect(&mut self, text: &str) -> Read<()> {
        self.rest = self.rest.strip_prefix(text).ok_or(DAMAGED)?;
        Ok(())
    }

    fn until(&mut self, end: char) -> Read<&'a str> {
        let (text, rest) = self.rest.split_once(end).ok_or(DAMAGED)?;
        self.rest = rest;
        Ok(text)
    }

    fn number<T: std::str::FromStr>(&mut self, end: char) -> Read<T> {
        self.until(end)?.parse().map_err(|_| DAMAGED)
    }

    /// Lengths are in bytes.
    fn string(&mut self, end: &str) -> Read<&'a str> {
        let length = self.number(':')?;
        self.expect("\"")?;
        let (text, rest) = self.rest.split_at_checked(length).ok_or(DAMAGED)?;
        self.rest = rest;
        self.expect("\"")?;
        self.expect(end).map(|()| text)
    }

    fn entries(&mut self, depth: usize) -> Read<Vec<(Value, Value)>> {
        let count: usize = self.number(':')?;
        self.expect("{")?;
        let entries = (0..count).map(|_| self.entry(depth)).collect::<Read<_>>()?;
        self.expect("}").map(|()| entries)
    }

    fn entry(&mut self, depth: usize) -> Read<(Value, Value)> {
        let key = self.value(depth)?;
        // This closure has done its work: Laravel calls it for the message's deduplication id.
        if depth == 1 && key == "deduplicator" {
            return self.skip(depth).map(|()| (key, Value::Null));
        }
        Ok((key, self.value(depth)?))
    }

    /// Passes over a value, which may be of a kind that has no JSON.
    fn skip(&mut self, depth: usize) -> Read<()> {
        if depth > limits::NESTING {
            return Err("it is nested too deeply");
        }
        let Some(kind @ ("a:" | "O:" | "C:" | "r:" | "R:")) = self.rest.get(..2) else {
            return self.value(depth).map(drop);
        };
        self.expect(kind)?;
        if matches!(kind, "r:" | "R:") {
            return self.until(';').map(drop);
        }
        if kind != "a:" {
            self.string(":")?;
        }
        // A count of entries, or for a class that serialises itself, of bytes.
        let count: usize = self.number(':')?;
        self.expect("{")?;
        match kind {
            "C:" => self.rest = self.rest.get(count..).ok_or(DAMAGED)?,
            _ => (0..count.saturating_mul(2)).try_for_each(|_| self.skip(depth + 1))?,
        }
        self.expect("}")
    }

    fn value(&mut self, depth: usize) -> Read<Value> {
        if depth > limits::NESTING {
            return Err("it is nested too deeply");
        }
        if self.expect("N;").is_ok() {
            return Ok(Value::Null);
        }
        let object = |entries: Vec<(Value, Value)>, name: fn(&str) -> &str| {
            let field = |(key, value): (Value, Value)| {
                (key.as_str().map_or_else(|| key.to_string(), |key| name(key).into()), value)
            };
            entries.into_iter().map(field).collect::<Map<_, _>>().into()
        };
        Ok(match self.until(':')? {
            "b" => (self.number::<u8>(';')? == 1).into(),
            "i" => self.number::<i64>(';')?.into(),
            "d" => serde_json::Number::from_f64(self.number(';')?)
                .ok_or("a number is infinite or NaN")?
                .into(),
            "s" => self.string(";")?.into(),
            "E" => self.string(";")?.rsplit(':').next().into(),
            "a" => match self.entries(depth + 1)? {
                list if list.iter().enumerate().all(|(index, (key, _))| *key == index) => {
                    list.into_iter().map(|(_, value)| value).collect()
                }
                map => object(map, |key| key),
            },
            "O" => {
                if self.string(":")?.contains("SerializableClosure") {
                    return Err("it holds a closure, which only PHP can run");
                }
                // A private or protected property's name starts with its scope between NUL bytes.
                object(self.entries(depth + 1)?, |key| key.rsplit('\0').next().unwrap_or(key))
            }
            "r" | "R" => return Err("it holds one object twice; pass plain values"),
            "C" => return Err("it holds an object with its own serialisation; pass plain values"),
            _ => return Err(DAMAGED),
        })
    }
}
