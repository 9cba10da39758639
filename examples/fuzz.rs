//! The program that `scripts/dev/fuzz` builds.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("XDB_FUZZ_TARGET").unwrap_or_default());

libfuzzer_sys::fuzz_target!(|input: &[u8]| xdb::fuzz::run(&TARGET, input));
