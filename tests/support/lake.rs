//! A place for Parquet tables: a folder, or a prefix on MinIO. Its files are read by pyarrow, and never by xdb.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::engine::{pyarrow_python, required};

/// The keys of the store that `scripts/dev/servers` starts. With keys, no client looks for an instance's metadata.
pub const STORE_KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "xdb-tests"), ("AWS_SECRET_ACCESS_KEY", "xdb-secret-key")];

pub struct Lake {
    url: String,
    root: String,
    /// It is empty for a folder.
    pub endpoint: String,
    python: String,
    _folder: Option<TempDir>,
}

impl Lake {
    pub fn folder() -> Option<Self> {
        let folder = TempDir::new().unwrap();
        let root = folder.path().join("lake").display().to_string();
        Some(Self {
            url: format!("parquet:{root}"),
            root,
            endpoint: String::new(),
            python: pyarrow_python()?,
            _folder: Some(folder),
        })
    }

    pub fn bucket() -> Option<Self> {
        let (endpoint, root) = (required("XDB_TEST_MINIO")?, format!("xdb/test-{:016x}", fastrand::u64(..)));
        let mut lake = Self { url: String::new(), root, endpoint, python: pyarrow_python()?, _folder: None };
        lake.url = lake.through(&lake.endpoint);
        Some(lake)
    }

    pub fn both() -> impl Iterator<Item = Self> {
        [Self::folder, Self::bucket].into_iter().filter_map(|new| new())
    }

    /// The bucket's URL at another address, such as a proxy's.
    pub fn through(&self, endpoint: &str) -> String {
        format!("s3://{}?region=us-east-1&endpoint={}", self.root, endpoint.split('?').next().unwrap())
    }

    /// Only for a folder.
    pub fn path(&self, name: &str) -> PathBuf {
        PathBuf::from(&self.root).join(name)
    }

    /// Each table is such as `shop/orders:id,note`. Returns each one's rows, sorted, with `|` between the cells.
    pub fn tables<const N: usize>(&self, tables: [&str; N]) -> [Vec<String>; N] {
        let mut command = Command::new(&self.python);
        command.args(["-c", include_str!("read_parquet.py"), &self.root, &self.endpoint]).args(tables);
        let output = command.env_clear().envs(STORE_KEYS).env("AWS_EC2_METADATA_DISABLED", "true").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let lines = String::from_utf8(output.stdout).unwrap();
        tables.map(|table| {
            let start = format!("{}\t", table.split(':').next().unwrap());
            let mut rows: Vec<_> =
                lines.lines().filter_map(|line| line.strip_prefix(&start)).map(str::to_owned).collect();
            rows.sort();
            rows
        })
    }

    pub fn rows(&self, table: &str) -> Vec<String> {
        self.tables([table]).concat()
    }

    /// Lists every object in a table's folder.
    pub fn objects(&self, table: &str) -> Vec<String> {
        self.rows(&format!("{table}:"))
    }

    pub fn files(&self, table: &str) -> Vec<String> {
        self.objects(table).into_iter().filter(|name| name.ends_with(".parquet")).collect()
    }
}

impl AsRef<str> for Lake {
    fn as_ref(&self) -> &str {
        &self.url
    }
}
