//! What a backend says of caching, on each path that a reply can take.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use super::*;
use crate::harness::{Latch, Mock, until};
use crate::soap::{JSON, envelope};

const SHARED: &str = "cache: { ttl: 1h, shared: true }";
const OWN: &str = "cache: 1h";
const POLLED: &str = "job: { poll: { id: '1', status: GET /status, every: 1ms, done: 'true', output: GET /output } }";
const PAGED: &str = "to: 'GET /page/{page}', paginate: { by: page }";
const REMOVING: &str = "response: { headers: null }";
const FAULT_AS_SUCCESS: &str =
    "response: { status: 'response.fault == null ? 201 : 200', body: 'response.fault' }";

/// A gateway with the cached operation `run`, whose backend gives each reply another body.
struct Path {
    gateway: Gateway,
    backend: Mock,
    /// The headers of the backend's next replies.
    said: Arc<Mutex<Vec<&'static str>>>,
    is_published: bool,
}

impl Path {
    fn new(api: &str, operation: &str, latch: Option<Latch>) -> Self {
        let (said, count) = (Arc::<Mutex<Vec<&str>>>::default(), AtomicUsize::new(0));
        let (headers, is_fault) = (said.clone(), operation.contains("fault"));
        let backend = Mock::start(move |request, connection| {
            latch.iter().for_each(Latch::wait);
            let (number, headers) = (count.fetch_add(1, SeqCst), headers.lock().unwrap().clone());
            let soap = |body: String| envelope("", &body);
            match request.call() {
                // Only a page in the middle is marked, and only the output of a batch.
                "GET /page/1" => connection.reply(200, &[], "[0]"),
                "GET /page/3" => connection.reply(200, &[], "[]"),
                "GET /status" => connection.reply(200, &["Cache-Control: no-store"], ""),
                _ if is_fault => connection.reply(500, &headers, soap(format!("<s:Fault><faultcode>s:Client</faultcode><faultstring>{number}</faultstring></s:Fault>"))),
                _ if request.header("soapaction").is_some() => connection.reply(200, &headers, soap(format!("<runResponse><id>{number}</id></runResponse>"))),
                _ => connection.reply(200, &headers, format!("[1, {number}]")),
            }
        });
        let cache = if operation.contains(OWN) {
            "description: Run"
        } else {
            SHARED
        };
        let policy = format!("{api}\noperations: {{ run: {{ {cache}, {operation} }} }}");
        let folder =
            guarded(&backend.url(), &policy, "").file("batch.wsdl", include_str!("batch.wsdl"));
        Self {
            gateway: folder.serve_on(STORE),
            backend,
            said,
            is_published: api.contains("publish"),
        }
    }

    fn all() -> impl Iterator<Item = (String, Self)> {
        let soap = "soap: { wsdl: batch.wsdl }";
        let paths = [
            ("", ""),
            ("", REMOVING),
            ("", PAGED),
            ("", "job: {}"),
            ("", "job: {}, response: { headers: null }"),
            ("", POLLED),
            (soap, ""),
            (soap, "job: {}"),
            (soap, FAULT_AS_SUCCESS),
            ("soap: { wsdl: batch.wsdl }\njob: {}", FAULT_AS_SUCCESS),
            ("soap: { wsdl: batch.wsdl }\npublish: { soap: {} }", ""),
        ];
        paths.into_iter().map(|(api, operation)| {
            (
                format!("{api} {operation}"),
                Self::new(api, operation, None),
            )
        })
    }

    /// Calls with the same `size` have the same key in the cache.
    fn call(&self, who: &str, size: usize) -> Message {
        let (target, content_type, body) = match self.is_published {
            true => {
                let call = format!(
                    r#"<b:run xmlns:b="urn:batch"><name>a</name><size>{size}</size></b:run>"#
                );
                (
                    "POST /api/soap",
                    "Content-Type: text/xml",
                    envelope("", &call),
                )
            }
            false => (
                "POST /api/run",
                JSON,
                json!({"name": "a", "size": size}).to_string(),
            ),
        };
        self.gateway
            .request(target, &[content_type, &as_user(who)], body.as_bytes())
    }

