//! A fault's text reaches the caller whole, except for stack traces and the backend's address.

use serde_json::{Value, json};

use crate::soap::{Contract, Service};

fn fault(service: &Service, message: &str, detail: &str) -> Value {
    let message = message.replace('&', "&amp;").replace('<', "&lt;");
    let body = format!(
        "<s:Fault><faultcode>s:Server</faultcode><faultstring>{message}</faultstring><detail>{detail}</detail></s:Fault>"
    );
    service.given_body(500, &body).json()["fault"].take()
}

#[test]
fn a_message_that_only_resembles_a_trace_is_whole() {
    let service = Service::of("");
    for message in [
        "Card declined at Shop.de (order 4711). Do NOT retry",
        "Card declined at Shop.de(no funds). Do NOT retry",
        "Invalid value at order.lines[2].sku (must be 8 characters)",
        "Validation failed:\n  at least one line is required",
        "Validation failed:\n  at order.lines[2].sku (too short)\n  at order.id (missing)",
        "Rejected:\n\tat most 5 items\n   see terms.pdf (page 2)",
        "Closed at 17.00 (CET), open at 08:30:00. Write to us at example.com",
        "Pick up at Gate (12:30:45) or at St.Mary(Main entrance) today",
        "Stack trace: not available. Call support",
        "Lines:\n#0 [A-1] is sold out\n#1 {B} is late",
        "File \"orders.csv\", line 3 has no price",
        "Traceback of lot 7 failed",
        "Import failed:\n#1 orders.csv(12): amount is missing\n#2 orders.csv(19): bad date",
        "Row #3 invoice.pdf(2): page is unreadable. Do NOT retry",
        "#1 step.check(3): limit exceeded",
        "File \"rules.py\", line 3 of your upload is invalid. Do NOT retry",
        "File \"rules.py\", line 3, in column two is invalid",
        "Declined at Shop.Example.Com(order A4711). Do NOT retry",
        "Rule failed in Order.Total.Sum() for order 7",
        "Use a Billing.Invoice.Cancel() call first",
        "Failed:\n   at order.lines(sku missing)",
        "Failed:\n\tat order.lines(sku missing)\n\tat order.id(too long)",
        "Syntax error at /order/lines:12:5: unexpected element",
    ] {
        assert_eq!(fault(&service, message, "")["message"], message);
    }
}

#[test]
fn a_marker_takes_the_place_of_a_trace_and_the_rest_stays() {
    let service = Service::of("");
    for (before, trace, after) in [
        (
            "java.io.IOException: closed\n\t",
            "at com.acme.Db.open(Db.java:12) ~[app.jar:1.0]\n\tat java.base/jdk.internal.X.run(Native Method)\n\tat a.B$1.<init>(B.java)\n\t... 12 more",
            "\nDo NOT retry",
        ),
        (
            "Failed ",
            "at com.acme.Db.open(Db.java:12) at com.acme.Main.run(Unknown Source)",
            " today",
        ),
        (
            "Failed: [",
            "com.acme.Db.open(Db.java:12), com.acme.Main.run(Main.java:3)",
            "]",
        ),
        (
            "No order. ",
            r"at Acme.Orders.Get(Int32 id) in C:\my src\Orders.cs:line 4",
            "",
        ),
        (
            "No order. ",
            "at Acme.Orders.Get(Int32 id) at Acme.Api.Run()",
            "",
        ),
        ("No order.   ", "at Acme.Orders.Get(Int32 id)", ""),
        (
            "Failed\n   ",
            r"at A.B.C() in c:\a.cs:line 3",
            "\n  a refund.pdf was sent. Do NOT retry",
        ),
        (
            "Error: no\n    ",
            "at run (/srv/bin/www:1:2)\n    at /srv/bin/www:3:4",
            "",
        ),
        (
            "System.Exception: no\n   ",
            "at Orders.Get(List`1 ids, Boolean& all)\n   --- End of inner exception stack trace ---\n   at lambda_method(Closure , Object[] )\n   at Acme.Api.<Run>d__4.MoveNext()",
            "\nTicket 7",
        ),
        (
            "No\n\n",
            "Server stack trace: \n   at Acme.Rpc.Call(Message m)\n\nException rethrown at [0]: \n   at Acme.Rpc.Run()",
            "",
        ),
        (
            "Fehler\n   ",
            r"bei Acme.Orders..ctor(Int32 id) in C:\src\Orders.cs:Zeile 4",
            "",
        ),
        ("Erreur\n   ", "à Acme.Orders.Get(Int32 id)", ""),
        ("错误\n   ", "在 Acme.Orders.Get(Int32 id)", ""),
        (
            "Mono\n  ",
            "at Acme.Orders.Get (System.Int32 id) [0x00000] in <5f3a>:0",
            "",
        ),
        (
            "Error: no\n    ",
            "at JSON.parse (<anonymous>)\n    at [eval]:1:22\n    at Object.<anonymous> (/srv/app.js:1:2)\n    at new Promise (<anonymous>)\n    at async run (node:internal/main:3:4)\n    at /srv/b.js:5:6",
            "\nTry later",
        ),
        (
            "Exception: no ",
            "in /srv/x.php:3\nStack trace:\n#0 /srv/y.php(9): Db->open('a')\n#1 [internal function]: run()\n#2 {main}",
            "\nTry later",
        ),
        ("", "#0 C:\\www\\y.php(9): Db->open()\n#1 {main}", ""),
        (
            "Failed\n",
            "Traceback (most recent call last):\n  File \"/srv/x.py\", line 1, in run\n    db[key]\n    ~~^^^^^",
            "\nKeyError: 'a'\nTry later",
        ),
        (
            "",
            "File \"/srv/x.py\", line 1, in run\n    db[key]",
            "\nKeyError: 'a'",
        ),
    ] {
        let (text, kept) = (
            [before, trace, after].concat(),
            format!("{before}[stack trace removed]{after}"),
        );
        let detail = format!("<Trace><![CDATA[{text}]]></Trace>");
        let fault = fault(&service, &text, &detail);
        assert_eq!(fault["message"], kept);
        assert_eq!(fault["detail"]["$any"][0]["value"], kept);
    }
}

