//! `EXCEPT ALL` and `INTERSECT ALL`, in which each row of one side matches at most one of the other.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::{Distinct, Join, JoinType, LogicalPlan};

use super::{columns, numbered, project};
use crate::query::walk::rewrite_plan_up;

/// DataFusion plans both as a join that ignores repeats. Numbering the repeats on each side makes every row distinct.
pub fn count_repeats(plan: LogicalPlan) -> Result<LogicalPlan> {
    rewrite_plan_up(plan, &mut |plan| match plan {
        LogicalPlan::Join(join) if is_multiset_operation(&join) => {
            let kept = columns(&join.left);
            let (left_keys, right_keys) = join.on.iter().cloned().unzip();
            let (left, left_number) = numbered(Arc::unwrap_or_clone(join.left), left_keys, Vec::new())?;
            let (right, right_number) = numbered(Arc::unwrap_or_clone(join.right), right_keys, Vec::new())?;
            let on = [join.on, vec![(left_number, right_number)]].concat();
            let Join { filter, join_type, join_constraint, null_equality, .. } = join;
            let join =
                Join::try_new(left.into(), right.into(), on, filter, join_type, join_constraint, null_equality, false)?;
            project(LogicalPlan::Join(join), kept).map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    })
}

/// Before the optimizer runs, only a set operation makes a join in which NULL equals NULL.
fn is_multiset_operation(join: &Join) -> bool {
    join.null_equality == NullEquality::NullEqualsNull
        && matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_)))
}
