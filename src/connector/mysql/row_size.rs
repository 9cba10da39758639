//! Makes a new table's row fit InnoDB's page.
//!
//! A row may take half a page. A column of up to 255 bytes always counts in full, but a longer one can move out of the
//! page. So 41 columns of `varchar(50)` are refused, and 41 columns of `varchar(64)` are not.

use super::types;

/// This is for the default page of 16 KiB, less the row's header and hidden columns.
const PAGE_ROW_BYTES: u64 = 8_100;
/// The server's own limit on a row is 65,535 bytes. It counts each `varchar` in full, and a `text` as a pointer.
const ROW_BYTES: u64 = 65_000;
const SHORTEST_MOVABLE: u64 = 256;
/// A column that can move out of the page leaves at most this much in it.
const MOVED_BYTES: u64 = 41;

/// Widens as few short `varchar` and `varbinary` columns as it must, the longest first. It leaves the key alone.
pub fn fit_in_page(declared: &mut [String], key: &[usize]) {
    let page_bytes = |index: usize, declared: &str| {
        let bytes = max_bytes(declared);
        let is_movable = bytes >= SHORTEST_MOVABLE && !key.contains(&index);
        if is_movable { MOVED_BYTES } else { bytes + u64::from(is_string(declared)) }
    };
    let null_flags = declared.len().div_ceil(8) as u64;
    let mut in_page = null_flags + declared.iter().enumerate().map(|(at, it)| page_bytes(at, it)).sum::<u64>();
    let mut in_row: u64 = declared.iter().map(|declared| max_bytes(declared)).sum();
    let mut candidates: Vec<usize> = (0..declared.len())
        .filter(|at| !key.contains(at) && declared[*at].starts_with("var"))
        .filter(|at| page_bytes(*at, &declared[*at]) > MOVED_BYTES)
        .collect();
    candidates.sort_by_key(|at| max_bytes(&declared[*at]));
    while in_page > PAGE_ROW_BYTES
        && let Some(index) = candidates.pop()
    {
        let old = &declared[index];
        in_page -= page_bytes(index, old) - MOVED_BYTES;
        let base = types::base(old);
        let rest = old.split_once(')').map_or("", |(_, rest)| rest);
        let growth = SHORTEST_MOVABLE - max_bytes(old);
        declared[index] = if in_row + growth <= ROW_BYTES {
            in_row += growth;
            format!("{base}({}){rest}", SHORTEST_MOVABLE.div_ceil(character_bytes(old)))
        } else if base == "varchar" {
            format!("text{rest}")
        } else {
            "blob".to_owned()
        };
    }
}

fn is_string(declared: &str) -> bool {
    matches!(types::base(declared), "char" | "varchar" | "varbinary")
}

/// A type of any length counts as the shortest that can move. For the rarer small types this is an upper bound.
fn max_bytes(declared: &str) -> u64 {
    let size = declared.split(['(', ',', ')']).nth(1).and_then(|size| size.parse::<u64>().ok()).unwrap_or(1);
    match types::base(declared) {
        "tinyint" | "year" => 1,
        "smallint" | "enum" => 2,
        "mediumint" | "date" => 3,
        "int" | "float" | "inet4" => 4,
        "bigint" | "double" | "bit" | "set" | "time" | "datetime" | "timestamp" => 8,
        "uuid" | "inet6" => 16,
        "decimal" => size / 2 + 2,
        "char" | "varchar" | "binary" | "varbinary" => size * character_bytes(declared),
        _ => SHORTEST_MOVABLE,
    }
}

/// A text column that names no character set has the table's, which is then utf8mb4.
fn character_bytes(declared: &str) -> u64 {
    if types::base(declared).ends_with("binary") {
        return 1;
    }
    let named = types::split_collation(declared).1.or_else(|| Some(declared.split_once("CHARACTER SET ")?.1));
    match named.unwrap_or("utf8mb4").split(['_', ' ']).next() {
        Some("utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030") => 4,
        Some("utf8mb3" | "utf8" | "ujis" | "eucjpms") => 3,
        Some("ucs2" | "gbk" | "gb2312" | "big5" | "sjis" | "cp932" | "euckr") => 2,
        _ => 1,
    }
}
