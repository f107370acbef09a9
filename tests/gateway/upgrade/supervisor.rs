//! What systemd and scripts are told.

use std::os::unix::net::UnixDatagram;

use super::*;
use crate::harness::PATIENCE;

#[test]
fn systemd_hears_of_every_step() {
    let folder = Folder::with_api(&Mock::echo().url(), "");
    let socket = UnixDatagram::bind(folder.path().join("notify")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = |expected: &str| {
        let mut message = [0; 256];
        let length = socket.recv(&mut message).unwrap();
        let message = str::from_utf8(&message[..length]).unwrap();
        assert!(message.starts_with(expected), "{message}");
    };
    let gateway = Lineage::serve(folder, &[]);
    hear("READY=1\nSTATUS=Serving\n");

    signal(gateway.pid(), "HUP");
    hear("RELOADING=1\nSTATUS=Reloading the policies\nMONOTONIC_USEC=");
    hear("READY=1\nSTATUS=Serving\n");

    std::fs::write(gateway.file("bad.yaml"), "auth: 7").unwrap();
    signal(gateway.pid(), "HUP");
    hear("RELOADING=1\n");
    hear("READY=1\nSTATUS=Serving the old policies, since a reload failed\n");
    gateway.fail_to_upgrade();
    hear("RELOADING=1\nSTATUS=Upgrading\n");
    hear("READY=1\nSTATUS=Serving from the old process, since an upgrade failed\n");

    std::fs::remove_file(gateway.file("bad.yaml")).unwrap();
    await_end(gateway.upgrade());
    hear("RELOADING=1\n");
    hear(&format!("MAINPID={}\nREADY=1\n", gateway.pid()));

    // Had the old process said that it was stopping, systemd would stop the new one.
    signal(gateway.pid(), "HUP");
    hear("RELOADING=1\n");
    hear("READY=1\n");
    signal(gateway.pid(), "TERM");
    hear("STOPPING=1\nSTATUS=Finishing the requests in flight\nEXTEND_TIMEOUT_USEC=40000000\n");
}

#[test]
fn the_pid_file_names_the_process_that_serves_while_there_is_one() {
    let gateway = Lineage::before(&Mock::echo(), "");
    assert_eq!(gateway.pid(), gateway.first.id());
    await_end(gateway.upgrade());
    let new = gateway.pid();
    assert_eq!(
        gateway.event("upgraded", 0),
        format!("process {new} serves now")
    );
    signal(new, "TERM");
    await_end(new);
    assert!(!gateway.file("pid").exists());
}

#[test]
fn a_pid_file_that_cannot_be_written_fails_the_start() {
    let arguments = "serve . --listen 127.0.0.1:0 --admin 127.0.0.1:0 --pid-file none/pid";
    let output =
        Folder::with_api("http://backend.test", "").run(&Vec::from_iter(arguments.split(' ')));
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(
        !output.status.success() && errors.contains("--pid-file none/pid"),
        "{errors}"
    );
}
