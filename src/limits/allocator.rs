//! Keeps the process's resident memory close to what the budget has charged.

use std::ffi::c_long;

use mimalloc::sys;

/// By default mimalloc keeps freed memory for seconds, and large blocks in arenas that it never unmaps. With
/// large messages that is as much again as the budget. Keeping some is much faster than mapping it anew, so
/// only blocks that are large for the budget go straight back to the system.
pub fn tune_allocator(buffered: u64) {
    let kib = |bytes: u64| c_long::try_from(bytes / 1024).unwrap_or(c_long::MAX);
    let large = kib((buffered / 32).max(4 << 20));
    for (option, value) in [
        (sys::mi_option_purge_delay, 10),
        (sys::mi_option_arena_reserve, 8 * large),
        (sys::mi_option_arena_max_object_size, large),
        (sys::mi_option_remap_threshold, large),
    ] {
        mimalloc::option_set(option, value);
    }
}
