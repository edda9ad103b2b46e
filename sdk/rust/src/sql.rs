//! PostgreSQL and MySQL, through the host's pooled connections.
//!
//! Parameters are a tuple or an array: `$1, $2` on PostgreSQL, and `?, ?` on MySQL. A row reads
//! into a struct by column name, into a tuple by position, or into a single value.
//!
//! | SQL | Arrives as | Read it into |
//! | --- | --- | --- |
//! | decimal | text with every digit | `String`, a decimal type, or an integer if it is whole |
//! | date, time | ISO 8601 text | `String`, or a time type |
//! | JSON | JSON | any type; `Box<RawValue>` keeps every digit |
//! | bytes | an array | `Vec<u8>`; send it as [`Bytes`] |
//! | NULL | `null` | `Option` |
//!
//! ```
//! # use jobwick_sdk::{Context, Error};
//! #[derive(serde::Deserialize)]
//! struct Order { id: i64, total: String }
//!
//! fn close(cx: &Context, customer: i64) -> Result<(), Error> {
//!     cx.sql("shop").transaction(|db| {
//!         let orders: Vec<Order> = db.query("SELECT id, total FROM orders WHERE customer = $1", (customer,))?;
//!         for order in orders {
//!             db.execute("INSERT INTO archive VALUES ($1, $2)", (order.id, order.total))?;
//!         }
//!         Ok(())
//!     })
//! }
//! ```

use std::marker::PhantomData;

use serde::de::value::SeqDeserializer;
use serde::de::{DeserializeOwned, Deserializer, Error as _, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::payload::{self, Lenient};
use crate::{Error, host};

/// A binary parameter.
#[derive(Clone, Copy, Serialize)]
#[serde(into = "Binary<'a>")]
pub struct Bytes<'a>(pub &'a [u8]);

#[derive(Serialize)]
struct Binary<'a> {
    #[serde(rename = "$bytes")]
    bytes: &'a [u8],
}

impl<'a> From<Bytes<'a>> for Binary<'a> {
    fn from(Bytes(bytes): Bytes<'a>) -> Self {
        Self { bytes }
    }
}

/// What a statement changed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Changed {
    /// How many rows.
    pub rows: u64,
    /// On MySQL, the id that `AUTO_INCREMENT` gave. On PostgreSQL, use `RETURNING`.
    pub last_insert_id: Option<u64>,
}

#[derive(Deserialize)]
struct Answer {
    columns: Vec<String>,
    rows: Vec<String>,
    affected: u64,
    last_insert_id: Option<u64>,
}

/// A named database. See [`Context::sql`](crate::Context::sql).
pub struct Database {
    name: String,
    in_transaction: bool,
}

impl Database {
    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.into(), in_transaction: false }
    }

    fn run(&self, statement: &str, parameters: impl Serialize) -> Result<Answer, Error> {
        let answer = host::sql::query(&self.name, statement, &payload::write(&parameters)?)
            .map_err(Error::from_host)?;
        Ok(serde_json::from_str(&answer)?)
    }

    /// Every row.
    pub fn query<T: DeserializeOwned>(
        &self,
        statement: &str,
        parameters: impl Serialize,
    ) -> Result<Vec<T>, Error> {
        let Answer { columns, rows, .. } = self.run(statement, parameters)?;
        rows.iter().map(|row| read_row(&columns, row)).collect()
    }

    /// The rows one by one, in constant memory however many there are. Other statements may run
    /// meanwhile, and the runner then keeps the rest of the rows in a temporary file.
    pub fn stream<T: DeserializeOwned>(
        &self,
        statement: &str,
        parameters: impl Serialize,
    ) -> Result<Rows<T>, Error> {
        let id = host::sql::open(&self.name, statement, &payload::write(&parameters)?)
            .map_err(Error::from_host)?;
        Ok(Rows { id: Some(id), columns: Vec::new(), page: Default::default(), row: PhantomData })
    }

    /// The first row, if there is one.
    pub fn query_optional<T: DeserializeOwned>(
        &self,
        statement: &str,
        parameters: impl Serialize,
    ) -> Result<Option<T>, Error> {
        Ok(self.query(statement, parameters)?.into_iter().next())
    }

    /// The first row. With none, the job is retried.
    pub fn query_one<T: DeserializeOwned>(
        &self,
        statement: &str,
        parameters: impl Serialize,
    ) -> Result<T, Error> {
        self.query_optional(statement, parameters)?
            .ok_or_else(|| Error::retry("the query found no row"))
    }

    /// Runs a statement that returns no rows.
    pub fn execute(&self, statement: &str, parameters: impl Serialize) -> Result<Changed, Error> {
        self.run(statement, parameters)
            .map(|answer| Changed { rows: answer.affected, last_insert_id: answer.last_insert_id })
    }

    /// Commits if `work` succeeds. An error, a panic or a timeout rolls back.
    /// Inside another transaction, it is simply part of that one.
    pub fn transaction<T>(&self, work: impl FnOnce(&Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.in_transaction {
            return work(self);
        }
        self.run("BEGIN", ())?;
        let result = work(&Self { name: self.name.clone(), in_transaction: true });
        match result {
            Ok(_) => self.run("COMMIT", ()).and(result),
            Err(error) => self.run("ROLLBACK", ()).map_err(|_| error.clone()).and(Err(error)),
        }
    }
}

