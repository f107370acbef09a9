//! Idle connections are reused only while the backend is sure to keep them. tests/interop has gunicorn.

use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::harness::{Gateway, Mock, until};

/// Drops a request that comes after `timeout` of silence, as if its own close had crossed it.
fn backend(timeout: Duration, headers: &'static [&str]) -> Mock {
    Mock::raw(move |connection| {
        let mut replied: Option<Instant> = None;
        while connection.read_head().is_some() && replied.is_none_or(|at| at.elapsed() < timeout) {
            connection.reply(200, headers, "ok");
            replied = Some(Instant::now());
        }
    })
}

fn post_after(gateway: &Gateway, milliseconds: u64) -> u16 {
    sleep(Duration::from_millis(milliseconds));
    gateway.request("POST /api/pay", &[], b"").status()
}

#[test]
fn a_stated_keep_alive_timeout_is_honoured() {
    let backend = backend(Duration::from_secs(1), &["Keep-Alive: max=100, Timeout=1"]);
    let gateway = Gateway::before(&backend, "");
    assert_eq!([0, 250].map(|pause| post_after(&gateway, pause)), [200; 2]);
    assert_eq!(backend.connections(), 1);
    assert_eq!(
        [1000, 1000].map(|pause| post_after(&gateway, pause)),
        [200; 2]
    );
    assert_eq!(backend.connections(), 3);
}

#[test]
fn a_timeout_of_zero_ends_reuse() {
    let backend = backend(Duration::ZERO, &["Keep-Alive: timeout=0"]);
    let gateway = Gateway::before(&backend, "");
    assert_eq!([0; 3].map(|pause| post_after(&gateway, pause)), [200; 3]);
}

#[test]
fn the_first_calls_do_not_meet_a_short_timeout_that_is_not_stated() {
    let backend = backend(Duration::from_millis(250), &[]);
    let gateway = Gateway::before(&backend, "");
    assert_eq!([0, 250].map(|pause| post_after(&gateway, pause)), [200; 2]);
}

#[test]
fn a_timeout_that_fails_a_call_is_learnt() {
    for headers in [&[][..], &["Keep-Alive: timeout=60"]] {
        let backend = backend(Duration::from_millis(60), headers);
        let gateway = Gateway::before(&backend, "");
        let statuses = [0, 70, 70, 70, 70, 70, 70, 70].map(|pause| post_after(&gateway, pause));
        let failures = statuses.iter().filter(|status| **status != 200).count();
        assert!(failures <= 1, "{statuses:?}");
    }
}

#[test]
fn a_backend_that_keeps_connections_is_learnt_to() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, "");
    until("a connection is reused after a pause", || {
        let before = backend.connections();
        assert_eq!(post_after(&gateway, 300), 200);
        backend.connections() == before
    });
}

#[test]
fn a_backend_that_serves_one_connection_at_a_time_is_not_held_up() {
    let worker = Mutex::new(());
    let backend = Mock::raw(move |connection| {
        let _busy = worker.lock().unwrap();
        while connection.read_head().is_some() {
            connection.reply(200, &[], "ok");
        }
    });
    let gateway = Gateway::before(&backend, "limits: { timeout: 3s }");
    assert_eq!(
        [0, 200, 200, 200].map(|pause| post_after(&gateway, pause)),
        [200; 4]
    );
}
