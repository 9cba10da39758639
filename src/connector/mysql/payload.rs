//! Sends the rows of one statement, and checks that the server has stored each of them as it was.

use super::client::Client;
use super::failure::{
    BULK_NEEDS_ROW_LOGGING, DUPLICATE_KEY, INTERRUPTED, MySqlResult, NOT_PREPARABLE, none_if_refused,
};
use super::insert::Insert;
use super::load_file::{self, LoadFile};
use super::method::Method;
use super::parameters;
use super::row_buffer::Rows;
use super::wire::Done;
use crate::connector::{OnConflict, Write};
use crate::error::{Error, Kind, Result};

/// One statement's rows as the server gets them.
pub enum Payload {
    Placeholders([Vec<u8>; 3]),
    Bulk(Vec<u8>),
    File(Vec<u8>),
    /// The method could change one of the values.
    Unsuited,
}

pub enum Sent {
    Stored {
        skipped: u64,
    },
    /// Nothing was stored, and the rows have to be sent with placeholders.
    Declined,
}

pub struct Statement {
    pub payload: Payload,
    pub rows: Rows,
}

impl Statement {
    pub fn of(write: &Write, rows: Option<Rows>, method: &Method, is_mariadb: bool) -> Result<Option<Self>> {
        rows.map(|rows| Ok(Self { payload: encode(write, &rows, method, is_mariadb)?, rows })).transpose()
    }
}

pub fn encode(write: &Write, rows: &Rows, method: &Method, is_mariadb: bool) -> Result<Payload> {
    Ok(match method {
        Method::Placeholders => Payload::Placeholders(parameters::for_placeholders(write, rows, is_mariadb)?),
        Method::Bulk => parameters::for_bulk(write, rows).map_or(Payload::Unsuited, Payload::Bulk),
        Method::Load(_) => load_file::content(write, rows).map_or(Payload::Unsuited, Payload::File),
    })
}

pub async fn send(
    client: &mut Client,
    insert: &mut Insert<'_>,
    method: &Method,
    payload: Payload,
    rows: usize,
) -> MySqlResult<Sent> {
    let done = match (payload, method) {
        (Payload::Placeholders(parameters), _) => client.execute_with(&insert.sql(rows), parameters).await?,
        (Payload::Bulk(values), _) => match client.execute_bulk(&insert.sql(1), values).await {
            Err(failure) if failure.has_number(&[NOT_PREPARABLE, BULK_NEEDS_ROW_LOGGING]) => return Ok(Sent::Declined),
            done => check_count(insert, done?, rows)?,
        },
        (Payload::File(content), Method::Load(file)) => return load(client, file, content, rows).await,
        _ => return Ok(Sent::Declined),
    };
    check_warnings(client, insert, done, rows as u64).await
}

/// An account may not see a table's triggers.
pub fn check_count(insert: &Insert<'_>, done: Done, rows: usize) -> Result<Done> {
    if done.changed >= rows as u64 || insert.write.options.on_conflict == OnConflict::Ignore {
        return Ok(done);
    }
    Err(Error::failed(format_args!("the server stored only {} of {rows} rows", done.changed))
        .with_hint("if the table has a trigger, grant TRIGGER to this account, so that xdb can see it"))
}

/// Even in strict mode, `LOAD DATA LOCAL` skips a duplicate and clips a value, with only a warning. So anything but a
/// clean load is taken back, and `INSERT` gives the verdict on those rows.
async fn load(client: &mut Client, file: &LoadFile, content: Vec<u8>, rows: usize) -> MySqlResult<Sent> {
    let failure = match client.load(&file.sql, content).await {
        Ok(done) if done.warnings == 0 && done.changed == rows as u64 => return Ok(Sent::Stored { skipped: 0 }),
        Ok(_) => {
            Error::new(Kind::Transient, "the server could not take back rows that it loaded with a warning").into()
        }
        Err(failure) if !failure.is_refusal() || failure.error.kind() == Kind::Transient => return Err(failure),
        Err(failure) if failure.has_number(&[INTERRUPTED]) => return Err(failure),
        Err(failure) => failure,
    };
    none_if_refused(client.execute(load_file::TAKE_BACK).await)?.map(|_| Sent::Declined).ok_or(failure)
}

async fn check_warnings(client: &mut Client, insert: &Insert<'_>, done: Done, rows: u64) -> MySqlResult<Sent> {
    let skipped =
        if insert.write.options.on_conflict == OnConflict::Ignore { rows.saturating_sub(done.changed) } else { 0 };
    if insert.may_warn() && (done.warnings > 0 || skipped > 0) {
        let warnings = client.warnings().await?;
        if let Some(failure) = insert.first_data_warning(&warnings) {
            return Err(failure);
        }
        let duplicates = warnings.iter().filter(|warning| warning.number == DUPLICATE_KEY).count() as u64;
        if insert.max_ignore_rows.is_some() && duplicates < skipped {
            return Err(Error::new(
                Kind::BadRow,
                "INSERT IGNORE skipped a row, but the server reported no duplicate key for it",
            )
            .into());
        }
    }
    Ok(Sent::Stored { skipped })
}