fn read_row<T: DeserializeOwned>(columns: &[String], row: &str) -> Result<T, Error> {
    let row = Row { columns, cells: serde_json::from_str(row)? };
    serde_path_to_error::deserialize(row).map_err(|error| payload::bad("row", error))
}

/// The rows of [`Database::stream`]. To drop it gives up the rest.
pub struct Rows<T> {
    /// `None` once the host has closed the stream.
    id: Option<u32>,
    columns: Vec<String>,
    page: std::vec::IntoIter<String>,
    row: PhantomData<T>,
}

impl<T: DeserializeOwned> Rows<T> {
    fn next_row(&mut self) -> Result<Option<T>, Error> {
        if self.page.len() == 0
            && let Some(id) = self.id.take()
            && let Some(page) = host::sql::fetch(id).map_err(Error::from_host)?
        {
            self.id = Some(id);
            let Answer { columns, rows, .. } = serde_json::from_str(&page)?;
            self.columns = columns;
            self.page = rows.into_iter();
        }
        self.page.next().map(|row| read_row(&self.columns, &row)).transpose()
    }
}

impl<T: DeserializeOwned> Iterator for Rows<T> {
    type Item = Result<T, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_row().transpose()
    }
}

impl<T> Drop for Rows<T> {
    fn drop(&mut self) {
        self.id.into_iter().for_each(host::sql::close);
    }
}

/// Takes the shape that the reader asks for.
struct Row<'a> {
    columns: &'a [String],
    cells: Vec<&'a RawValue>,
}

type Read<T> = Result<T, serde_json::Error>;

impl<'a> Row<'a> {
    fn only_cell(&self) -> Read<Lenient<'a>> {
        match self.cells[..] {
            [cell] => Ok(Lenient::of(cell)),
            _ => Err(serde_json::Error::custom(format!(
                "it has {} columns; read it into a struct or a tuple",
                self.cells.len()
            ))),
        }
    }
}

macro_rules! only_cell {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Read<V::Value> {
            self.only_cell()?.$method($($argument,)* visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Row<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<V::Value> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Read<V::Value> {
        let entries = self
            .columns
            .iter()
            .zip(self.cells)
            .map(|(column, cell)| (&**column, Lenient::of(cell)));
        payload::visit_fields(entries.collect(), fields, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Read<V::Value> {
        SeqDeserializer::new(self.cells.into_iter().map(Lenient::of)).deserialize_any(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Read<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    only_cell! {
        deserialize_bool() deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64() deserialize_char() deserialize_str() deserialize_string()
        deserialize_bytes() deserialize_byte_buf() deserialize_option() deserialize_unit() deserialize_seq()
        deserialize_newtype_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    serde::forward_to_deserialize_any! { map unit_struct identifier ignored_any }
}
