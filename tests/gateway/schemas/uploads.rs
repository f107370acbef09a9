//! Files stream, and a form that is refused never reaches the backend whole.

use super::forward_modes::{MODES, in_chunks, in_every_mode};
use super::pointers;
use crate::harness::{Folder, Gateway, Mock, gzip, pattern};

const MULTIPART: &str = "Content-Type: multipart/form-data; boundary=\"cut\"";
const INPUT: &str = "{ form: { required: [file, year], additionalProperties: false, properties: { \
    year: { type: integer }, tags: { type: array, items: { type: string } }, \
    file: { type: string, format: binary, contentMediaType: text/csv, minLength: 1, maxLength: 9000000 } } } }";

fn field(name: &str, text: &str) -> Vec<u8> {
    format!("--cut\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{text}\r\n")
        .into_bytes()
}

fn file(media_type: &str, size: usize) -> Vec<u8> {
    let head = format!(
        "--cut\r\nContent-Disposition: form-data; name=file; filename=\"é.csv\"\r\nContent-Type: {media_type}\r\n\r\n"
    );
    [head.as_bytes(), &pattern(size), b"\r\n"].concat()
}

fn form(parts: &[Vec<u8>]) -> Vec<u8> {
    [&parts.concat()[..], b"--cut--\r\n"].concat()
}

#[test]
fn a_valid_form_arrives_byte_for_byte() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, &in_every_mode(INPUT));
    for call in MODES.map(|way| format!("POST /api/{way}")) {
        for size in [1, 700_000] {
            let body = |year| {
                form(&[
                    field("tags", "a"),
                    file("text/csv", size),
                    field("year", year),
                ])
            };
            assert!(gateway.request(&call, &[MULTIPART], &body("1")).body == body("1"));
            assert!(in_chunks(&gateway, &call, MULTIPART, &body("2")).body == body("2"));
        }
    }
}

#[test]
fn a_small_form_is_refused_before_the_backend_is_touched() {
    let backend = Mock::echo();
    let gateway = Gateway::before(&backend, &in_every_mode(INPUT));
    let (year, csv) = (|| field("year", "1"), || file("text/csv", 9));
    for call in MODES.map(|way| format!("POST /api/{way}")) {
        for (parts, pointer) in [
            (vec![year()], "/file"),
            (vec![year(), field("file", "")], "/file"),
            (vec![year(), file("text/csv", 0)], "/file"),
            (vec![year(), file("image/png", 9)], "/file"),
            (vec![year(), csv(), csv()], "/file"),
            (vec![csv(), field("year", "x")], "/year"),
            (vec![csv(), year(), field("other", "")], "/other"),
        ] {
            assert_eq!(
                pointers(&gateway.request(&call, &[MULTIPART], &form(&parts))),
                [pointer]
            );
            assert_eq!(
                pointers(&in_chunks(&gateway, &call, MULTIPART, &form(&parts))),
                [pointer]
            );
        }
    }
    let valid = form(&[year(), csv()]);
    let changed = |from: &str, to: &str| {
        String::from_utf8_lossy(&valid)
            .replacen(from, to, 1)
            .into_bytes()
    };
    for malformed in [
        valid[..valid.len() - 4].to_vec(),
        [&valid[..], &valid].concat(),
        changed("1\r\n--cut", "1\n--cut"),
        changed("name=file", "name=file; name=year"),
        changed("name=file", "name=file; name*=utf-8''year"),
        changed(
            "Content-Type",
            "Content-Transfer-Encoding: base64\r\nContent-Type",
        ),
        form(&vec![field("tags", ""); 1001]),
    ] {
        let reply = gateway.request("POST /api/direct", &[MULTIPART], &malformed);
        assert_eq!(gateway.reason(&reply), "malformed_body");
    }
    let zipped = gateway.request(
        "POST /api/direct",
        &[MULTIPART, "Content-Encoding: gzip"],
        &gzip(&valid),
    );
    zipped.problem(415, "unsupported_media_type");
    assert_eq!(backend.connections(), 0);
}

#[test]
fn a_large_upload_is_not_held_and_loses_its_end_if_it_is_refused() {
    let backend = Mock::start(|_, connection| connection.reply(200, &[], ""));
    let folder = Folder::with_api(&backend.url(), &in_every_mode(INPUT));
    let gateway = folder
        .file("gateway.yaml", "limits: { buffered: 1MiB }")
        .serve();
    let body = |size, year| form(&[file("text/csv", size), field("year", year)]);
    for call in ["POST /api/direct", "POST /api/stored"] {
        assert_eq!(
            pointers(&gateway.request(call, &[MULTIPART], &body(8_000_000, "x"))),
            ["/year"]
        );
        assert_eq!(
            pointers(&in_chunks(&gateway, call, MULTIPART, &body(8_000_000, "x"))),
            ["/year"]
        );
        assert_eq!(
            pointers(&gateway.request(call, &[MULTIPART], &body(9_000_001, "1"))),
            ["/file"]
        );
    }
    for cut_short in [0, 1, 2].map(|index| backend.request(index)) {
        assert!(!cut_short.whole && !cut_short.body.trim_ascii_end().ends_with(b"--cut--"));
    }
    assert_eq!(backend.connections(), 3);
    for (index, call) in [(3, "POST /api/direct"), (4, "POST /api/stored")] {
        assert_eq!(
            gateway
                .request(call, &[MULTIPART], &body(9_000_000, "1"))
                .status(),
            200
        );
        assert!(backend.request(index).body == body(9_000_000, "1"));
    }
}

#[test]
fn a_body_that_is_a_file_or_text_keeps_to_its_schema() {
    let policy = "limits: { content_types: [text/csv] }\noperations:\n  \
        file: { input: { body: { type: string, format: binary, maxLength: 3 } } }\n  \
        text: { input: { body: { type: string, pattern: '^é,' } } }";
    let gateway = Gateway::before(&Mock::echo(), policy);
    let post = |call, body: &[u8]| {
        gateway
            .request(call, &["Content-Type: text/csv; charset=latin1"], body)
            .status()
    };
    assert_eq!(
        [&b"\xff\0a"[..], b"abcd", b""].map(|body| post("POST /api/file", body)),
        [200, 400, 400]
    );
    assert_eq!(
        [&b"\xe9,b"[..], b"a,b"].map(|body| post("POST /api/text", body)),
        [200, 400]
    );
}
