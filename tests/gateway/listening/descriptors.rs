//! More callers than the process has file descriptors for.

use crate::harness::{Connection, Folder, Gateway, Latch, Mock, until};
use crate::jobs::{output, submit};

fn idle_callers(gateway: &Gateway, count: usize) -> Vec<Connection> {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    Vec::from_iter((0..count).map(|_| gateway.connect()))
}

/// A new connection may be refused while many others are still arriving, but is never left hanging.
fn is_served(gateway: &Gateway) -> bool {
    let mut connection = gateway.connect();
    connection.send_head("GET /api", &[]);
    connection
        .read_head()
        .is_some_and(|reply| reply.status() == 200)
}

const LONG_TIMEOUTS: &str = "limits: { header_timeout: 10m, keep_alive: 10m }";
const OPERATIONS: &str = "operations: { get: { route: GET / }, run: { job: {} } }";

#[test]
fn idle_callers_leave_descriptors_for_calls_jobs_and_the_admin_port() {
    let backend = Mock::echo();
    let folder = Folder::with_api(&backend.url(), OPERATIONS).setting(LONG_TIMEOUTS);
    let gateway = folder.open_files(1024).serve();
    assert!(
        gateway.banner.contains("may open 1024 files"),
        "{}",
        gateway.banner
    );
    let _idle = idle_callers(&gateway, 1100);
    assert_eq!(gateway.admin("/healthz").status(), 200);
    until("a newcomer is served", || is_served(&gateway));
    let body = "x".repeat(2 << 20);
    assert!(output(&gateway, &submit(&gateway, &body)).text() == body);
    assert!(
        gateway
            .log()
            .iter()
            .all(|line| line["event"] != "accept_failed")
    );
}

#[test]
fn too_few_descriptors_for_the_threads_stop_the_start_before_the_pid_file_is_written() {
    let folder = Folder::with_api("http://127.0.0.1:9", "").open_files(256);
    let said = folder.refusal(&["--threads", "80", "--pid-file", "pid"]);
    assert!(said.contains("Too many open files"), "{said}");
    assert!(!said.contains("panicked"), "{said}");
    assert!(!folder.path().join("pid").exists());
}

#[test]
fn every_caller_that_is_let_in_has_a_descriptor_for_its_backend() {
    let latch = Latch::default();
    let backend = latch.backend();
    let folder = Folder::with_api(&backend.url(), "").setting(LONG_TIMEOUTS);
    let gateway = folder.open_files(256).serve();
    let (_, rest) = gateway.banner.split_once("Serving up to ").unwrap();
    let fitted: usize = rest.split(' ').next().unwrap().parse().unwrap();
    let mut callers = idle_callers(&gateway, fitted);
    callers
        .iter_mut()
        .for_each(|caller| caller.send_head("GET /api", &[]));
    until("every call has reached the backend", || {
        backend.requests().len() == fitted
    });

    let _surplus = idle_callers(&gateway, 300);
    assert_eq!(gateway.admin("/healthz").status(), 200);
    latch.open();
    assert!(
        callers
            .iter_mut()
            .all(|caller| caller.read_reply().status() == 200)
    );
    assert!(
        gateway
            .log()
            .iter()
            .all(|line| line["event"] != "accept_failed")
    );
}

#[test]
fn both_ports_answer_when_descriptors_run_out_all_the_same() {
    let backend = Mock::echo();
    let gateway = Folder::with_api(&backend.url(), "")
        .setting(LONG_TIMEOUTS)
        .serve();
    assert_eq!(gateway.admin("/healthz").status(), 200);
    gateway.limit_open_files(128);
    let _idle = idle_callers(&gateway, 200);
    assert_eq!(gateway.admin("/healthz").status(), 200);
    assert_eq!(gateway.get("/openapi.json").status(), 200);
}
