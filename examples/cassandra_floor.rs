//! The benchmark's floor for Cassandra: the bare driver, with no checks. It shares no code with xdb.
//!
//! ```text
//! cassandra_floor URL write KEYSPACE.TABLE ROWS       generated rows, for a table named standard1 or orders
//! cassandra_floor URL scan KEYSPACE.TABLE KEY         fetches every row, and prints the count
//! cassandra_floor URL digest KEYSPACE.TABLE KEY LIST  prints the count, and the sum of each row's CRC-32
//! cassandra_floor URL cql STATEMENT...
//! ```

use std::error::Error;
use std::ops::{ControlFlow, Range};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use md5::{Digest, Md5};
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::response::PagingState;
use scylla::response::query_result::QueryRowsResult;
use scylla::serialize::row::SerializeRow;
use scylla::statement::batch::{Batch, BatchType};
use scylla::value::{CqlDecimal, CqlTimestamp, CqlValue, Row};

type Fallible<T> = Result<T, Box<dyn Error>>;

const RANGES: i128 = 32;
const RANGES_AT_ONCE: usize = 4;
const RETRIES: usize = 10;
const BATCHES_IN_FLIGHT: usize = 16;

#[tokio::main]
async fn main() -> Fallible<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let (url, task) = args.split_first().ok_or("the usage is at the top of examples/cassandra_floor.rs")?;
    let session = connect(&url.parse()?).await?;
    match task {
        ["write", table, rows] if table.ends_with(".standard1") => {
            let columns: String = (0..10).map(|at| format!(", \"C{at}\"")).collect();
            write(&session, table, &format!("key{columns}"), rows.parse()?, 20, standard1).await?;
        }
        ["write", table, rows] if table.ends_with(".orders") => {
            let columns = "id, price, count, trx_time, customer, status, note";
            write(&session, table, columns, rows.parse()?, 100, order).await?;
        }
        ["scan", table, key] => println!("{}", scan(&session, table, key, "*", |_| Ok(0)).await?.0),
        ["digest", table, key, list] => {
            let (rows, sum) = scan(&session, table, key, list, checksum).await?;
            println!("{rows} {sum}");
        }
        ["cql", statements @ ..] => {
            for statement in statements {
                session.query_unpaged(*statement, ()).await?;
            }
        }
        _ => return Err(format!("unknown task {task:?}").into()),
    }
    Ok(())
}

async fn connect(url: &url::Url) -> Fallible<Session> {
    let profile = ExecutionProfile::builder().request_timeout(Some(Duration::from_secs(300))).build();
    let builder = SessionBuilder::new()
        .known_node(format!("{}:{}", url.host_str().ok_or("the URL has no host")?, url.port().unwrap_or(9042)))
        .user(url.username(), url.password().unwrap_or_default())
        .default_execution_profile_handle(profile.into_handle())
        .fetch_schema_metadata(false);
    Ok(builder.build().await?)
}

/// Seeded by the row's number, so that every load gives the same table.
fn standard1(number: i64) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let cell = |_| {
        let mut bytes = vec![0; 64];
        random.fill(&mut bytes);
        bytes
    };
    std::iter::once(format!("{number:010}").into_bytes()).chain((0..10).map(cell)).collect()
}

/// The same row as `order` in scripts/dev/xdb_bench/datasets.py.
fn order(id: i64) -> impl SerializeRow {
    const FIRST_OF_OCTOBER: i64 = 1_790_812_800;
    let md5 = |number: i64| hex::encode(Md5::digest(number.to_string()));
    let cents = num_bigint::BigInt::from(id * 7919 % 1_000_000).to_signed_bytes_be();
    (
        id,
        CqlDecimal::from_signed_be_bytes_and_exponent(cents, 2),
        (id % 17) as i32,
        CqlTimestamp((FIRST_OF_OCTOBER + id * 6) * 1000),
        format!("customer-{}@example.org", id * 31 % 50_000),
        ["paid", "shipped", "returned", "已完成"][id as usize % 4],
        (id % 10 != 0).then(|| format!("{} it's {}", md5(id), md5(-id))),
    )
}

