//! Cuts a statement into exactly as many splits as were asked for.

use std::num::NonZeroU64;

use super::{Range, Split};
use crate::error::{Error, Result};
use crate::plan::{KeyRanges, Options, ServerRead, Splits, Verification};
use crate::value::{Batch, Type};

pub async fn transfer(source: &ServerRead, options: &Options, count: u32) -> Result<Vec<Split>> {
    let predicates = match Splits::plan(source, &options.split_by, count.into()).await? {
        Splits::Keys(ranges) => predicates(&ranges, source, &bounds(&ranges, source, count).await?)?,
        Splits::Fixed(predicates) => predicates,
        Splits::Single(_) if count == 1 => return Ok(assign([Range::default()], count)),
        Splits::Single(why) => return Err(Error::usage(format_args!("this query cannot be split, because {why}"))),
    };
    Ok(assign(predicates.into_iter().map(|predicate| Range { predicate: Some(predicate), ..Range::default() }), count))
}

pub async fn verification(plan: &Verification, sides: [&ServerRead; 2], count: u32) -> Result<Vec<Split>> {
    let Some([left, right]) = common_ranges(plan, sides, count).await? else {
        let share =
            |number| Range { share: NonZeroU64::new(count.into()).map(|count| (number, count)), ..Range::default() };
        return Ok(assign((0..count.into()).map(share), count));
    };
    let range = |(left, right)| Range { predicate: Some(left), right_predicate: Some(right), share: None };
    Ok(assign(left.into_iter().zip(right).map(range), count))
}

/// Predicates that put each key in the same range on both sides. Two servers agree on the order of integers, and on
/// the tokens of one partition key, but not on the order of text.
async fn common_ranges(plan: &Verification, sides: [&ServerRead; 2], count: u32) -> Result<Option<[Vec<String>; 2]>> {
    let mut cuts = Vec::new();
    for (side, read) in plan.sides.iter().zip(sides) {
        let Some((table, origins)) = read.table.as_ref().zip(read.origins()) else { return Ok(None) };
        // The columns that the side is cut by, as positions among the compared ones.
        let cut_by = match table.partition_key_len {
            0 => plan.key.first().map(|first| vec![*first]),
            len => table.primary_key[..len]
                .iter()
                .map(|key| side.order.iter().position(|at| origins[*at] == Some(*key)))
                .collect(),
        };
        let is_in_key = |cut_by: &Vec<usize>| plan.key.is_empty() || cut_by.iter().all(|at| plan.key.contains(at));
        let Some(cut_by) = cut_by.filter(is_in_key) else { return Ok(None) };
        let Some(columns) = cut_by.iter().map(|at| origins[side.order[*at]]).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let mut split_by = Vec::new();
        if read.link.capabilities().key_ranges {
            split_by.extend(table.column_names(&columns).into_iter().map(str::to_owned));
        }
        let types: Vec<_> = columns.iter().map(|index| table.columns[*index].column.native.clone()).collect();
        cuts.push((Splits::plan(read, &split_by, count.into()).await?, cut_by, types));
    }
    let is_integer = |ranges: &KeyRanges| ranges.columns.iter().all(|column| matches!(column.ty, Type::Int { .. }));
    match cuts.as_slice() {
        [(Splits::Fixed(left), left_by, left_types), (Splits::Fixed(right), right_by, right_types)]
            if (left, left_by, left_types) == (right, right_by, right_types) =>
        {
            Ok(Some([left.clone(), right.clone()]))
        }
        [(Splits::Keys(left), ..), (Splits::Keys(right), ..)] if is_integer(left) && is_integer(right) => {
            let bounds = bounds(left, sides[0], count).await?;
            Ok(Some([predicates(left, sides[0], &bounds)?, predicates(right, sides[1], &bounds)?]))
        }
        _ => Ok(None),
    }
}

/// Finds up to `count - 1` keys, with about equally many rows between them.
async fn bounds(ranges: &KeyRanges, source: &ServerRead, count: u32) -> Result<Vec<Batch>> {
    let total = source.link.main().await?.count(&ranges.all_keys()).await?;
    let rows = total.div_ceil(count.into()).max(1);
    let mut bounds = Vec::new();
    let mut after = None;
    while bounds.len() + 1 < count as usize {
        let Some(key) = ranges.find_key(after.as_deref(), rows).await? else { break };
        after = Some(ranges.bound(&key, 0)?);
        bounds.push(key);
    }
    Ok(bounds)
}

/// The first and the last range are open, so that rows which arrive after planning belong to one too.
fn predicates(ranges: &KeyRanges, source: &ServerRead, bounds: &[Batch]) -> Result<Vec<String>> {
    let bounds = bounds.iter().map(|key| ranges.bound(key, 0)).collect::<Result<Vec<_>>>()?;
    let bound = |at: usize| bounds.get(at).map(Vec::as_slice);
    let mut predicates: Vec<_> =
        (0..=bounds.len()).map(|at| ranges.predicate(at.checked_sub(1).and_then(bound), bound(at))).collect();
    if let Some(null_keys) = ranges.null_keys() {
        predicates[0] = source.link.renderer().any_of(&[predicates[0].clone(), null_keys]);
    }
    Ok(predicates)
}

/// Gives the ranges to the splits in turn.
fn assign(ranges: impl IntoIterator<Item = Range>, count: u32) -> Vec<Split> {
    let mut splits: Vec<_> = (0..count).map(|_| Split::default()).collect();
    for (range, number) in ranges.into_iter().zip((0..count as usize).cycle()) {
        splits[number].ranges.push(range);
    }
    splits
}
