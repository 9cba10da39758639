//! The tasks of a flow, and what each waits for. Whatever cannot be right is refused here, before anything runs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::connector::parse_duration;
use crate::error::{Error, Result};
use crate::runner::TaskOutline;
use crate::syntax::Setting;

const OPTIONS: [&str; 3] = ["retries", "retry_delay", "timeout"];
const MAX_RETRIES: u32 = 1000;
const DEFAULT_RETRY_DELAY: Duration = Duration::from_secs(10);

pub struct Graph {
    /// In the script's order.
    pub nodes: Vec<Arc<Node>>,
    /// Every task comes after those that it waits for.
    pub order: Vec<usize>,
    /// For each task, all that it waits for, directly or not.
    pub upstream: Vec<BTreeSet<usize>>,
    pub warnings: Vec<String>,
}

pub struct Node {
    pub task: TaskOutline,
    pub after: BTreeSet<usize>,
    pub retries: u32,
    pub retry_delay: Duration,
    /// The limit for each attempt.
    pub timeout: Option<Duration>,
}

impl Graph {
    pub fn new(tasks: &[TaskOutline]) -> Result<Self> {
        let nodes = (0..tasks.len()).map(|at| Node::new(tasks, at).map(Arc::new)).collect::<Result<Vec<_>>>()?;
        let order = order(&nodes)?;
        let mut upstream = vec![BTreeSet::new(); nodes.len()];
        for &at in &order {
            let after = &nodes[at].after;
            upstream[at] = after.iter().flat_map(|before| &upstream[*before]).chain(after).copied().collect();
        }
        let mut graph = Self { nodes, order, upstream, warnings: Vec::new() };
        graph.check_removals()?;
        Ok(graph)
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        find(self.nodes.iter().map(|node| node.name()), name)
    }

    /// A delete must select the same rows as the copy. So it must not run beside the copy, or read a later clock.
    fn check_removals(&mut self) -> Result<()> {
        for (at, remover) in self.nodes.iter().enumerate() {
            for (other, copier) in self.nodes.iter().enumerate() {
                for (removal, table) in remover.task.removals_from_source_of(&copier.task) {
                    let text = removal.text;
                    let remover = remover.name();
                    let copier = copier.name();
                    if at != other && !self.upstream[at].contains(&other) && !self.upstream[other].contains(&at) {
                        return Err(Error::usage(format_args!(
                            "task {remover} could remove rows from {table} before task {copier} has copied them"
                        ))
                        .with_hint(format_args!("put {copier} in the AFTER of {remover}"))
                        .at(text.position().place()));
                    }
                    self.warnings.extend(removal.server_clock().map(|clock| {
                        format!(
                            "{}:{}: {clock} is the server's clock here, so this can remove rows that task {copier} \
                             did not copy; put the time in a LET",
                            text.file(),
                            text.line()
                        )
                    }));
                }
            }
        }
        self.warnings.dedup();
        Ok(())
    }
}

impl Node {
    fn new(tasks: &[TaskOutline], at: usize) -> Result<Self> {
        let task = &tasks[at];
        let names = || tasks.iter().map(TaskOutline::name);
        let refuse = |why: String| Err(Error::usage(why).at(task.head.name.position.place()));
        if find(names(), task.name())? != at {
            return refuse(format!("there is already a task named {}", task.name()));
        } else if task.name().is_empty() || task.name().eq_ignore_ascii_case("START") {
            return refuse(format!("a task cannot be named '{}'", task.name()));
        }
        let after = match &task.head.after {
            None => at.checked_sub(1).into_iter().collect(),
            Some(after) => after
                .iter()
                .map(|name| find(names(), &name.text).map_err(|error| error.at(name.position.place())))
                .collect::<Result<_>>()?,
        };
        let mut node = Self { task: task.clone(), after, retries: 0, retry_delay: DEFAULT_RETRY_DELAY, timeout: None };
        for (index, option) in task.head.options.iter().enumerate() {
            let place = option.position.place();
            if task.head.options[..index].iter().any(|earlier| earlier.name == option.name) {
                return Err(Error::usage(format_args!("option {} is given twice", option.name)).at(place));
            }
            node.set(option).map_err(|error| error.at(place))?;
        }
        Ok(node)
    }

    pub fn name(&self) -> &str {
        self.task.name()
    }

    fn set(&mut self, Setting { name, value, .. }: &Setting) -> Result<()> {
        let refuse = |why: String| Error::usage(format_args!("option {name}: {why}"));
        match name.as_str() {
            "retries" => {
                let count = value.trim().parse().ok().filter(|count| *count <= MAX_RETRIES);
                self.retries =
                    count.ok_or_else(|| refuse(format!("'{value}' is not a whole number from 0 to {MAX_RETRIES}")))?;
            }
            "retry_delay" => self.retry_delay = parse_duration(value).map_err(refuse)?,
            "timeout" => match parse_duration(value).map_err(refuse)? {
                Duration::ZERO => return Err(refuse("it must be above zero; leave it out for no limit".to_owned())),
                timeout => self.timeout = Some(timeout),
            },
            _ => {
                return Err(Error::usage(format_args!("a task has no option {name}"))
                    .with_hint(format_args!("its options are {}", OPTIONS.join(", ")))
                    .suggesting(name, OPTIONS));
            }
        }
        Ok(())
    }
}

/// Task names ignore letter case.
fn find<'a>(names: impl Iterator<Item = &'a str> + Clone, name: &str) -> Result<usize> {
    let wanted = name.to_lowercase();
    let found = names.clone().position(|other| other.to_lowercase() == wanted);
    found.ok_or_else(|| Error::usage(format_args!("there is no task named {name}")).suggesting(name, names))
}

/// A topological order, as near to the script's order as the waits allow.
fn order(nodes: &[Arc<Node>]) -> Result<Vec<usize>> {
    let mut order = Vec::new();
    let mut left: BTreeSet<_> = (0..nodes.len()).collect();
    while let Some(ready) = left.iter().copied().find(|at| nodes[*at].after.is_disjoint(&left)) {
        left.remove(&ready);
        order.push(ready);
    }
    // Each task that is left waits for another that is left, so following the waits must find a cycle.
    let mut path = Vec::new();
    let mut next = left.first().copied();
    while let Some(at) = next {
        if let Some(start) = path.iter().position(|seen| *seen == at) {
            let cycle: Vec<_> = path[start..].iter().chain([&at]).map(|at| nodes[*at].name()).collect();
            return Err(Error::usage(format_args!("these tasks wait in a cycle: {}", cycle.join(" after ")))
                .with_hint("a task without AFTER waits for the one above it, and AFTER START waits for none")
                .at(nodes[at].task.place()));
        }
        path.push(at);
        next = nodes[at].after.intersection(&left).next().copied();
    }
    Ok(order)
}
