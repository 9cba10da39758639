//! A physical plan as lines of text.

use std::time::Duration;

use datafusion::physical_plan::{ExecutionPlan, displayable};

/// Operators that only move batches between threads.
const HIDDEN_OPERATORS: [&str; 3] = ["CooperativeExec", "RepartitionExec", "CoalescePartitionsExec"];

pub fn lines(plan: &dyn ExecutionPlan, with_metrics: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let mut pending = vec![(plan, 0)];
    while let Some((operator, mut depth)) = pending.pop() {
        if !HIDDEN_OPERATORS.contains(&operator.name()) {
            let mut text = displayable(operator).one_line().to_string();
            if is_built_in(operator) {
                text = text.replacen("Exec", "", 1);
            }
            let metrics = if with_metrics { metrics(operator) } else { None };
            lines.push(format!("{}{}{}", "  ".repeat(depth), text.trim_end(), metrics.unwrap_or_default()));
            depth += 1;
        }
        pending.extend(operator.children().into_iter().rev().map(|child| (child.as_ref(), depth)));
    }
    lines
}

fn is_built_in(operator: &dyn ExecutionPlan) -> bool {
    operator.name().contains("Exec")
}

fn metrics(operator: &dyn ExecutionPlan) -> Option<String> {
    let metrics = operator.metrics()?;
    let time = Duration::from_nanos(metrics.elapsed_compute().unwrap_or(0) as u64);
    let spilled = metrics.spilled_bytes().filter(|bytes| *bytes > 0);
    let spilled = spilled.map(|bytes| format!(", spilled={}", bytesize::ByteSize(bytes as u64))).unwrap_or_default();
    Some(format!(" (rows={}, time={time:.1?}{spilled})", metrics.output_rows()?))
}
