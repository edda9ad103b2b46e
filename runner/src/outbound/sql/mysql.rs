//! One MySQL or MariaDB connection. Its time zone is UTC.

use mysql_async::consts::ColumnType as Type;
use mysql_async::prelude::Queryable;
use mysql_async::{ChangeUserOpts, Column, Conn, Error, Opts, OptsBuilder, Params, SslOpts, Value};
use url::Url;

use super::{Parameter, Roots, Rows, misuse};
use crate::config::JobType;
use crate::job::{Fault, Json, Kind, json, parse_json};
use crate::outbound::{Trouble, root_cause};

const BINARY: u16 = 63;

pub(super) struct Connection(Conn);

fn trouble(error: Error) -> Trouble {
    match &error {
        Error::Server(answer) => {
            let message = format!("{} (error {})", answer.message, answer.code);
            // Too many connections, shutting down, connection killed.
            if matches!(answer.code, 1040 | 1053 | 1927) {
                return Trouble::down(message);
            }
            Trouble::refused(Fault::new(Kind::Error, message))
        }
        Error::Io(_) | Error::Driver(mysql_async::DriverError::ConnectionClosed) => {
            Trouble::down(format!("lost the database connection: {}", root_cause(&error)))
        }
        _ => misuse(root_cause(&error)),
    }
}

impl From<Parameter> for Value {
    fn from(parameter: Parameter) -> Self {
        match parameter {
            Parameter::Null => Self::NULL,
            Parameter::Text(text) => text.into(),
            Parameter::Bytes(bytes) => bytes.into(),
            Parameter::Json(value) => match value.get() {
                "true" => Self::Int(1),
                "false" => Self::Int(0),
                text => {
                    let whole =
                        text.parse().map(Self::Int).or_else(|_| text.parse().map(Self::UInt));
                    whole.unwrap_or_else(|_| text.into())
                }
            },
        }
    }
}

fn cell(value: Value, column: &Column) -> Result<Json, Trouble> {
    let fraction = |micros| if micros == 0 { String::new() } else { format!(".{micros:06}") };
    let kind = column.column_type();
    Ok(match value {
        Value::NULL => json(&()),
        Value::Int(n) => json(&n),
        Value::UInt(n) => json(&n),
        Value::Float(n) => json(&n),
        Value::Double(n) => json(&n),
        Value::Date(y, m, d, ..) if kind == Type::MYSQL_TYPE_DATE => {
            json(&format!("{y:04}-{m:02}-{d:02}"))
        }
        Value::Date(y, m, d, hour, minute, second, micros) => {
            let zone = if kind == Type::MYSQL_TYPE_TIMESTAMP { "Z" } else { "" };
            json(&format!(
                "{y:04}-{m:02}-{d:02}T{hour:02}:{minute:02}:{second:02}{}{zone}",
                fraction(micros)
            ))
        }
        Value::Time(negative, days, hours, minute, second, micros) => {
            let (sign, hours) = (if negative { "-" } else { "" }, days * 24 + u32::from(hours));
            json(&format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)))
        }
        Value::Bytes(bytes) => {
            let text = || {
                str::from_utf8(&bytes)
                    .map_err(|_| misuse(format!("column {} is not UTF-8", column.name_str())))
            };
            match kind {
                Type::MYSQL_TYPE_JSON => parse_json(text()?).map_err(misuse)?,
                Type::MYSQL_TYPE_DECIMAL | Type::MYSQL_TYPE_NEWDECIMAL => json(&text()?),
                Type::MYSQL_TYPE_BIT => {
                    json(&bytes.iter().fold(0, |n, byte| n << 8 | u64::from(*byte)))
                }
                _ if column.character_set() == BINARY => json(&bytes),
                _ => json(&text()?),
            }
        }
    })
}

impl Connection {
    pub async fn open(mut url: Url, roots: Option<Roots>) -> anyhow::Result<Self> {
        let _ = url.set_scheme("mysql");
        let tls = roots.map(|roots| {
            let roots = roots.iter().map(|root| root.to_vec().into()).collect();
            SslOpts::default().with_root_certs(roots).with_disable_built_in_roots(true)
        });
        let options = OptsBuilder::from_opts(Opts::from_url(url.as_str())?)
            .ssl_opts(tls)
            .prefer_socket(false)
            .setup(vec!["SET NAMES utf8mb4, time_zone = '+00:00'"]);
        Ok(Self(Conn::new(options).await?))
    }

    pub async fn query(
        &mut self,
        job: &JobType,
        sql: &str,
        parameters: Vec<Parameter>,
    ) -> Result<Rows, Trouble> {
        let mut rows = Rows::default();
        // MySQL cannot prepare these.
        if ["begin", "commit", "rollback"].iter().any(|word| sql.trim().eq_ignore_ascii_case(word))
        {
            return self.0.query_drop(sql).await.map(|()| rows).map_err(trouble);
        }
        let parameters = Params::from(parameters.into_iter().map(Value::from).collect::<Vec<_>>());
        let mut result = self.0.exec_iter(sql, parameters).await.map_err(trouble)?;
        let columns = result.columns().unwrap_or_default();
        rows.columns = columns.iter().map(|column| column.name_str().into()).collect();
        while let Some(row) = result.next().await.map_err(trouble)? {
            let cells =
                row.unwrap().into_iter().zip(&*columns).map(|(value, column)| cell(value, column));
            rows.push(cells.collect::<Result<_, _>>()?, job)?;
        }
        (rows.affected, rows.last_insert_id) = (result.affected_rows(), result.last_insert_id());
        result.drop_result().await.map_err(trouble)?;
        Ok(rows)
    }

    pub async fn ping(&mut self) -> bool {
        self.0.ping().await.is_ok()
    }

    /// Logging in afresh also undoes a `USE`, which a plain reset does not.
    pub async fn reset(&mut self) -> bool {
        self.0.change_user(ChangeUserOpts::default()).await.is_ok()
    }

    pub async fn cancel(&mut self) {
        if let Ok(mut other) = Conn::new(self.0.opts().clone()).await {
            let _ = other.query_drop(format!("KILL {}", self.0.id())).await;
            let _ = other.disconnect().await;
        }
    }
}
