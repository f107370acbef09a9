//! `foregate store move`. The tests of `jobs::formats` show that nothing is left out.

use super::relay::Relay;
use super::*;
use crate::jobs::{Kind, Site, as_user, ended_as, guarded};

fn try_move(site: &Site, folder: Folder, more: &[&str]) -> Result<String, String> {
    let output = folder.run(
        &[
            &["store", "move", "--dir", ".", "--data", site.data()],
            more,
        ]
        .concat(),
    );
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

#[test]
fn a_folder_that_a_gateway_uses_is_not_moved() {
    let (schema, backend) = (Schema::new(), Mock::echo());
    let only_logins = Folder::with_api(&backend.url(), "").setting("accounts: accounts/users.yaml");
    for folder in [Folder::with_api(&backend.url(), RUN), only_logins] {
        let site = Site::on(Kind::Embedded);
        let _gateway = site.serve(folder);
        let said = try_move(&site, schema.attach(Folder::new(), LONG), &[]).unwrap_err();
        assert!(said.contains("a gateway is using the folder"), "{said}");
    }
}

#[test]
fn a_move_may_be_cut_short_and_repeated_and_its_jobs_run_in_one_place() {
    let (site, schema) = (Site::on(Kind::Embedded), Schema::new());
    let (backend, relay) = (backend(&Latch::default()), Relay::to(schema.port));
    let gateway = site.serve(narrow(&backend));
    submit(&gateway, "held");
    backend.request(0);
    let queued = submit(&gateway, "queued");
    drop(gateway);
    let (data, shared) = (["--data", site.data()], || {
        schema.attach(narrow(&backend), LONG)
    });
    assert!(
        shared()
            .refusal(&data)
            .contains("run `foregate store move`")
    );

    relay.lose_answer("INSERT 0 1", false);
    try_move(
        &site,
        schema.attach_through(relay.port, Folder::new(), LONG),
        &[],
    )
    .unwrap_err();
    assert!(relay.has_lost_it() && !site.path().join("moved.json").exists());

    // The commit itself fails, after the folder has been marked.
    schema.query(
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
         CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON moves INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail()",
    );
    try_move(&site, shared(), &[]).unwrap_err();
    assert_eq!(
        schema.query("DROP TRIGGER fail ON moves; SELECT count(*) FROM jobs"),
        "0"
    );
    assert!(narrow(&backend).refusal(&data).contains("has been moved"));
    assert!(
        shared()
            .refusal(&data)
            .contains("run `foregate store move`")
    );

    assert!(
        try_move(&site, shared(), &[])
            .unwrap()
            .contains("Jobs moved: 2")
    );
    let replica = shared().serve_with(&[&["."][..], &data].concat());
    assert_eq!(output(&replica, &queued).text(), "queued");
    assert_eq!(delete(&replica, &queued).status(), 204);
    assert!(
        try_move(&site, shared(), &[])
            .unwrap()
            .contains("moved already")
    );
    let elsewhere = try_move(&site, Schema::new().attach(Folder::new(), LONG), &[]);
    assert!(elsewhere.unwrap_err().contains("another database"));
    replica.get(&queued).problem(404, "not_found");
    assert_eq!(posted(&backend), ["held", "queued"]);
}

#[test]
fn numbers_that_would_clash_are_changed_only_if_that_is_asked_for() {
    let (site, schema, backend) = (Site::on(Kind::Embedded), Schema::new(), Mock::echo());
    let (folder, ann) = (|| guarded(&backend.url(), RUN, ""), as_user("ann"));
    let run = |gateway: &Gateway| {
        let job = accepted(&gateway.request("POST /api/run", &[&ann, ASYNC], b""));
        (ended_as(gateway, &job, &[&ann])["number"].clone(), job)
    };
    let replica = schema.attach(folder(), LONG).serve();
    let (_, moved) = run(&site.serve(folder()));
    run(&replica);
    let said = try_move(&site, schema.attach(folder(), LONG), &[]).unwrap_err();
    assert!(said.contains("--renumber"), "{said}");
    try_move(&site, schema.attach(folder(), LONG), &["--renumber"]).unwrap();
    assert_eq!(
        [
            &ended_as(&replica, &moved, &[&ann])["number"],
            &run(&replica).0
        ],
        [2, 3]
    );
}
