//! Times the work that a request costs besides its I/O. Each result is checked before it is timed.

mod codec;
mod corpus;
mod guards;

use std::time::Duration;

use criterion::Criterion;

/// The same allocator as in the gateway.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/fixtures");

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .sample_size(30)
        .nresamples(10_000)
        .configure_from_args();
    codec::replies(&mut criterion);
    codec::requests(&mut criterion);
    corpus::messages(&mut criterion);
    guards::tokens(&mut criterion);
    guards::routing(&mut criterion);
    criterion.final_summary();
}
