//! Refresh tokens: rotation, reuse and revocation.

use super::*;
use crate::harness::{now, until};

fn first_token(gateway: &Gateway) -> String {
    issued(&log_in(gateway, &[], &[]), "refresh_token")
}

#[track_caller]
fn assert_ended(gateway: &Gateway, token: &str) {
    assert_oauth_error(&refresh(gateway, token, &[]), 400, "invalid_grant");
}

#[test]
fn each_works_once_and_an_old_one_ends_its_family_alone() {
    let site = Site::new();
    let gateway = site.serve();
    let (first, other) = (first_token(&gateway), first_token(&gateway));
    let second = issued(&refresh(&gateway, &first, &[]), "refresh_token");
    let reply = refresh(&gateway, &second, &[]);
    assert_eq!(
        gateway
            .get_as(&issued(&reply, "access_token"), "/api")
            .status(),
        200
    );

    assert_ended(&gateway, &first);
    gateway.logged("event", "refresh_token_reused");
    assert_ended(&gateway, &issued(&reply, "refresh_token"));
    assert_eq!(refresh(&gateway, &other, &[]).status(), 200);
}

#[test]
fn of_many_uses_at_once_one_succeeds() {
    let site = Site::new();
    let gateway = site.serve();
    let token = first_token(&gateway);
    let mut statuses = std::thread::scope(|scope| {
        let threads = [(); 8].map(|()| scope.spawn(|| refresh(&gateway, &token, &[]).status()));
        threads.map(|thread| thread.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [200, 400, 400, 400, 400, 400, 400, 400]);
}

#[test]
fn revoking_ends_a_family_and_says_so_only_when_it_is_true() {
    let site = Site::new();
    let gateway = site.serve();
    let revoke = |token: &str| post_form(&gateway, "/auth/revoke", &[], &[("token", token)]);
    let reply = log_in(&gateway, &[], &[]);
    let token = issued(&reply, "refresh_token");
    for token in [&token, &token, "junk"] {
        assert_eq!(revoke(token).status(), 200);
    }
    assert_ended(&gateway, &token);
    assert_oauth_error(
        &revoke(&issued(&reply, "access_token")),
        400,
        "unsupported_token_type",
    );
    assert_oauth_error(&revoke(""), 400, "invalid_request");
}

#[test]
fn a_new_password_or_a_removal_ends_them_in_a_running_gateway() {
    let site = Site::new();
    let gateway = site.serve();
    let token = first_token(&gateway);
    site.account("password ops", "another password");
    assert_ended(&gateway, &token);
    assert_oauth_error(&log_in(&gateway, &[], &[]), 400, "invalid_grant");

    let logins = [(); 2].map(|()| log_in_by_json(&gateway, &[], "ops", "another password"));
    site.account("remove ops", "");
    assert_ended(&gateway, &issued(&logins[0], "refresh_token"));
    site.account("add ops --audience api", "another password");
    assert_ended(&gateway, &issued(&logins[1], "refresh_token"));
}

#[test]
fn a_refresh_loses_what_the_account_has_lost_and_gains_nothing() {
    let site = Site::new();
    let gateway = site.serve();
    let token = first_token(&gateway);
    // A refusal does not use it up, and narrowing one access token does not narrow the next.
    assert_oauth_error(
        &refresh(&gateway, &token, &[("scope", "read admin")]),
        400,
        "invalid_scope",
    );
    let narrow = refresh(&gateway, &token, &[("scope", "write")]);
    assert_eq!(issued(&narrow, "scope"), "write");

    site.account("set ops --scope read,admin --audience api,books", "");
    let claims = claims_in(&refresh(&gateway, &issued(&narrow, "refresh_token"), &[]));
    assert_eq!(
        json!([claims["scope"], claims["aud"]]),
        json!(["read", ["api"]])
    );
}

#[test]
fn one_that_was_issued_through_a_client_needs_that_client() {
    let site = Site::new();
    let (secret, gateway) = (site.add_client(), site.serve());
    assert_oauth_error(
        &log_in(&gateway, &[&basic("batch", "wrong")], &[]),
        401,
        "invalid_client",
    );
    let token = issued(
        &log_in(&gateway, &[&basic("batch", &secret)], &[]),
        "refresh_token",
    );
    assert_ended(&gateway, &token);
    let revoked = post_form(&gateway, "/auth/revoke", &[], &[("token", &token)]);
    assert_oauth_error(&revoked, 400, "invalid_grant");
    let client = [("client_id", "batch"), ("client_secret", &*secret)];
    let claims = claims_in(&refresh(&gateway, &token, &client));
    assert_eq!([&claims["sub"], &claims["client_id"]], ["ops", "batch"]);
}

#[test]
fn a_login_ends_after_its_ttl() {
    let site = Site::new();
    let gateway = site.folder("access_ttl: 1s, refresh_ttl: 1s", "").serve();
    let (reply, start) = (log_in(&gateway, &[], &[]), now());
    until("both have expired", || now() >= start + 2);
    assert_ended(&gateway, &issued(&reply, "refresh_token"));
    crate::auth::assert_refused(&gateway, &issued(&reply, "access_token"), "token_expired");
}
