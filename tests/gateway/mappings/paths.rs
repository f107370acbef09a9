//! Paths into a reply, checked at load against its schema.

use crate::harness::Folder;
use crate::soap::Contract;

const REPLY: &str = r#"<element name="HighestSeverity" type="string"/>
<element name="Notes" type="t:Note" maxOccurs="unbounded"/>
<element name="Wrapped"><complexType><sequence><element name="Note" type="t:Note" maxOccurs="unbounded"/></sequence></complexType></element>
<element name="Shape" type="t:Shape"/>
<element name="Loose" type="anyType"/>
<element name="Record"><complexType><sequence><element name="Owner" type="string"/><any namespace="urn:o"/></sequence></complexType></element>"#;
const TYPES: &str = r#"<complexType name="Note"><sequence><element name="Message" type="string"/></sequence><attribute name="level" type="int"/></complexType>
<complexType name="Shape"><sequence/></complexType>
<complexType name="Circle"><complexContent><extension base="t:Shape"><sequence><element name="Radius" type="int"/></sequence></extension></complexContent></complexType>
<element name="refusal"><complexType><sequence><element name="Reason" type="string"/></sequence></complexType></element>"#;

const DOCUMENT: &str = "openapi: 3.0.0
info: { title: t, version: '1' }
servers: [{ url: 'http://backend.test' }]
paths:
  /a:
    get:
      operationId: call
      responses:
        '200':
          description: ok
          content:
            application/json:
              schema:
                properties:
                  severity: { type: string }
                  rows: { type: array, items: { oneOf: [{ properties: { amount: {} } }, { properties: { weight: {} } }] } }
                  closed: { type: object, properties: { total: {} }, additionalProperties: false }
                  labels: { type: object, properties: { colour: {} }, additionalProperties: { type: string } }
        '409':
          description: stale
          content: { application/json: { schema: { properties: { severities: {} } } } }
  /b:
    get:
      operationId: other
      responses:
        '200':
          description: ok
          content: { application/json: { schema: { properties: { problem: {} } } } }";

fn soap(settings: &str, policy: &str) -> Folder {
    let contract = Contract {
        more: r#"<message name="No"><part name="detail" element="t:refusal"/></message>"#
            .to_owned(),
        messages: r#"<input message="t:m"/><output message="t:m"/><fault name="No" message="t:No"/>"#,
        ..Contract::of(REPLY)
    };
    let policy = format!("auth: none\nsoap: {{ wsdl: api.wsdl, {settings} }}\n{policy}");
    contract.and(TYPES).folder().file("api.yaml", policy)
}

fn imported(policy: &str) -> Folder {
    let policy =
        format!("auth: none\nopenapi: {{ file: documents/api.yaml, expose: all }}\n{policy}");
    Folder::new()
        .file("documents/api.yaml", DOCUMENT)
        .file("api.yaml", policy)
}

fn own(keys: &str) -> String {
    format!("operations: {{ call: {{ {keys} }} }}")
}

/// `~` in the policy marks a name: the policy loads with `meant` there, and is refused with a
/// letter of that left out.
#[track_caller]
fn refuses_a_typo(folder: impl Fn(&str) -> Folder, policy: &str, meant: &str) {
    loads(folder(&policy.replace('~', meant)));
    let slip = [&meant[..2], &meant[3..]].concat();
    let output = folder(&policy.replace('~', &slip)).run(&["check", "."]);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success()
            && said.contains(&format!("the reply has no `{slip}`"))
            && said.contains(&format!("did you mean `{meant}`?")),
        "{policy}: {said}"
    );
}

