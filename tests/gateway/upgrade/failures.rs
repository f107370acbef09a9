//! Upgrades that fail, after which the old process serves as before.

use jsonwebtoken::Algorithm::ES256;
use serde_json::json;

use super::*;
use crate::harness::{ISSUER, Latch, Signer};

/// The id of the process that the last upgrade started.
fn candidate(gateway: &Upgradable) -> u32 {
    let message = eventually("it starts", || gateway.events("upgrading").pop());
    message.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_bad_binary_or_policy_is_logged_and_costs_no_request() {
    let gateway = Upgradable::before(&Mock::echo(), "");
    let caller = Box::new(|| assert_eq!(gateway.get("/api").status(), 200));
    let fails_with = |expected: &[&str]| {
        let why = gateway.fail_to_upgrade();
        assert!(expected.iter().all(|part| why.contains(part)), "{why}");
    };
    under_load(vec![caller], || {
        std::fs::remove_file(gateway.file("foregate")).unwrap();
        fails_with(&["foregate cannot be run: No such file"]);
        for (script, expected) in [
            ("exit 0", "ended with exit status: 0"),
            ("kill -KILL $$", "ended with signal: 9"),
            ("exec yes >&0", "said too much"),
        ] {
            gateway.install(Some(script));
            fails_with(&[expected]);
        }
        gateway.install(None);
        std::fs::write(gateway.file("gateway.yaml"), "treads: 2").unwrap();
        fails_with(&["exit status: 1", "gateway.yaml:1", "treads"]);
        assert!(
            gateway
                .admin("/metrics")
                .text()
                .contains("\nforegate_upgrades_failed_total 5\n")
        );

        std::fs::remove_file(gateway.file("gateway.yaml")).unwrap();
        await_end(gateway.upgrade());
    });
}

#[test]
fn a_new_process_that_hangs_is_killed() {
    let folder = Folder::with_api(&Mock::echo().url(), "");
    let gateway = Upgradable::serve(folder, &["--upgrade-timeout", "200ms"]);
    for script in ["exec sleep 60", "exec sleep 60 <&-"] {
        gateway.install(Some(script));
        let why = gateway.fail_to_upgrade();
        assert!(
            why.ends_with("was not ready within 200ms, and was killed"),
            "{why}"
        );
        await_end(candidate(&gateway));
        assert_eq!(gateway.get("/api").status(), 200);
    }
}

/// A gateway whose upgrade has begun, and waits for a new issuer's keys until the latch opens.
fn waiting_for_keys(latch: &Latch, signer: &Signer) -> Upgradable {
    let (latch, keys) = (latch.clone(), json!({"keys": [signer.jwk()]}).to_string());
    let issuer = Mock::start(move |_, connection| {
        latch.wait();
        connection.reply(200, &[], &keys);
    });
    let backend = Mock::echo();
    let gateway = Upgradable::before(&backend, "");
    let issuers = format!(
        "issuers: {{ corp: {{ issuer: '{ISSUER}', jwks: '{}' }} }}",
        issuer.url()
    );
    let policy = format!(
        "auth: {{ issuer: corp, audience: api }}\nbackend: {{ url: '{}' }}",
        backend.url()
    );
    std::fs::write(gateway.file("gateway.yaml"), issuers).unwrap();
    std::fs::write(gateway.file("new.yaml"), policy).unwrap();
    signal(gateway.pid(), "USR2");
    issuer.request(0);
    gateway
}

#[test]
fn the_new_process_takes_no_caller_until_it_has_its_keys() {
    let (latch, signer) = (Latch::default(), Signer::new(ES256).named("key"));
    let gateway = waiting_for_keys(&latch, &signer);
    for _ in 0..20 {
        assert_eq!(
            (
                gateway.get("/new").status(),
                gateway.admin("/readyz").status()
            ),
            (404, 200)
        );
    }
    latch.open();
    await_end(gateway.first.id());
    let token = format!("Authorization: Bearer {}", signer.token(json!({})));
    assert_eq!(
        gateway
            .connect()
            .request("GET /new", &[&token], b"")
            .status(),
        200
    );
}

#[test]
fn an_upgrade_in_progress_ends_with_the_old_process() {
    for name in ["TERM", "KILL"] {
        let gateway = waiting_for_keys(&Latch::default(), &Signer::new(ES256).named("key"));
        let new = candidate(&gateway);
        signal(gateway.pid(), name);
        await_end(gateway.first.id());
        await_end(new);
    }
}
