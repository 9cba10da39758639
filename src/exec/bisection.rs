//! Finds the rows that a server refuses, by halving each refused write until it is a single row.

use std::ops::Range;

/// The parts of a batch that are still to be written, in order.
pub struct Bisection {
    /// The next part is the last.
    waiting: Vec<Range<usize>>,
}

impl Bisection {
    /// Halving writes rows twice. Where a failed write can neither be undone nor repeated, each row has to go alone.
    pub fn new(rows: usize, can_write_twice: bool) -> Self {
        let size = if can_write_twice { rows.max(1) } else { 1 };
        Self { waiting: (0..rows).step_by(size).map(|start| start..start + size).rev().collect() }
    }

    pub fn next_part(&mut self) -> Option<Range<usize>> {
        self.waiting.pop()
    }

    /// Takes back a part that was refused. Returns the refused row if the part was a single row.
    pub fn refused(&mut self, part: Range<usize>) -> Option<usize> {
        if part.len() == 1 {
            return Some(part.start);
        }
        let middle = part.start + part.len().div_ceil(2);
        self.waiting.push(middle..part.end);
        self.waiting.push(part.start..middle);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_written_or_refused_once_and_in_order() {
        for (rows, bad) in [(0, &[][..]), (1, &[0]), (7, &[]), (7, &[0, 6]), (100, &[49, 50, 99])] {
            for can_write_twice in [true, false] {
                let mut bisection = Bisection::new(rows, can_write_twice);
                let mut written = Vec::new();
                let mut refused = Vec::new();
                while let Some(part) = bisection.next_part() {
                    assert!(can_write_twice || part.len() == 1);
                    if bad.iter().any(|row| part.contains(row)) {
                        refused.extend(bisection.refused(part));
                    } else {
                        written.extend(part);
                    }
                }
                assert_eq!(refused, bad);
                assert_eq!(written, Vec::from_iter((0..rows).filter(|row| !bad.contains(row))));
            }
        }
    }
}
