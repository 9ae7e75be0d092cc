//! Settings for the property tests.

/// Property tests run the same cases every time.
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(5672), failure_persistence: None, ..Config::default() }
}
