//! Cuts a scan into ranges of the token ring.

use super::dialect::DIALECT;
use crate::connector::{NativeSplits, Table};
use crate::syntax::Select;

const MAX_RANGES: usize = 1 << 20;

pub fn splits(select: &Select, table: &Table, partitioner: &str, count: usize) -> NativeSplits {
    let key = table.column_names(&table.primary_key[..table.partition_key_len]);
    if select.condition_calls("token") {
        return NativeSplits::Single("the query already restricts token()".to_owned());
    }
    if select.pinned_columns().iter().any(|name| key.contains(&DIALECT.resolve(name).as_str())) {
        return NativeSplits::Single("the query already restricts the partition key".to_owned());
    }
    match predicates(&format!("token({})", DIALECT.quote_names(key)), partitioner, count) {
        Some(predicates) => NativeSplits::Predicates(predicates),
        None => NativeSplits::Single(format!("the tokens of {partitioner} cannot be cut into even ranges")),
    }
}

/// The ring's lowest token belongs to no key. The last range is left open.
fn predicates(token: &str, partitioner: &str, count: usize) -> Option<Vec<String>> {
    let (lowest, span): (i128, u128) = match partitioner.rsplit('.').next()? {
        "Murmur3Partitioner" => (i64::MIN.into(), 1 << 64),
        "RandomPartitioner" => (-1, 1 << 127),
        _ => return None,
    };
    let count = count.clamp(1, MAX_RANGES) as u128;
    let bound = |index: u128| lowest + (span / count * index) as i128;
    let range = |index: u128| match index + 1 {
        next if next < count => format!("{token} > {} AND {token} <= {}", bound(index), bound(next)),
        _ => format!("{token} > {}", bound(index)),
    };
    // Ranges that are copied at the same time lie far apart, so they meet different nodes and memtable shards.
    let mut order: Vec<u128> = (0..count).collect();
    order.sort_by_key(|index| index.reverse_bits());
    Some(order.into_iter().map(range).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_meet_and_cover_the_ring() {
        let murmur = predicates("t", "org.apache.cassandra.dht.Murmur3Partitioner", 2).unwrap();
        assert_eq!(murmur, ["t > -9223372036854775808 AND t <= 0", "t > 0"]);
        let half = (1_u128 << 126) - 1;
        let random = predicates("t", "org.apache.cassandra.dht.RandomPartitioner", 2).unwrap();
        assert_eq!(random, [format!("t > -1 AND t <= {half}"), format!("t > {half}")]);
        assert_eq!(predicates("t", "org.apache.cassandra.dht.ByteOrderedPartitioner", 2), None);
    }

    #[test]
    fn ranges_that_follow_each_other_lie_apart() {
        let quarters = predicates("t", "org.apache.cassandra.dht.Murmur3Partitioner", 4).unwrap();
        let (lowest, quarter) = (i64::MIN, 1_i64 << 62);
        let expected = [
            format!("t > {lowest} AND t <= -{quarter}"),
            format!("t > 0 AND t <= {quarter}"),
            format!("t > -{quarter} AND t <= 0"),
            format!("t > {quarter}"),
        ];
        assert_eq!(quarters, expected);
    }
}
