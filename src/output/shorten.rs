//! Cuts long values short, so that one document does not fill a terminal.

use std::fmt::Write;

const MAX_CHARS: usize = 500;

/// The default one leaves every value whole.
#[derive(Clone, Copy, Default)]
pub struct Shortener {
    is_on: bool,
    cut_values: u64,
}

impl Shortener {
    pub fn on() -> Self {
        Self { is_on: true, cut_values: 0 }
    }

    pub fn shorten(&mut self, mut text: String) -> String {
        if self.is_on
            && let Some((end, _)) = text.char_indices().nth(MAX_CHARS)
        {
            let left_out = text[end..].chars().count();
            text = format!("{}… [{left_out} more character{}]", &text[..end], if left_out == 1 { "" } else { "s" });
            self.cut_values += 1;
        }
        text
    }

    pub fn write_note(&self, out: &mut String) {
        let count = self.cut_values;
        if count > 0 {
            let values = if count == 1 { "value" } else { "values" };
            let _ =
                writeln!(out, "({count} long {values} cut short; \\G, \\x or --format vertical shows whole values)");
        }
    }
}
