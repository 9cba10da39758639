//! What the storage engines cannot do. The server's own list of engines says that all of these have savepoints.

use crate::connector::WriteLimits;

/// X-Engine indexes text only in these collations.
const X_ENGINE_KEY_COLLATIONS: [&str; 10] = [
    "latin1_bin",
    "gbk_chinese_ci",
    "gbk_bin",
    "utf8_general_ci",
    "utf8_bin",
    "utf8mb3_general_ci",
    "utf8mb3_bin",
    "utf8mb4_0900_ai_ci",
    "utf8mb4_general_ci",
    "utf8mb4_bin",
];
const X_ENGINE_TRANSACTION_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageEngine {
    InnoDb,
    MyRocks,
    XEngine,
    Other,
}

impl StorageEngine {
    pub fn named(name: &str) -> Self {
        match name.to_ascii_uppercase().as_str() {
            "INNODB" => Self::InnoDb,
            "ROCKSDB" => Self::MyRocks,
            "XENGINE" => Self::XEngine,
            _ => Self::Other,
        }
    }

    pub fn can_index(self, collation: &str) -> bool {
        match self {
            Self::MyRocks => !collation.contains("nopad"),
            Self::XEngine => X_ENGINE_KEY_COLLATIONS.contains(&collation),
            Self::InnoDb | Self::Other => true,
        }
    }

    pub fn limits_key_collations(self) -> bool {
        matches!(self, Self::MyRocks | Self::XEngine)
    }

    pub fn write_limits(self) -> WriteLimits {
        WriteLimits {
            lacks_savepoints: matches!(self, Self::MyRocks | Self::XEngine),
            max_transaction_bytes: (self == Self::XEngine).then_some(X_ENGINE_TRANSACTION_BYTES),
        }
    }
}
