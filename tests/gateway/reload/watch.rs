use std::fs;
use std::os::unix::fs::symlink;

use super::{api, messages, mirror, next};
use crate::harness::{Folder, Gateway, Mock, until};
use crate::soap::{Contract, JSON};

fn watching(folder: Folder) -> Gateway {
    folder.serve_with(&[".", "--threads", "1", "--watch"])
}

#[track_caller]
fn await_call(gateway: &Gateway, path: &str, call: &str) {
    until(call, || gateway.get(path).text() == call);
}

#[test]
fn every_way_of_saving_is_seen() {
    let backend = mirror();
    let at = |path: &str| api(&format!("{}/{path}", backend.url()), "");
    let gateway = watching(Folder::with_api(&backend.url(), ""));
    gateway.save("api.yaml", at("a"));
    await_call(&gateway, "/api", "GET /a");
    fs::write(gateway.path().join("api.yaml"), at("b")).unwrap();
    await_call(&gateway, "/api", "GET /b");

    // A file that is missing is watched too.
    let why = next(&gateway, "reload_failed", || {
        gateway.save("new.yaml", at("${file:path.txt}"))
    });
    assert!(
        why.starts_with("--watch") && why.contains("path.txt"),
        "{why}"
    );
    for path in ["c", "d"] {
        gateway.save("path.txt", path);
        await_call(&gateway, "/new", &format!("GET /{path}"));
    }
    fs::remove_file(gateway.path().join("new.yaml")).unwrap();
    until("the API is gone", || gateway.get("/new").status() == 404);
    until("five reloads are logged", || {
        messages(&gateway, "reloaded").len() == 5
    });
    assert_eq!(messages(&gateway, "reload_failed").len(), 1);
}

#[test]
fn a_kubernetes_volume_is_followed_through_its_links() {
    let backend = mirror();
    let version = |name: &str| api(&format!("{}/{name}", backend.url()), "");
    let folder = Folder::new()
        .file("..1/api.yaml", version("one"))
        .file("..2/api.yaml", version("two"));
    let root = folder.path().to_owned();
    symlink("..1", root.join("..data")).unwrap();
    symlink("..data/api.yaml", root.join("api.yaml")).unwrap();
    let gateway = watching(folder);
    assert_eq!(gateway.get("/api").text(), "GET /one");

    symlink("..2", root.join("..data_tmp")).unwrap();
    fs::rename(root.join("..data_tmp"), root.join("..data")).unwrap();
    fs::remove_dir_all(root.join("..1")).unwrap();
    await_call(&gateway, "/api", "GET /two");
}

#[test]
fn a_wsdls_imports_are_watched_with_or_without_a_policy() {
    let backend = Mock::echo();
    let wsdl = Contract::of(r#"<element name="id" type="t:Id"/>"#)
        .and(r#"<include schemaLocation="id.xsd"/>"#)
        .wsdl();
    let xsd = |base| {
        format!(
            r#"<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:t"><simpleType name="Id"><restriction base="{base}"/></simpleType></schema>"#
        )
    };
    let folder = || {
        Folder::with_api(&backend.url(), "soap: { wsdl: wsdl/api.wsdl }")
            .file("wsdl/api.wsdl", &wsdl)
            .file("wsdl/id.xsd", xsd("int"))
    };
    for gateway in [
        watching(folder()),
        folder().serve_with(&[
            "--wsdl",
            "wsdl/api.wsdl",
            "--backend",
            &backend.url(),
            "--watch",
        ]),
    ] {
        let status = || {
            gateway
                .request("POST /api/call", &[JSON], br#"{"id": "a"}"#)
                .status()
        };
        assert_eq!(status(), 400);
        gateway.save("wsdl/id.xsd", xsd("string"));
        until("the new type is served", || status() == 200);
    }
}

#[test]
fn a_schema_that_arrives_after_its_policy_is_seen() {
    let backend = mirror();
    let gateway = watching(Folder::with_api(&backend.url(), ""));
    let policy = api(
        &backend.url(),
        "operations: { a: { route: GET /a, output: { body: later.json } } }",
    );
    next(&gateway, "reload_failed", || {
        gateway.save("new.yaml", policy)
    });
    gateway.save("later.json", "{}");
    await_call(&gateway, "/new/a", "GET /a");
}
