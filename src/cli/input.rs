//! The scripts that the command line names, and whether each is a template or verbatim.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use clap::ArgMatches;

use super::args::{COMMAND_SCRIPT, Cli, Scripts};
use crate::error::{Error, Result};
use crate::front::files::{ScriptStream, name_of, script_file};
use crate::runner::JobName;
use crate::session::{Frontend, VerbatimScript};
use crate::syntax::{Script, check_dump_as_template, starts_like_dump};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// `--verbatim`.
    Verbatim,
    /// `--template`.
    Template,
    /// `xdb URL` with neither flag. A dump is verbatim, and any other script is a template.
    ByHeader,
    /// Every script is a template, but a dump gets a warning or is refused.
    Unstated,
}

impl Mode {
    pub fn of(cli: &Cli) -> Self {
        if cli.verbatim {
            Self::Verbatim
        } else if cli.scripts.template {
            Self::Template
        } else if cli.settings.url.is_some() {
            Self::ByHeader
        } else {
            Self::Unstated
        }
    }
}

enum Source<'a> {
    File(&'a Path),
    Command(&'a str),
}

enum Input {
    Template(Script),
    Verbatim(VerbatimScript),
}

pub struct Inputs {
    pub job: JobName,
    pub templates: Vec<Script>,
    /// Each has the number of templates that come before it.
    pub verbatim: Vec<(usize, VerbatimScript)>,
}

/// The scripts of `-f` and `-c` in the order given. With neither, standard input.
pub fn scripts(args: &Scripts, matches: &ArgMatches, mode: Mode, frontend: &dyn Frontend) -> Result<Inputs> {
    let mut job = JobName::default();
    let mut templates = Vec::new();
    let mut verbatim = Vec::new();
    for source in sources(args, matches) {
        match source.open(mode)? {
            Input::Template(script) => {
                if mode != Mode::Template
                    && let Some(warning) = check_dump_as_template(&script)?
                {
                    frontend.notice(&warning);
                }
                job.add_script(&script, source.path());
                templates.push(script);
            }
            Input::Verbatim(script) => {
                job.add_verbatim(&script.name, source.path());
                verbatim.push((templates.len(), script));
            }
        }
    }
    Ok(Inputs { job, templates, verbatim })
}

pub fn reads_standard_input(args: &Scripts, matches: &ArgMatches) -> bool {
    sources(args, matches).iter().any(|source| matches!(source, Source::File(_)) && source.path().is_none())
}

fn sources<'a>(args: &'a Scripts, matches: &ArgMatches) -> Vec<Source<'a>> {
    let places = |name| matches.indices_of(name).into_iter().flatten();
    let files = places("file").zip(args.file.iter().map(|path| Source::File(path)));
    let commands = places("command").zip(args.command.iter().map(|sql| Source::Command(sql)));
    let mut sources: Vec<_> = files.chain(commands).collect();
    if sources.is_empty() {
        return vec![Source::File(Path::new("-"))];
    }
    sources.sort_by_key(|(place, _)| *place);
    sources.into_iter().map(|(_, source)| source).collect()
}

impl Source<'_> {
    fn path(&self) -> Option<PathBuf> {
        match self {
            Self::File(path) if *path != Path::new("-") => Some(path.to_path_buf()),
            _ => None,
        }
    }

    fn open(&self, mode: Mode) -> Result<Input> {
        match *self {
            Self::Command(sql)
                if mode == Mode::Verbatim || (mode == Mode::ByHeader && starts_like_dump(sql.as_bytes())) =>
            {
                let bytes = Box::new(Cursor::new(sql.to_owned()));
                Ok(Input::Verbatim(VerbatimScript { name: COMMAND_SCRIPT.to_owned(), bytes }))
            }
            Self::Command(sql) => Script::new(COMMAND_SCRIPT, sql).map(Input::Template),
            Self::File(path) if matches!(mode, Mode::Template | Mode::Unstated) => {
                script_file(path).map(Input::Template)
            }
            Self::File(path) => {
                let mut stream = ScriptStream::open(path)?;
                if mode == Mode::Verbatim || stream.is_dump()? {
                    return Ok(Input::Verbatim(VerbatimScript { name: name_of(path), bytes: stream.into_bytes() }));
                }
                stream.into_script().map(Input::Template)
            }
        }
    }
}

pub fn refuse_resume(script: &VerbatimScript) -> Error {
    Error::usage(format_args!("--resume does not apply to {}, which runs as a verbatim script", script.name))
        .with_hint("load it again from its start, into an empty database if it does not drop its own tables")
}
