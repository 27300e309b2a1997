//! Helpers that the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// Property tests repeat exactly, unless `PROPTEST_RNG_SEED` asks for other cases.
pub fn seeded() -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    match config.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(1), ..config },
        RngSeed::Fixed(_) => config,
    }
}

/// The rows of a tab-separated table, without its heading.
pub fn rows<const COLUMNS: usize>(table: &str) -> Vec<[&str; COLUMNS]> {
    let rows: Vec<_> =
        table.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>().try_into().unwrap()).collect();
    assert!(!rows.is_empty());
    rows
}
