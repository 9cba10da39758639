//! A flow as text: its graph before a dry run, and the table of its tasks after a real one.

use humantime::format_duration;
use unicode_width::UnicodeWidthStr;

use super::graph::{Graph, Node};
use crate::journal::TaskRecord;
use crate::session::grouped;

/// A tree, in which each task hangs under the last one that it waits for.
pub fn graph(graph: &Graph) -> String {
    let parent = |at: usize| graph.order.iter().rev().copied().find(|before| graph.nodes[at].after.contains(before));
    let parents: Vec<_> = (0..graph.nodes.len()).map(parent).collect();
    let mut text = "START\n".to_owned();
    let mut pending = Vec::new();
    let mut current = None;
    let mut indent = String::new();
    loop {
        let children = (0..parents.len()).rev().filter(|at| parents[*at] == current);
        pending.extend(children.enumerate().map(|(from_end, at)| (at, indent.clone(), from_end == 0)));
        let Some((at, above, is_last)) = pending.pop() else { return text };
        let (branch, below) = if is_last { ("└─▶", "    ") } else { ("├─▶", "│   ") };
        let node = &graph.nodes[at];
        let others = node.after.iter().filter(|before| Some(**before) != parents[at]);
        let notes = notes(node, others.map(|before| graph.nodes[*before].name()).collect());
        text += &format!("{above}{branch} {}{notes}\n", node.name());
        current = Some(at);
        indent = above + below;
    }
}

fn notes(node: &Node, also_after: Vec<&str>) -> String {
    let head = &node.task.head;
    let on = head.on.as_ref().map(|(link, database)| match database {
        Some(database) => format!("on {}.{}", link.text, database.text),
        None => format!("on {}", link.text),
    });
    let notes = [
        (!also_after.is_empty()).then(|| format!("also after {}", also_after.join(", "))),
        on,
        head.when.as_ref().map(|_| "with a WHEN".to_owned()),
        (node.retries > 0).then(|| format!("retries {}, {} apart", node.retries, format_duration(node.retry_delay))),
        node.timeout.map(|timeout| format!("timeout {}", format_duration(timeout))),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    if notes.is_empty() { String::new() } else { format!("  ({})", notes.join("; ")) }
}

/// The lines of a table of tasks, with words aligned left and numbers aligned right.
pub fn table(tasks: &[TaskRecord]) -> Vec<String> {
    let row = |TaskRecord { name, status, attempts, counts, seconds, .. }: &TaskRecord| {
        let [written, rejected, deleted] =
            [counts.rows_written, counts.rows_rejected, counts.rows_deleted].map(grouped);
        [name.clone(), status.name(), attempts.to_string(), written, rejected, deleted, format!("{seconds:.2}")]
    };
    let header = ["task", "status", "attempts", "written", "rejected", "deleted", "seconds"].map(str::to_owned);
    let rows: Vec<_> = [header].into_iter().chain(tasks.iter().map(row)).collect();
    let widths: [usize; 7] = std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or_default());
    let pad = |(at, cell): (usize, &String)| {
        let gap = " ".repeat(widths[at] - cell.width());
        if at < 2 { format!("{cell}{gap}") } else { format!("{gap}{cell}") }
    };
    rows.iter().map(|row| row.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ")).collect()
}
