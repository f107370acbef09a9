//! The store's disk space. `make disk` runs the tests that mount a real disk to fill.

use std::process::Command;

use super::*;
use crate::harness::{Latch, Mock, pattern, until};

/// Small enough to go in the database, and not in a file.
const IN_A_ROW: usize = 200_000;

/// A site whose data folder is a file system of its own.
struct Disk(Site);

impl Disk {
    fn new() -> Self {
        let disk = Self(Site::on(STORE));
        disk.mount(&["-t", "tmpfs", "-o", "size=32m", "tmpfs"]);
        disk
    }

    fn mount(&self, args: &[&str]) {
        let status = Command::new("mount").args(args).arg(self.0.data()).status();
        assert!(status.unwrap().success(), "only root may mount");
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(self.0.data()).status();
    }
}

fn serve(site: &Site, backend: &Mock, job: &str) -> Gateway {
    let policy = format!(
        "auth: none\nbackend: {{ url: '{}', concurrency: 2 }}\noperations: {{ run: {{ job: {job} }} }}",
        backend.url()
    );
    site.serve(Folder::new().file("api.yaml", policy))
}

fn echo_after(latch: &Latch) -> Mock {
    let latch = latch.clone();
    Mock::start(move |request, connection| {
        latch.wait();
        connection.reply(200, &[], &request.body);
    })
}

/// Submits jobs until one is refused.
fn fill(gateway: &Gateway) -> Vec<String> {
    let (body, mut jobs) = (pattern(IN_A_ROW), Vec::new());
    loop {
        let reply = gateway.request("POST /api/run", &[ASYNC], &body);
        if reply.status() != 202 {
            reply.problem(503, "overloaded");
            assert!(jobs.len() > 10);
            return jobs;
        }
        jobs.push(accepted(&reply));
    }
}

fn await_space(gateway: &Gateway) {
    let body = pattern(IN_A_ROW);
    until("a new job is taken", || {
        gateway.request("POST /api/run", &[], &body).body == body
    });
}

#[test]
#[ignore = "mounts a tmpfs, as root: `make disk`"]
fn a_queue_that_has_filled_the_disk_is_worked_off_and_deleted() {
    let (disk, latch) = (Disk::new(), Latch::default());
    let backend = echo_after(&latch);
    let gateway = serve(&disk.0, &backend, "{}");
    let jobs = fill(&gateway);
    latch.open();
    let body = pattern(IN_A_ROW);
    assert!(jobs.iter().all(|job| output(&gateway, job).body == body));
    assert_eq!(backend.requests().len(), jobs.len());
    for job in jobs {
        assert_eq!(
            gateway.request(&format!("DELETE {job}"), &[], b"").status(),
            204
        );
    }
    await_space(&gateway);
}

#[test]
#[ignore = "mounts a tmpfs, as root: `make disk`"]
fn outputs_that_have_filled_the_disk_expire() {
    let (disk, backend) = (Disk::new(), Mock::echo());
    let gateway = serve(&disk.0, &backend, "{ keep: 5s }");
    fill(&gateway);
    gateway.await_metric("foregate_stored_job_bytes", 0.0);
    await_space(&gateway);
}

#[test]
#[ignore = "mounts a tmpfs, as root: `make disk`"]
fn a_disk_that_something_else_has_filled_loses_nothing() {
    let (disk, latch) = (Disk::new(), Latch::default());
    let backend = echo_after(&latch);
    let gateway = serve(&disk.0, &backend, "{}");
    let bodies = [3_000_000, 1, IN_A_ROW, 2].map(pattern);
    let jobs = bodies
        .each_ref()
        .map(|body| accepted(&gateway.request("POST /api/run", &[ASYNC], body)));
    let filler = disk.0.path().join("filler");
    std::fs::write(&filler, vec![0; 40_000_000]).unwrap_err();
    gateway
        .request("POST /api/run", &[ASYNC], &pattern(IN_A_ROW))
        .problem(503, "overloaded");
    latch.open();
    ended(&gateway, &jobs[1]);

    std::fs::remove_file(filler).unwrap();
    assert!(
        jobs.iter()
            .zip(&bodies)
            .all(|(job, body)| output(&gateway, job).body == *body)
    );
    assert_eq!(backend.requests().len(), jobs.len());
    await_space(&gateway);
}

#[test]
#[ignore = "mounts a tmpfs, as root: `make disk`"]
fn a_read_only_disk_gives_503_until_it_can_be_written() {
    let (disk, latch) = (Disk::new(), Latch::default());
    let backend = echo_after(&latch);
    let gateway = serve(&disk.0, &backend, "{}");
    let queued = ["left", "left", "queued"].map(|body| submit(&gateway, body))[2].clone();
    backend.request(1);
    drop(gateway);
    latch.open();

    disk.mount(&["-o", "remount,ro"]);
    let gateway = serve(&disk.0, &backend, "{}");
    gateway
        .request("POST /api/run", &[], b"")
        .problem(503, "overloaded");
    assert_eq!(gateway.get(&queued).json()["status"], "queued");

    disk.mount(&["-o", "remount,rw"]);
    assert_eq!(output(&gateway, &queued).text(), "queued");
    await_space(&gateway);
}

#[test]
fn the_database_shrinks_when_its_jobs_have_gone() {
    let (site, backend) = (Site::on(STORE), Mock::echo());
    let gateway = serve(&site, &backend, "{}");
    let size = || site.path().join("jobs.sqlite").metadata().unwrap().len();
    let (body, mut jobs) = (pattern(IN_A_ROW), Vec::new());
    while size() < 10_000_000 {
        jobs.push(accepted(&gateway.request("POST /api/run", &[ASYNC], &body)));
    }
    for job in jobs {
        ended(&gateway, &job);
        gateway.request(&format!("DELETE {job}"), &[], b"");
    }
    until("the file is shorter", || size() < 5_000_000);
}
