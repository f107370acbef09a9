//! What one caller or one receiver can take of the jobs' shared resources.

use super::*;
use crate::harness::{Latch, Mock, pattern, until};

const SMALL_STORE: &str = "limits: { job_bytes: 100KB }";

#[test]
fn a_caller_that_fills_its_share_of_the_store_leaves_room_for_others() {
    let backend = Mock::echo();
    let gateway = guarded(&backend.url(), RUN, SMALL_STORE).serve_on(STORE);
    let post = |who: &str| gateway.request("POST /api/run", &[&as_user(who)], &pattern(9_000));
    let first = post("ann");
    let refused = (0..12)
        .map(|_| post("ann"))
        .find(|it| it.status() != 200)
        .unwrap();
    refused.problem(429, "rate_limited");
    assert_eq!(gateway.reason(&refused), "store_share_full");
    assert_eq!(["bob", "bob", "cy"].map(|who| post(who).status()), [200; 3]);
    post("ann").problem(429, "rate_limited");

    let ann = as_user("ann");
    for job in gateway.request("GET /jobs", &[&ann], b"").json()["jobs"]
        .as_array()
        .unwrap()
    {
        gateway.request(
            &format!("DELETE /jobs/{}", job["id"].as_str().unwrap()),
            &[&ann],
            b"",
        );
    }
    assert_eq!([first.status(), post("ann").status()], [200; 2]);
}

#[test]
fn keys_count_towards_their_callers_share_after_their_jobs_have_gone() {
    let backend = Mock::echo();
    let gateway = guarded(&backend.url(), RUN, "limits: { job_bytes: 6KB }").serve_on(STORE);
    let post = |who: &str, key: usize| {
        let who = as_user(who);
        let reply = gateway.request(
            "POST /api/run",
            &[&who, &format!("Idempotency-Key: {key}")],
            b"",
        );
        if let Some(output) = reply.header("content-location") {
            gateway.request(
                &format!("DELETE {}", output.trim_end_matches("/output")),
                &[&who],
                b"",
            );
        }
        reply.status()
    };
    assert_eq!(
        (0..30).map(|key| post("ann", key)).find(|it| *it != 200),
        Some(429)
    );
    assert_eq!(post("bob", 0), 200);
}

#[test]
fn one_callers_outputs_do_not_shut_others_out() {
    let backend = Mock::start(|request, connection| {
        connection.reply(200, &[], pattern(request.text().parse().unwrap()))
    });
    let gateway = guarded(&backend.url(), RUN, SMALL_STORE).serve_on(STORE);
    let post =
        |who: &str, size: &str| gateway.request("POST /api/run", &[&as_user(who)], size.as_bytes());
    assert_eq!(
        [post("ann", "60000").status(), post("ann", "90000").status()],
        [200; 2]
    );
    post("ann", "1").problem(429, "rate_limited");
    assert_eq!(
        [post("bob", "1").status(), post("bob", "1").status()],
        [200; 2]
    );
}

#[test]
fn uploads_on_their_way_count_towards_their_callers_share() {
    let backend = Mock::echo();
    let gateway = guarded(&backend.url(), RUN, "limits: { job_bytes: 9MB }").serve_on(STORE);
    let offer = |who: &str, size: usize| {
        let (mut connection, length) = (gateway.connect(), format!("Content-Length: {size}"));
        connection.send_head(
            "POST /api/run",
            &[&as_user(who), &length, "Expect: 100-continue"],
        );
        (connection.read_head().unwrap().status(), connection)
    };
    let offers = [("ann", 5_000_000), ("ann", 3_000_000), ("bob", 3_000_000)];
    let offers = offers.map(|(who, size)| offer(who, size));
    assert_eq!(offers.map(|(status, _)| status), [100, 429, 100]);
}

#[test]
fn one_callers_long_jobs_leave_backend_slots_to_others() {
    let latch = Latch::default();
    let held = latch.clone();
    let backend = Mock::start(move |request, connection| {
        if request.text() == "long" {
            held.wait();
        }
        connection.reply(200, &[], "done");
    });
    let policy = format!(
        "auth: {{ issuer: corp, audience: api }}\nbackend: {{ url: '{}', concurrency: 8 }}\n{RUN}",
        backend.url()
    );
    let gateway = guarded("", "", "").file("api.yaml", policy).serve_on(STORE);
    let (ann, bob) = (as_user("ann"), as_user("bob"));
    let long =
        [(); 12].map(|()| accepted(&gateway.request("POST /api/run", &[ASYNC, &ann], b"long")));
    backend.request(6);
    assert_eq!(
        gateway.request("POST /api/run", &[&bob], b"").text(),
        "done"
    );
    assert_eq!(backend.requests().len(), 8);

    latch.open();
    for job in long {
        assert_eq!(ended_as(&gateway, &job, &[&ann])["status"], "succeeded");
    }
}

#[test]
fn one_callers_waiting_calls_hold_half_of_the_connections_at_most() {
    let latch = Latch::default();
    let backend = latch.backend();
    let gateway = guarded(&backend.url(), RUN, "limits: { connections: 6 }").serve_on(STORE);
    let wait = |who: &str| {
        let mut connection = gateway.connect();
        connection.send_head("POST /api/run", &[&as_user(who)]);
        connection
    };
    let waiting = ["ann"; 3].map(wait);
    backend.request(2);
    accepted(&wait("ann").read_reply());
    let other = wait("bob");
    backend.request(4);
    latch.open();
    for mut connection in waiting.into_iter().chain([other]) {
        assert_eq!(connection.read_reply().text(), "done");
    }
}

#[test]
fn a_receiver_that_hangs_delays_only_its_own_events() {
    let (backend, latch, healthy) = (Mock::echo(), Latch::default(), Mock::echo());
    let hung = latch.backend();
    let job = |receiver: &Mock| {
        let (url, secret) = (receiver.url(), "A".repeat(32));
        format!("{{ job: {{ notify: {{ url: '{url}', secret: whsec_{secret} }} }} }}")
    };
    let policy = format!(
        "operations: {{ run: {}, too: {}, other: {} }}",
        job(&hung),
        job(&hung),
        job(&healthy)
    );
    let gateway = STORE.before(&backend, &policy);
    for call in ["POST /api/run", "POST /api/too"].repeat(25) {
        gateway.request(call, &[], b"");
    }
    hung.request(31);
    gateway.request("POST /api/other", &[], b"");
    assert_eq!(healthy.request(0).json()["data"]["operation"], "other");
    // No delivery had to time out to make room for it.
    assert!(
        !gateway
            .log()
            .iter()
            .any(|it| it["event"] == "notify_failed")
    );
    assert_eq!(hung.requests().len(), 32);

    latch.open();
    until("the rest have come", || hung.requests().len() == 50);
}
