//! Tables as Parquet files, in a folder or under an S3 prefix.
//!
//! A table is the folder `database/table`. Its `_xdb` folder has the definition, and a marker for each piece of work that
//! is under way. The store only has to replace one object atomically, and to list what was written: nothing here rests on
//! conditional writes. `listing` says what the markers mean, and `writer` how writers keep out of each other's way.

mod cells;
mod column_type;
mod connection;
mod definition;
mod file_reader;
mod file_writer;
mod filter;
mod key_set;
mod listing;
mod location;
mod merge;
mod order;
mod partition;
mod renderer;
mod schemas;
mod segment;
mod statement;
mod store;
mod table;
mod writer;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OnceCell;

pub use self::definition::{FORMAT, from_json};
pub use self::listing::{Marker, MarkerKind};
pub use self::location::StoreLogin;
pub use self::segment::{DEFAULT_FILE_SIZE, OnDuplicate, Segment};
pub use self::store::Store;
pub use self::table::LakeTable;
pub use self::writer::{Writer, new_id};
use super::login::LoginRules;
use super::model::NameLimit;
use super::{Capabilities, Connection, Connector, Driver, Filters, LinkConfig, SqlRenderer, WriteBehavior};
use crate::error::Result;
use crate::syntax::Dialect;

const DIALECT: Dialect = Dialect { escape_strings: false, dollar_quotes: false, ..Dialect::STANDARD };

pub static DRIVER: Driver = Driver {
    name: "parquet",
    schemes: &["parquet", "s3"],
    dialect: DIALECT,
    open,
    logins: LoginRules { ssh_refusal: Some("give the store's own endpoint in the URL"), ..LoginRules::URL_ONLY },
    capabilities: Capabilities {
        writes: WriteBehavior::Transactional,
        parallel_writes: false,
        changes_rows: false,
        counted_deletes: false,
        unchecked_foreign_keys: false,
        ttls: false,
        writetimes: false,
        null_tombstones: false,
        generated_id_function: None,
        consistency_levels: false,
        filters: Filters::AnyColumn,
        or_in_filters: true,
        arrays_in_filters: false,
        relational_queries: false,
        insert_select: false,
        explain: false,
        stale_row_estimates: false,
        key_ranges: false,
        transactional_ddl: false,
        renames_tables: false,
        alterable_column_types: true,
        requires_primary_key: false,
        name_limit: NameLimit::None,
        limits_key_length: false,
        zero_dates: true,
        default_channels: 1,
    },
};

struct Lake {
    location: location::Location,
    config: LinkConfig,
    /// The keys are read at the first use, so that a link which a run does not use needs none.
    store: OnceCell<Arc<Store>>,
}

fn open(config: LinkConfig) -> Result<Arc<dyn Connector>> {
    Ok(Arc::new(Lake { location: location::Location::parse(&config)?, config, store: OnceCell::new() }))
}

#[async_trait]
impl Connector for Lake {
    async fn connect(&self) -> Result<Box<dyn Connection>> {
        let store = self.store.get_or_try_init(|| async { self.location.open(&self.config).map(Arc::new) }).await?;
        Ok(Box::new(connection::LakeConnection::new(store.clone(), &self.config)?))
    }

    fn renderer(&self, _dialect: Dialect) -> Box<dyn SqlRenderer> {
        Box::new(renderer::Renderer)
    }

    fn file_store(&self) -> Option<Arc<Store>> {
        self.store.get().cloned()
    }
}
