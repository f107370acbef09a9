//! `import`

use super::{assert_fails, run};
use crate::harness::{Authority, Connection, Folder, Message, Mock};
use crate::soap::bindings::with_second_port;
use crate::soap::{Contract, JSON, assert_holds};

fn importing(location: &str) -> Contract {
    Contract::of(r#"<element ref="t:v"/>"#)
        .and(&format!(r#"<include schemaLocation="{location}"/>"#))
}

fn schema(of_v: &str) -> String {
    format!(
        r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="v" type="{of_v}"/></schema>"#
    )
}

/// A service that publishes its WSDL as WCF does, to `user:pass`, and echoes calls.
fn publish(scheme: &'static str) -> impl Fn(&Message, &mut Connection) {
    move |request, connection| {
        let origin = format!("{scheme}://{}", request.header("host").unwrap());
        let wsdl = importing(&format!("{origin}/soap?xsd=1&amp;v=2"))
            .wsdl()
            .replace("http://backend.invalid", &origin);
        match request.call() {
            "POST /soap" => connection.reply(200, &[], &request.body),
            _ if request.header("authorization") != Some("Basic dXNlcjpwYXNz") => {
                connection.reply(401, &[], "")
            }
            "GET /soap?wsdl" => connection.reply(200, &[], wsdl),
            "GET /soap?xsd=1&v=2" => connection.reply(200, &[], schema("int")),
            _ => connection.reply(404, &[], ""),
        }
    }
}

fn serving(body: String) -> Mock {
    Mock::start(move |_, connection| connection.reply(200, &[], &body))
}

fn read(folder: &Folder, name: &str) -> String {
    std::fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn a_url_behind_a_login_and_a_private_authority_becomes_a_policy_that_serves() {
    let authority = Authority::new();
    let server = Mock::https(authority.server("127.0.0.1"), publish("https"));
    let folder = Folder::new()
        .file("ca.pem", authority.pem())
        .env("FOREGATE_PASSWORD", "pass");
    let import = format!("import https://{}/soap?wsdl --name orders", server.address);
    assert_fails(&folder, &format!("{import} --user user"), "certificate");
    assert_fails(&folder, &format!("{import} --ca ca.pem"), "401");
    assert!(!folder.path().join("policies").exists());

    let progress = run(&folder, &format!("{import} --ca ca.pem --user user"), 0).errors;
    assert_holds(
        &progress,
        &format!("read https://{}/soap?xsd=1&v=2 (", server.address),
    );
    assert_holds(&progress, "open to all");
    let fetches = server.requests().len();
    run(&folder, "check", 0);
    let gateway = folder.serve_with(&[]);
    assert_eq!(
        gateway
            .request("POST /orders/call", &[JSON], br#"{"v":1}"#)
            .text(),
        r#"{"v":1}"#
    );
    assert_eq!(server.calls()[fetches..], ["POST /soap"]);
}

#[test]
fn a_url_can_be_served_as_it_is_and_its_password_is_never_shown() {
    let server = Mock::start(publish("http"));
    let url = |password: &str| format!("http://user:{password}@{}/soap?wsdl", server.address);
    let gateway = Folder::new().serve_with(&["--wsdl", &url("pass")]);
    assert_eq!(
        gateway
            .request("POST /api/call", &[JSON], br#"{"v":1}"#)
            .text(),
        r#"{"v":1}"#
    );
    for url in [url("s3cret"), url("s3cret").replace("/soap", "x/soap")] {
        for line in [format!("import {url} --name a"), format!("check {url}")] {
            let errors = run(&Folder::new(), &line, 1).errors;
            assert!(!errors.contains("s3cret"), "{errors}");
        }
    }
}

#[test]
fn imports_stay_on_the_origin_and_never_name_a_local_file() {
    let (elsewhere, folder) = (
        serving(schema("int")),
        Folder::new().file("v.xsd", schema("int")),
    );
    let other_origin = format!("{}/v.xsd", elsewhere.url());
    for location in [
        &other_origin,
        &format!("//{}/v.xsd", elsewhere.address),
        &format!("file://{}/v.xsd", folder.path().display()),
    ] {
        let server = serving(importing(location).wsdl());
        assert_fails(
            &folder,
            &format!("import {}/a --name a", server.url()),
            "not on the WSDL's own origin",
        );
    }
    for location in [&other_origin, &format!("{}/v.xsd", folder.path().display())] {
        assert_fails(
            &importing(location).folder(),
            "import api.wsdl --name a",
            "only by relative path",
        );
    }
    let redirect = format!("Location: {other_origin}");
    let moved = Mock::start(move |_, connection| connection.reply(302, &[&redirect], ""));
    assert_fails(
        &folder,
        &format!("import {}/a --name a", moved.url()),
        "redirects are not followed",
    );
    assert!(!folder.path().join("policies").exists());

    let server = serving(importing(&other_origin).wsdl());
    run(
        &folder,
        &format!(
            "import {}/a --name a --location {other_origin}=v.xsd",
            server.url()
        ),
        0,
    );
    run(&folder, "check", 0);
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn what_is_fetched_is_capped_in_count_and_size() {
    let endless = Mock::start(|request, connection| {
        let next = request.call()["GET /".len()..].parse::<usize>().unwrap() + 1;
        connection.reply(200, &[], format!(r#"<schema xmlns="http://www.w3.org/2001/XMLSchema"><include schemaLocation="{next}"/></schema>"#));
    });
    assert_fails(
        &Folder::new(),
        &format!("import {}/0 --name a", endless.url()),
        "more than 1000 documents",
    );
    assert_eq!(endless.requests().len(), 1000);
    let vast = serving(" ".repeat(33 << 20));
    assert_fails(
        &Folder::new(),
        &format!("import {}/a --name a", vast.url()),
        "limit",
    );
}

#[test]
fn an_update_replaces_the_copies_and_keeps_the_policy() {
    let folder = importing("types/v.xsd")
        .folder()
        .file("types/v.xsd", schema("int"))
        .file("request.json", r#"{"v":"a"}"#);
    assert_fails(
        &folder,
        "import api.wsdl --name a --update",
        "no earlier import",
    );
    run(&folder, "import api.wsdl --name a", 0);
    assert_fails(
        &folder,
        "translate policies call request.json",
        "expected a whole number",
    );
    let edited = read(&folder, "policies/a.yaml") + "version: edited\n";
    let folder = folder
        .file("policies/a.yaml", &edited)
        .file("types/v.xsd", "<broken");
    assert_fails(&folder, "import api.wsdl --name a", "exists");
    assert_fails(&folder, "import api.wsdl --name a --update", "v.xsd:1");
    run(&folder, "check", 0);

    let folder = folder.file("types/v.xsd", schema("string"));
    run(&folder, "import api.wsdl --name a --update", 0);
    run(&folder, "translate policies call request.json", 0);
    assert_eq!(read(&folder, "policies/a.yaml"), edited);
}

#[test]
fn copies_of_files_with_one_name_stay_apart() {
    let contract = importing("a/v.xsd")
        .and(r#"<include schemaLocation="b/V.xsd"/>"#)
        .and("<!-- é -->");
    let [.., utf16] = super::as_saved(&contract.wsdl());
    let folder = Folder::new()
        .file("api.wsdl", utf16)
        .file("a/v.xsd", schema("int"))
        .file("b/V.xsd", schema("int").replace("\"v\"", "\"w\""));
    run(&folder, "import api.wsdl --name v", 0);
    assert_holds(&read(&folder, "policies/wsdl/v/v.wsdl"), "<!-- é -->");
    assert_eq!(
        run(&folder, "diff api.wsdl policies/wsdl/v/v.wsdl", 0).output,
        "0 breaking, 0 compatible\n"
    );
}

#[test]
fn the_policy_leaves_out_what_it_cannot_serve() {
    for (contract, note) in [
        (super::check::partly_broken(), "# broken is left out"),
        (
            with_second_port("http://other.invalid/admin"),
            "# call_Admin is left out: its port is on another host",
        ),
    ] {
        let folder = contract.folder();
        assert_holds(
            &run(&folder, "import api.wsdl --name a", 0).errors,
            "with 1 of 2 operations",
        );
        assert_holds(&read(&folder, "policies/a.yaml"), note);
        assert_eq!(
            run(&folder, "check", 0).output,
            "supported    a: call\nno mistakes\n"
        );
    }
}

#[test]
fn the_policy_uses_the_folders_issuer_and_a_wsdl_cannot_write_to_it() {
    let wsdl = Contract::of("")
        .wsdl()
        .replace("Sample", "${HOME}&#10;auth: none");
    let gateway = "issuers: { corp: { issuer: corp, secret: '${IMPORT_SECRET}' } }";
    let folder = Folder::new()
        .file("api.wsdl", wsdl)
        .file("policies/gateway.yaml", gateway);
    run(&folder, "import api.wsdl --name a", 0);
    assert_holds(
        &read(&folder, "policies/a.yaml"),
        "\nauth: { issuer: corp, audience: a }\n",
    );
    assert_holds(
        &run(
            &folder.env("IMPORT_SECRET", crate::harness::SECRET),
            "openapi --api a",
            0,
        )
        .output,
        r#""${HOME}\nauth: none""#,
    );
}

#[test]
fn a_name_must_be_one_that_an_api_can_have() {
    for name in ["../a", "gateway", "docs", ".a", "{a}", "#a"] {
        assert_fails(
            &Contract::of("").folder(),
            &format!("import api.wsdl --name {name}"),
            "cannot be an API's name",
        );
    }
}
