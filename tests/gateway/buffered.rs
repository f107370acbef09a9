//! Calls whose replies are read whole, through the library.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use foregate::backend::{Backend, Failure, FailureKind, Fetch, FetchError, Reply, Request, Trust};
use foregate::call::{Destination, execute};
use foregate::catalog::Catalog;
use foregate::limits::{BodyError, Budget, Caller, OverBudget};
use foregate::problem::Outcome;
use foregate::telemetry::metrics::OperationMetrics;

use crate::harness::{Folder, Mock, PATIENCE, gzip, pattern};

async fn post(mock: &Mock, policy: &str, body: Vec<u8>) -> Result<Reply, Failure> {
    let catalog = Catalog::load(
        Folder::with_api(&mock.url(), policy).path(),
        foregate::catalog::Network::Offline,
    )
    .catalog
    .unwrap();
    let api = &catalog.apis[0];
    let to = Destination {
        backend: &Backend::new(&api.name, &api.backend, PATIENCE),
        operation: &api.operations[0],
        duration: &OperationMetrics::new("api", "post").backend_duration,
    };
    let mut request = Request::new(http::Method::POST, &api.backend.endpoint, "/").unwrap();
    request.body = body.into();
    let (budget, caller) = (
        Budget::new(8 << 20, 8 << 20),
        Caller::at([127, 0, 0, 1].into()),
    );
    execute(to, &request, &mut budget.lease(&caller)).await
}

#[tokio::test]
async fn a_call_leaves_with_its_exact_length() {
    for size in [0, 65_535, 65_536, 65_537, 5 << 20] {
        let backend = Mock::echo();
        assert!(post(&backend, "", pattern(size)).await.unwrap().body == pattern(size));
        assert_eq!(
            backend.request(0).header("content-length"),
            Some(&*size.to_string())
        );
    }
}

#[tokio::test]
async fn a_reply_is_measured_after_decompression() {
    let backend = Mock::start(|request, connection| {
        let size = request.text().parse().unwrap();
        connection.reply(200, &["Content-Encoding: gzip"], gzip(&vec![b'a'; size]));
    });
    let policy = "limits: { response_body: 100KB }";
    let reply = post(&backend, policy, "100000".into()).await.unwrap();
    assert_eq!(
        (reply.body.len(), reply.head.headers.get("content-encoding")),
        (100_000, None)
    );

    let failure = post(&backend, policy, "100001".into()).await.unwrap_err();
    let too_large = FailureKind::Body(BodyError::TooLarge { limit: 100_000 });
    assert_eq!(
        (failure.kind, failure.outcome),
        (too_large, Outcome::Answered)
    );
    let failure = post(&backend, "", "9000000".into()).await.unwrap_err();
    assert_eq!(failure.kind, FailureKind::Body(OverBudget::Caller.into()));
}

#[tokio::test]
async fn a_reply_that_is_cut_short_or_stalls_is_a_failure_and_is_not_asked_for_again() {
    let backend = Mock::start(|request, connection| {
        connection.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n");
        if request.text() == "cut" {
            connection.hang_up();
        }
    });
    let timed_out = FailureKind::TimedOut(Duration::from_millis(500));
    for (how, kind) in [("cut", FailureKind::Truncated), ("stall", timed_out)] {
        let policy = "idempotent: true\nlimits: { timeout: 500ms }";
        let failure = post(&backend, policy, how.into()).await.unwrap_err();
        assert_eq!((failure.kind, failure.outcome), (kind, Outcome::Answered));
    }
    assert_eq!(backend.requests().len(), 2);
}

#[tokio::test]
async fn only_an_idempotent_call_is_sent_again() {
    for idempotent in [false, true] {
        let failed = AtomicBool::new(false);
        let backend = Mock::start(move |_, connection| match failed.swap(true, SeqCst) {
            false => connection.hang_up(),
            true => connection.reply(200, &[], "ok"),
        });
        let result = post(
            &backend,
            &format!("idempotent: {idempotent}"),
            pattern(1 << 20),
        )
        .await;
        let outcome = result.err().map(|failure| failure.outcome);
        let expected = if idempotent {
            (None, 2)
        } else {
            (Some(Outcome::Unknown), 1)
        };
        assert_eq!((outcome, backend.requests().len()), expected);
    }
}

#[tokio::test]
async fn a_fetch_logs_in_keeps_to_its_caps_and_follows_no_redirect() {
    let server = Mock::start(|request, connection| match request.call() {
        "GET /service?wsdl" => connection.reply(200, &[], request.header("authorization").unwrap()),
        "GET /moved" => connection.reply(301, &["Location: /service?wsdl"], ""),
        "GET /large" => connection.reply(200, &[], pattern(101)),
        _ => {}
    });
    let fetch = Fetch {
        basic: Some(("user".into(), "pass".into())),
        trust: Trust::system(),
        max_bytes: 100,
        timeout: Duration::from_millis(500),
    };
    let get = async |path| fetch.get(&format!("{}{path}", server.url())).await;
    assert_eq!(get("/service?wsdl").await.unwrap(), "Basic dXNlcjpwYXNz");
    assert!(matches!(
        get("/moved").await,
        Err(FetchError::Redirected(_))
    ));
    assert!(
        get("/large")
            .await
            .unwrap_err()
            .to_string()
            .contains("limit of 100 bytes")
    );
    assert!(matches!(get("/silent").await, Err(FetchError::TimedOut(_))));
    assert_eq!(server.requests().len(), 4);
}
