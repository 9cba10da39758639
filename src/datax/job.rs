//! What a job does, in the terms of a script. Reading it refuses whatever cannot be run.

use super::json::{Document, Node};
use super::setting::Setting;
use super::sql::{Options, Prelude, Sql};
use super::{Parameters, cassandra, relational, setting, stream, text_file, transformers};
use crate::connector::Secret;
use crate::error::{Error, Result};
use crate::syntax::Dialect;

pub struct Job {
    /// The file's path, as it was given.
    pub(super) name: String,
    pub warnings: Vec<String>,
    pub(super) setting: Setting,
    pub(super) prelude: Prelude,
    pub(super) reader: Reader,
    pub(super) writer: Writer,
    /// The `transform` option, as a literal.
    pub(super) transform: Option<String>,
    pub(super) has_transformers: bool,
    /// Where rejected rows go, unless `--var` says otherwise.
    pub(super) reject_stem: String,
}

#[derive(Clone)]
pub(super) struct Link {
    pub name: String,
    pub path: String,
    pub dialect: Dialect,
    /// The first one is used.
    pub addresses: Vec<Address>,
    /// The environment variable that the script reads the password from, and the password.
    pub password: Option<(&'static str, Secret)>,
    pub session: Vec<Sql>,
    /// Queries that give 0 on a server that is fit to be read.
    pub health_checks: Vec<Sql>,
}

#[derive(Clone, Default)]
pub(super) struct Address {
    pub url: String,
    pub options: Options,
    /// What the URL asks to be set in each session.
    pub session: Option<Sql>,
}

#[derive(Default)]
pub(super) struct Reader {
    pub links: Vec<Link>,
    pub reads: Vec<Read>,
    pub steps: Vec<String>,
    pub options: Options,
    pub coercions: Vec<&'static str>,
    /// A row can be dirty before it gets to the writer.
    pub may_reject_rows: bool,
}

pub(super) struct Read {
    /// An index into the reader's links.
    pub link: Option<usize>,
    pub query: Sql,
    pub channels: u64,
    pub split_by: Option<String>,
}

#[derive(Default)]
pub(super) struct Writer {
    pub path: String,
    pub links: Vec<Link>,
    /// There is one target for all the reads, or one for each read.
    pub targets: Vec<Target>,
    pub steps: Vec<String>,
    pub options: Options,
    pub coercions: Vec<&'static str>,
    /// A row that does not fit fails the job, whatever the error limit.
    pub is_strict: bool,
}

pub(super) enum Target {
    Table(Table),
    /// `path` is a literal.
    File {
        path: String,
        options: Options,
    },
}

#[derive(Default)]
pub(super) struct Table {
    /// An index into the writer's links.
    pub link: usize,
    /// The statement's text before and after the query.
    pub head: String,
    pub tail: String,
    /// A variable that `head` uses, and the expression that finds it on the server.
    pub lookup: Option<(String, String)>,
    pub before: Vec<Sql>,
    pub after: Vec<Sql>,
}

impl Job {
    pub fn read(name: &str, text: &str, parameters: &Parameters) -> Result<Self> {
        let (text, unset) = parameters.fill(text);
        let unset = unset.iter().map(|variable| format!("{variable} has no value from -p, and stays as it is written"));
        let job = Document::parse(&text).and_then(|document| {
            let job = Self::from_json(name, &document.root())?;
            Ok(Self { warnings: unset.chain(document.warnings()).collect(), ..job })
        });
        job.map_err(|error| error.context(name))
    }

    fn from_json(name: &str, root: &Node) -> Result<Self> {
        let content = first_content(&root.get("job").required()?)?;
        let reader = content.get("reader").required()?;
        let writer = content.get("writer").required()?;
        let reader_kind = plugin(&reader, "reader")?;
        let writer_kind = plugin(&writer, "writer")?;
        let transformers = transformers::steps(&content.get("transformer"))?;
        let setting = Setting::read(root)?;
        let mut prelude =
            Prelude { backslashes_may_escape: reader_kind == "mysql" || writer_kind == "mysql", ..Prelude::default() };
        let from = reader.get("parameter").required()?;
        let to = writer.get("parameter");
        let can_split = !matches!(writer_kind, "stream" | "txtfile");
        let channels = setting.channels;
        let reader = match reader_kind {
            "stream" => stream::reader(&from, channels, relational::table_count(&to)?, &setting, &mut prelude)?,
            "txtfile" => text_file::reader(&from, &mut prelude)?,
            "cassandra" => cassandra::reader(&from, channels)?,
            kind => relational::reader(&from, kind, channels, can_split)?,
        };
        let reads = reader.reads.len();
        let writer = match writer_kind {
            "stream" => stream::writer(&to, reads, &mut prelude)?,
            "txtfile" => text_file::writer(&to, reads, &mut prelude)?,
            "cassandra" => cassandra::writer(&to)?,
            kind => relational::writer(&to, kind, reads)?,
        };
        if reader_kind == "txtfile" && writer_kind == "txtfile" {
            text_file::refuse_truncating_input(&from, &to)?;
        }
        let writer = Writer { path: to.path.clone(), ..writer };
        let steps = [setting.steps(), reader.steps.clone(), transformers.clone(), writer.steps.clone()].concat();
        let transform = (!steps.is_empty()).then(|| prelude.literal(&steps.join(", ")));
        let reject_stem = std::path::Path::new(name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            name: name.to_owned(),
            warnings: Vec::new(),
            setting,
            prelude,
            reader,
            writer,
            transform,
            has_transformers: !transformers.is_empty(),
            reject_stem,
        })
    }

    pub(super) fn links(&self) -> impl Iterator<Item = &Link> {
        self.reader.links.iter().chain(&self.writer.links)
    }

    /// Whether a dirty row can be set aside.
    pub(super) fn allows_dirty_rows(&self) -> bool {
        let can_be_dirty = !self.writer.is_strict || self.reader.may_reject_rows || self.has_transformers;
        can_be_dirty && self.setting.error_limit != setting::ErrorLimit::Rows(0)
    }
}

/// DataX runs only the first entry.
fn first_content<'a>(job: &Node<'a>) -> Result<Node<'a>> {
    let mut entries = job.get("content").required()?.items();
    for extra in entries.split_off(1) {
        extra.ignore("this entry does not run, as in DataX; give it a job of its own");
    }
    Ok(entries.remove(0))
}

fn plugin(node: &Node, side: &str) -> Result<&'static str> {
    const KINDS: [&str; 5] = ["stream", "mysql", "postgresql", "cassandra", "txtfile"];
    let node = node.get("name");
    let name = node.required_text()?;
    KINDS.into_iter().find(|kind| name.strip_suffix(side) == Some(kind)).ok_or_else(|| -> Error {
        let known = KINDS.map(|kind| format!("{kind}{side}")).join(", ");
        node.error(format_args!("the plugin {name} is not supported"))
            .with_hint(format_args!("the {side}s are {known}"))
    })
}
