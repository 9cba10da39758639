//! The file that `leftovers` names: the source's text of everything that was left out.

use crate::connector::model::{Finding, Outcome};
use crate::error::{Error, Result};
use crate::plan::DatabaseCopy;
use crate::syntax::mask_passwords;

pub fn write(plan: &DatabaseCopy, findings: &[Finding]) -> Result<()> {
    let Some(path) = &plan.options.database.leftovers else { return Ok(()) };
    let comment = |text: &str| format!("-- {}\n", text.replace(char::is_control, " "));
    let mut script = comment(&format!(
        "What the copy of {} to {} left out, as the source spells it.",
        plan.source, plan.destination
    ));
    for finding in findings.iter().filter(|finding| finding.outcome == Outcome::LeftOut) {
        let table =
            finding.table.as_ref().filter(|table| **table != finding.object).map(|table| format!(" of {table}"));
        script += "\n";
        script +=
            &comment(&format!("{} {}{}: {}", finding.kind, finding.object, table.unwrap_or_default(), finding.reason));
        match finding.text.as_deref().map(mask_passwords) {
            Some(text) if text.starts_with("CREATE ") || text.starts_with("SET ") || text.starts_with("ALTER ") => {
                script += &format!("{text};\n")
            }
            // A default, a check or a comment is no statement.
            Some(text) => script.extend(text.lines().map(comment)),
            None => {}
        }
    }
    std::fs::write(path, script).map_err(|error| Error::failed(format_args!("leftovers {}: {error}", path.display())))
}