#[track_caller]
fn loads(folder: Folder) {
    let output = folder.run(&["check", "."]);
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
fn a_typo_in_a_path_into_a_soap_reply_is_a_mistake() {
    let poll = |keys: &str| format!("job: {{ poll: {{ status: {{ operation: call }}, {keys} }} }}");
    for (keys, meant) in [
        ("response: { failed: response.body.~ }", "HighestSeverity"),
        (
            "response: { failed: 'has(response.body.~)' }",
            "HighestSeverity",
        ),
        (
            "response: { failed: 'response.body.Notes.exists(n, n.~ > 1)' }",
            "level",
        ),
        (
            "response: { failed: 'response.body.Wrapped.filter(n, n.level > 1)[0].~' }",
            "Message",
        ),
        (
            r#"response: { status: "response.body['Shape'].~ > 1 ? 200 : 201" }"#,
            "Radius",
        ),
        (
            "response: { headers: { X-Why: response.fault.detail.~ } }",
            "Reason",
        ),
        ("response: { text: response.body.Record.~ }", "Owner"),
        ("response: { select: /Notes/0/~ }", "Message"),
        (
            "response: { select: /Notes, body: { text: item.~ } }",
            "Message",
        ),
        ("response: { body: { Notes: { ~: null } } }", "Message"),
        (
            "response: { body: { Wrapped: { '*': item.~ } } }",
            "Message",
        ),
        ("response: { set: { /~/Owner: null } }", "Record"),
        (
            "response: { merge: false, body: { a: { b: response.body.~ } } }",
            "Notes",
        ),
        (
            "errors: { soap_fault: { text: response.body.fault.detail.~ } }",
            "Reason",
        ),
        (
            "request: { body: { Loose: page } }, paginate: { by: cursor, items: /Notes, next: response.body.~ }",
            "Loose",
        ),
        (
            "request: { body: { Loose: page } }, paginate: { by: page, items: /Notes }, response: { body: { ~: null } }",
            "level",
        ),
        (&poll("id: response.body.~, done: 'true'"), "Loose"),
        (&poll("id: '1', done: response.body.~ == 1"), "Loose"),
    ] {
        refuses_a_typo(|policy| soap("", policy), &own(keys), meant);
    }
    for policy in [
        "response: { failed: response.body.~ }",
        "helpers: { body: response.body }\nresponse: { failed: helpers.body.~ }",
        "backend: { login: { session: { open: { operation: call }, token: response.body.~, send: { header: X-Session } } } }",
    ] {
        refuses_a_typo(|policy| soap("", policy), policy, "HighestSeverity");
    }
    let login = "backend: { login: { basic: { username: a, password: b, expired: response.fault.~ == 'no' } } }";
    refuses_a_typo(|policy| soap("", policy), login, "message");
}

#[test]
fn a_key_that_the_schema_rules_out_is_a_mistake_however_it_is_spelt() {
    for (folder, words) in [
        (
            soap("", &own("response: { failed: response.body.Trouble }")),
            "api.yaml:3: the reply has no `Trouble`",
        ),
        (
            soap(
                "",
                &own("response: { failed: response.body.Notes.Message }"),
            ),
            "that is a list",
        ),
        (
            imported(&own("response: { failed: response.body.closed.trouble }")),
            "expected one of: total",
        ),
    ] {
        super::is_a_mistake(folder, words);
    }
}

#[test]
fn a_path_that_a_soap_reply_may_have_is_no_mistake() {
    for keys in [
        "response: { failed: response.body.Loose.anything.at.all }",
        r#"response: { failed: "response.body.Record['$any'][0].value" }"#,
        r#"response: { failed: "response.body.Shape['$type'] == 'Circle'" }"#,
        "response: { failed: 'has(response.body.Trouble) ? response.body.Trouble.text : null' }",
        "response: { failed: 'dyn(response.body).Trouble' }",
        "response: { failed: 'response.body.Notes.map(n, n.Message).exists(response, response.size() > 1)' }",
        "response: { body: { Fresh: { a: 1 }, Reason: null }, set: { /Fresh/a: null, /b: item.Fresh.a } }",
        "response: { body: { Notes: { '*': { Fresh: 1 } } }, set: { '/Notes/*/b': item.Fresh } }",
    ] {
        loads(soap("", &own(keys)));
    }
    loads(soap("", "response: { body: { Password: null } }"));
    loads(soap(
        "any: fields",
        &own("response: { failed: response.body.Record.Owners }"),
    ));
}

#[test]
fn a_typo_in_a_path_into_a_documented_reply_is_a_mistake() {
    for (keys, meant) in [
        ("response: { failed: response.body.~ }", "severity"),
        ("response: { body: { rows: { ~: null } } }", "weight"),
        ("paginate: { by: link, items: /~ }", "rows"),
        (
            "job: { poll: { id: response.body.closed.~, status: GET /s, done: response.body.severty } }",
            "total",
        ),
    ] {
        refuses_a_typo(imported, &own(keys), meant);
    }
    // An API's rule need only fit one of its operations.
    refuses_a_typo(imported, "response: { failed: response.body.~ }", "problem");

    let stated = |policy: &str| Folder::with_api("http://backend.test", policy);
    let output = "output: { body: { properties: { severity: {} }, additionalProperties: false } }";
    refuses_a_typo(
        stated,
        &own(&format!(
            "{output}, response: {{ failed: response.body.~ }}"
        )),
        "severity",
    );
    for response in [
        "{ failed: response.body.error }",
        "{ body: { severity: item.Severity, Severity: null } }",
    ] {
        loads(stated(&own(&format!("{output}, response: {response}"))));
    }
}

#[test]
fn a_path_that_a_documented_reply_may_have_is_no_mistake() {
    for keys in [
        "response: { failed: response.body.undocumented.text }",
        "response: { failed: response.body.labels.colours }",
        "response: { failed: 'response.status == 409 ? response.body.severities : null' }",
        "response: { body: { severities: null } }",
    ] {
        loads(imported(&own(keys)));
    }
}
