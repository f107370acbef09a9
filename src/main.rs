use std::process::ExitCode;

use alloc_metrics::MetricAlloc;
use mimalloc::MiMalloc;

/// It counts each thread's bytes, which is how `meter` knows what a request's work holds.
#[global_allocator]
static ALLOCATOR: MetricAlloc<MiMalloc> = MetricAlloc::new(MiMalloc);

fn main() -> ExitCode {
    foregate::cli::run()
}