#[test]
fn business_data_under_the_name_trace_stack_or_hostname_is_whole() {
    let service = Contract {
        more: r#"<message name="Error"><part name="detail" element="t:Error"/></message>"#.into(),
        messages: r#"<input message="t:m"/><output message="t:m"/><fault name="Error" message="t:Error"/>"#,
        ..Contract::of("")
    }
    .and(r#"<element name="Error"><complexType><sequence>
        <element name="Trace" maxOccurs="9"><complexType><sequence><element name="Code" type="int"/></sequence></complexType></element>
        <element name="stack" type="string"/><element name="hostname" type="string"/></sequence></complexType></element>"#)
    .serve();
    let content =
        "<Trace><Code>4008</Code></Trace><stack>B-7</stack><hostname>shop.example</hostname>";
    assert_eq!(
        fault(&service, "no", &format!("<t:Error>{content}</t:Error>"))["detail"],
        json!({"Trace": [{"Code": 4008}], "stack": "B-7", "hostname": "shop.example"})
    );
    let row = r#"<row line="3" method="card" file="orders.csv"/>"#;
    assert_eq!(
        fault(&service, "no", &format!("{content}{row}"))["detail"]["$any"],
        json!([
            {"name": "Trace", "children": [{"name": "Code", "value": "4008"}]},
            {"name": "stack", "value": "B-7"},
            {"name": "hostname", "value": "shop.example"},
            {"name": "row", "attributes": {"line": "3", "method": "card", "file": "orders.csv"}, "value": ""},
        ])
    );
}

#[test]
fn a_trace_in_elements_and_the_machine_that_axis_names_are_marked() {
    let service = Service::of("");
    let detail = r#"<trace><frame class="com.acme.Db" file="Db.java" line="1" method="open"/></trace>
        <stack><item><file>/srv/x.php</file><line>3</line><function>run</function></item></stack>
        <StackTrace>main.run()</StackTrace><hostname xmlns="http://xml.apache.org/axis/">erp01</hostname>"#;
    assert_eq!(
        fault(&service, "no", detail)["detail"]["$any"],
        json!([
            {"name": "trace", "value": "[stack trace removed]"},
            {"name": "stack", "value": "[stack trace removed]"},
            {"name": "StackTrace", "value": "[stack trace removed]"},
            {"name": "hostname", "namespace": "http://xml.apache.org/axis/", "value": "[backend]"},
        ])
    );
}

#[test]
fn the_message_of_a_cause_stays() {
    let cause = "Caused by: com.a.Funds: Insufficient funds, do NOT retry";
    let text = format!(
        "Failed\n\tat com.a.B.c(B.java:1)\n{cause}\n\tat com.a.B.d(B.java:2)\n\t... 3 more"
    );
    let kept = format!("Failed\n\t[stack trace removed]\n{cause}\n\t[stack trace removed]");
    let fault = fault(
        &Service::of(""),
        &text,
        &format!("<stackTrace>{text}</stackTrace>"),
    );
    assert_eq!(fault["message"], kept);
    assert_eq!(fault["detail"]["$any"][0]["value"], kept);
}

#[test]
fn an_element_that_only_resembles_a_trace_is_whole() {
    let service = Service::of("");
    for detail in [
        "<v><line>3</line><method>POST</method><file>upload.js</file><reason>Too large</reason></v>",
        "<hasStackTrace>false</hasStackTrace>",
        "<haystackTrace>lot.find(7)</haystackTrace>",
        "<StackTrace>Account 7 is locked</StackTrace>",
        "<Trace>#1 step.check(3): limit exceeded</Trace>",
    ] {
        let fault = fault(&service, "no", detail).to_string();
        assert!(!fault.contains("removed"), "{detail} gave {fault}");
    }
}
