//! The scripts that the command line names.

use std::path::{Path, PathBuf};

use clap::ArgMatches;

use super::args::{COMMAND_SCRIPT, Scripts};
use crate::error::Result;
use crate::front::files::script_file;
use crate::syntax::Script;

/// The scripts of `-f` and `-c` in the order given, each with its path. With neither, standard input.
pub fn scripts(args: &Scripts, matches: &ArgMatches) -> Result<Vec<(Script, Option<PathBuf>)>> {
    let places = |name| matches.indices_of(name).into_iter().flatten();
    let files = places("file").zip(&args.file).map(|(place, path)| (place, script_file(path), Some(path.clone())));
    let commands =
        places("command").zip(&args.command).map(|(place, sql)| (place, Script::new(COMMAND_SCRIPT, sql), None));
    let mut scripts: Vec<_> = files.chain(commands).collect();
    if scripts.is_empty() {
        scripts.push((0, script_file(Path::new("-")), None));
    }
    scripts.sort_by_key(|(place, ..)| *place);
    scripts.into_iter().map(|(_, script, path)| Ok((script?, path))).collect()
}