    fn say(&self, headers: &[&'static str]) {
        *self.said.lock().unwrap() = headers.to_vec();
    }
}

#[test]
fn a_reply_that_the_backend_restricts_goes_to_no_other_caller() {
    let restrictions: [&[&str]; 11] = [
        &["Cache-Control: private, no-store"],
        &["Cache-Control: max-age=60", "Cache-Control: Private"],
        &["Cache-Control: no-cache"],
        &["Cache-Control: max-age=0"],
        &["Cache-Control: max-age=60, s-maxage=0"],
        &["Cache-Control: max-age=60", "Age: 60"],
        &["Pragma: no-cache"],
        &["Expires: Sun, 06 Nov 1994 08:49:37 GMT"],
        &["Vary: *"],
        &["Vary: Accept, X-Forwarded-For"],
        &["Set-Cookie: s=1"],
    ];
    for (name, path) in Path::all() {
        for (size, headers) in restrictions.into_iter().enumerate() {
            path.say(headers);
            // Ann's second call may be a hit, which must not open her reply to Bob.
            let [first, again, bobs] = ["ann", "ann", "bob"].map(|who| path.call(who, size));
            assert_eq!(bobs.status(), 200, "{name}: {}", bobs.text());
            assert!(
                bobs.body != first.body && bobs.body != again.body,
                "{name}: {headers:?}"
            );
            let is_private = size == 1 || (size == 10 && name.starts_with("soap"));
            assert!(
                is_private || first.body != again.body,
                "{name}: {headers:?}"
            );
        }
    }
}

#[test]
fn what_a_soap_stack_puts_on_every_reply_keeps_it_to_its_caller() {
    for way in ["", "job: {}"] {
        let path = Path::new("soap: { wsdl: batch.wsdl }", &format!("{OWN}, {way}"), None);
        let cases = [
            ("Cache-Control: private, max-age=0", true),
            ("Set-Cookie: JSESSIONID=1", true),
            ("Cache-Control: private, max-age=0, no-cache", false),
            ("Cache-Control: private, max-age=0, must-revalidate", false),
        ];
        for (size, (header, is_reused)) in cases.into_iter().enumerate() {
            path.say(&[header]);
            let [first, again, bobs] = ["ann", "ann", "bob"].map(|who| path.call(who, size));
            assert_eq!(first.body == again.body, is_reused, "{way} {header}");
            assert_ne!(bobs.body, again.body);
            assert_eq!(again.header("set-cookie"), None);
        }
    }
}

#[test]
fn a_mapping_replaces_the_backends_lifetime_and_lifts_no_other_limit() {
    let mapping = r#"response: { headers: { Cache-Control: "'max-age=60'" } }"#;
    for (api, way) in [
        ("", ""),
        ("", "job: {}"),
        ("soap: { wsdl: batch.wsdl }", ""),
    ] {
        let path = Path::new(api, &format!("{mapping}, {way}"), None);
        let cases = [
            ("Cache-Control: max-age=0", true),
            ("Expires: -1", true),
            ("Cache-Control: private, max-age=0", false),
            ("Cache-Control: no-cache", false),
            ("Cache-Control: no-store", false),
        ];
        for (size, (header, is_reused)) in cases.into_iter().enumerate() {
            path.say(&[header]);
            let [anns, bobs] = ["ann", "bob"].map(|who| path.call(who, size));
            assert_eq!(anns.body == bobs.body, is_reused, "{api} {way} {header}");
        }
    }
}

#[test]
fn a_hit_has_its_age_and_lasts_no_longer_than_the_backend_allows() {
    let paths = Vec::from_iter(Path::all().map(|(name, path)| {
        path.say(&[
            "Cache-Control: max-age=700",
            "Age: 100",
            "Vary: Accept-Encoding",
            "Expires: 0",
        ]);
        let [first, hit] = ["ann", "bob"].map(|who| path.call(who, 0));
        assert_eq!(first.text(), hit.text(), "{name}");
        let number = |header| {
            hit.header(header)
                .unwrap()
                .rsplit('=')
                .next()
                .unwrap()
                .parse::<u64>()
                .unwrap()
        };
        assert!((100..130).contains(&number("age")), "{name}");
        assert!((570..=600).contains(&number("cache-status")), "{name}");

        path.say(&["Cache-Control: max-age=1"]);
        let brief = path.call("ann", 1).body;
        (path, brief)
    }));
    for (path, brief) in paths {
        until("the reply is stale", || path.call("bob", 1).body != brief);
    }
}

#[test]
fn concurrent_callers_do_not_share_a_private_reply_or_error() {
    let soap = "soap: { wsdl: batch.wsdl }";
    for (api, operation) in [("", REMOVING), (soap, ""), (soap, "description: fault")] {
        let latch = Latch::default();
        let path = Path::new(api, operation, Some(latch.clone()));
        path.say(&["Cache-Control: private"]);
        let replies = std::thread::scope(|threads| {
            let path = &path;
            let calls = ["ann", "bob", "cat"].map(|who| threads.spawn(move || path.call(who, 0)));
            path.backend.request(0);
            path.gateway.await_metric("foregate_connections", 3.0);
            latch.open();
            calls.map(|call| call.join().unwrap())
        });
        assert_eq!(path.backend.requests().len(), 3, "{api} {operation}");
        let is_own = |reply: &Message| reply.header("cache-status") == Some("foregate; fwd=miss");
        assert!(replies.iter().all(is_own));
    }
}

#[test]
fn a_translated_or_paged_reply_tells_downstream_caches_of_the_limits() {
    let soap = "soap: { wsdl: batch.wsdl }";
    for (api, operation) in [("", PAGED), (soap, ""), (soap, "job: {}")] {
        let path = Path::new(api, operation, None);
        path.say(&["Cache-Control: private, no-cache"]);
        assert_eq!(
            path.call("ann", 0).header("cache-control"),
            Some("private, no-cache")
        );
    }
    let service = crate::soap::Service::of("");
    let reply = service.given(200, &["Cache-Control: no-store"], envelope("", "<t:m/>"));
    assert_eq!(reply.header("cache-control"), Some("no-store"));
}