async fn write<R: SerializeRow>(
    session: &Session,
    table: &str,
    columns: &str,
    rows: i64,
    batch_rows: i64,
    generate: fn(i64) -> R,
) -> Fallible<()> {
    let markers = vec!["?"; columns.split(',').count()].join(", ");
    let insert = session.prepare(format!("INSERT INTO {table} ({columns}) VALUES ({markers})")).await?;
    let send = async |numbers: Range<i64>| {
        let statements = numbers.clone().map(|_| insert.clone().into()).collect();
        let mut batch = Batch::new_with_statements(BatchType::Unlogged, statements);
        batch.set_is_idempotent(true);
        let rows: Vec<_> = numbers.map(generate).collect();
        // A pause of the server's JVM times writes out, and the driver does not try them again.
        for _ in 0..RETRIES {
            if session.batch(&batch, &rows).await.is_ok() {
                return Ok(());
            }
        }
        session.batch(&batch, &rows).await.map(drop)
    };
    let batches = (1..=rows).step_by(batch_rows as usize).map(|first| first..(first + batch_rows).min(rows + 1));
    Ok(stream::iter(batches).map(send).buffer_unordered(BATCHES_IN_FLIGHT).try_collect().await?)
}

/// The number of rows, and the sum of `per_page` over their pages.
async fn scan(
    session: &Session,
    table: &str,
    key: &str,
    list: &str,
    per_page: fn(&QueryRowsResult) -> Fallible<u64>,
) -> Fallible<(usize, u64)> {
    let cql = format!("SELECT {list} FROM {table} WHERE token({key}) > ? AND token({key}) <= ?");
    let mut select = session.prepare(cql).await?;
    // Pages of 370 or 5,000 rows change the time by 2% at most.
    select.set_page_size(2000);
    let bound = |at: i128| (i128::from(i64::MIN) + i128::from(u64::MAX) * at / RANGES) as i64;
    let read = async |range: i128| -> Fallible<(usize, u64)> {
        let mut rows = 0;
        let mut sum = 0;
        let mut state = PagingState::start();
        loop {
            let (page, next) = session.execute_single_page(&select, (bound(range), bound(range + 1)), state).await?;
            let page = page.into_rows_result()?;
            rows += page.rows_num();
            sum += per_page(&page)?;
            let ControlFlow::Continue(next) = next.into_paging_control_flow() else { return Ok((rows, sum)) };
            state = next;
        }
    };
    let ranges = stream::iter(0..RANGES).map(|range| read(range)).buffer_unordered(RANGES_AT_ONCE);
    ranges.try_fold((0, 0), async |total, part| Ok((total.0 + part.0, total.1 + part.1))).await
}

/// Hashes each row as the benchmark does on the other engines: its cells as text, joined by `|`, with `~` for NULL.
fn checksum(page: &QueryRowsResult) -> Fallible<u64> {
    let text = |cell: Option<CqlValue>| -> Fallible<Vec<u8>> {
        Ok(match cell {
            None => b"~".into(),
            Some(CqlValue::Blob(bytes)) => bytes,
            Some(CqlValue::Text(text)) => text.into(),
            Some(CqlValue::Timestamp(at)) => {
                jiff::Timestamp::from_millisecond(at.0)?.strftime("%F %T%.f").to_string().into()
            }
            Some(other) => other.to_string().into(),
        })
    };
    let mut sum = 0;
    for row in page.rows::<Row>()? {
        let mut crc = flate2::Crc::new();
        crc.update(&row?.columns.into_iter().map(text).collect::<Fallible<Vec<_>>>()?.join(&b'|'));
        sum += u64::from(crc.sum());
    }
    Ok(sum)
}
