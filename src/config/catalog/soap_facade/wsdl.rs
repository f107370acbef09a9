//! The WSDL of a generated contract: document/literal wrapped, for SOAP 1.1 and 1.2.

use super::envelope::message_element;
use super::types::{Member, Record, Type, Types};
use super::{Fault, Generated};
use crate::formats::xml::{ns, write};

/// Each binding's prefix, and the end of its name.
const BINDINGS: [(&str, &str); 2] = [("soap", "Soap"), ("soap12", "Soap12")];

/// Lines of XML, indented.
#[derive(Default)]
struct Writer {
    out: String,
    depth: usize,
}

impl Writer {
    fn start(&mut self, name: &str, attributes: &[(&str, &str)]) {
        self.out
            .extend(["  ".repeat(self.depth).as_str(), "<", name]);
        attributes
            .iter()
            .for_each(|(name, value)| write::attribute(&mut self.out, name, value));
    }

    fn empty(&mut self, name: &str, attributes: &[(&str, &str)]) {
        self.start(name, attributes);
        self.out.push_str("/>\n");
    }

    fn element(
        &mut self,
        name: &str,
        attributes: &[(&str, &str)],
        content: impl FnOnce(&mut Self),
    ) {
        self.start(name, attributes);
        self.out.push_str(">\n");
        let before = self.out.len();
        self.depth += 1;
        content(self);
        self.depth -= 1;
        match self.out.len() == before {
            true => self.out.replace_range(before - 2.., "/>\n"),
            false => self
                .out
                .extend(["  ".repeat(self.depth).as_str(), "</", name, ">\n"]),
        }
    }

    fn text(&mut self, name: &str, text: &str) {
        self.out.push_str(&"  ".repeat(self.depth));
        message_element(&mut self.out, name, text);
        self.out.push('\n');
    }
}

pub(super) fn write(contract: &Generated, address: &str) -> String {
    let (service, namespace) = (
        contract.names.service.as_str(),
        contract.names.namespace.as_str(),
    );
    let top = [
        ("xmlns:wsdl", ns::WSDL),
        ("xmlns:soap", "http://schemas.xmlsoap.org/wsdl/soap/"),
        ("xmlns:soap12", "http://schemas.xmlsoap.org/wsdl/soap12/"),
        ("xmlns:xsd", ns::XSD),
        ("xmlns:tns", namespace),
        ("name", service),
        ("targetNamespace", namespace),
    ];
    let mut writer = Writer {
        out: "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n".to_owned(),
        ..Writer::default()
    };
    writer.element("wsdl:definitions", &top, |writer| {
        writer.element("wsdl:types", &[], |writer| {
            writer.element("xsd:schema", &[("targetNamespace", namespace)], |writer| {
                schema(writer, contract)
            })
        });
        let wrappers = contract
            .operations
            .iter()
            .flat_map(|operation| [&operation.input, &operation.output]);
        for (element, part) in wrappers
            .map(|wrapper| (wrapper.name.as_str(), "parameters"))
            .chain([("Problem", "problem")])
        {
            writer.element("wsdl:message", &[("name", element)], |writer| {
                writer.empty(
                    "wsdl:part",
                    &[("name", part), ("element", &format!("tns:{element}"))],
                )
            });
        }
        writer.element("wsdl:portType", &[("name", service)], |writer| {
            port_type(writer, contract)
        });
        BINDINGS
            .into_iter()
            .for_each(|(prefix, suffix)| binding(writer, contract, prefix, suffix));
        writer.element("wsdl:service", &[("name", service)], |writer| {
            for (prefix, suffix) in BINDINGS {
                let port = [
                    ("name", &*format!("{service}{suffix}")),
                    ("binding", &format!("tns:{service}{suffix}")),
                ];
                writer.element("wsdl:port", &port, |writer| {
                    writer.empty(&format!("{prefix}:address"), &[("location", address)])
                });
            }
        });
    });
    writer.out
}

fn port_type(writer: &mut Writer, contract: &Generated) {
    for operation in &contract.operations {
        writer.element("wsdl:operation", &[("name", &operation.name)], |writer| {
            operation
                .description
                .iter()
                .for_each(|text| writer.text("wsdl:documentation", text));
            writer.empty(
                "wsdl:input",
                &[("message", &format!("tns:{}", operation.input.name))],
            );
            writer.empty(
                "wsdl:output",
                &[("message", &format!("tns:{}", operation.output.name))],
            );
            writer.empty(
                "wsdl:fault",
                &[("name", "Problem"), ("message", "tns:Problem")],
            );
        });
    }
}

fn binding(writer: &mut Writer, contract: &Generated, prefix: &str, suffix: &str) {
    let (service, own) = (&contract.names.service, |local: &str| {
        format!("{prefix}:{local}")
    });
    writer.element(
        "wsdl:binding",
        &[
            ("name", &format!("{service}{suffix}")),
            ("type", &format!("tns:{service}")),
        ],
        |writer| {
            writer.empty(
                &own("binding"),
                &[
                    ("style", "document"),
                    ("transport", "http://schemas.xmlsoap.org/soap/http"),
                ],
            );
            for operation in &contract.operations {
                writer.element("wsdl:operation", &[("name", &operation.name)], |writer| {
                    writer.empty(&own("operation"), &[("soapAction", &operation.name)]);
                    for message in ["wsdl:input", "wsdl:output"] {
                        writer.element(message, &[], |writer| {
                            writer.empty(&own("body"), &[("use", "literal")])
                        });
                    }
                    writer.element("wsdl:fault", &[("name", "Problem")], |writer| {
                        writer.empty(&own("fault"), &[("name", "Problem"), ("use", "literal")])
                    });
                });
            }
        },
    );
}

fn schema(writer: &mut Writer, contract: &Generated) {
    let types = &contract.types;
    for wrapper in contract
        .operations
        .iter()
        .flat_map(|operation| [&operation.input, &operation.output])
    {
        writer.element("xsd:element", &[("name", &wrapper.name)], |writer| {
            complex_type(writer, types, wrapper, &[])
        });
    }
    types
        .records
        .iter()
        .for_each(|record| complex_type(writer, types, record, &[("name", &record.name)]));

    let in_sequence = |writer: &mut Writer, content: &dyn Fn(&mut Writer)| {
        writer.element("xsd:complexType", &[], |writer| {
            writer.element("xsd:sequence", &[], content)
        })
    };
    let optional = |writer: &mut Writer, name: &str| {
        writer.empty(
            "xsd:element",
            &[
                ("name", name),
                (
                    "type",
                    if name == "status" {
                        "xsd:int"
                    } else {
                        "xsd:string"
                    },
                ),
                ("minOccurs", "0"),
            ],
        )
    };
    writer.element("xsd:element", &[("name", "Problem")], |writer| {
        in_sequence(writer, &|writer| {
            Fault::MEMBERS
                .iter()
                .for_each(|name| optional(writer, name));
            let errors = [
                ("name", "errors"),
                ("minOccurs", "0"),
                ("maxOccurs", "unbounded"),
            ];
            writer.element("xsd:element", &errors, |writer| {
                in_sequence(writer, &|writer| {
                    ["pointer", "detail"]
                        .iter()
                        .for_each(|name| optional(writer, name))
                })
            });
        });
    });
}

fn complex_type(writer: &mut Writer, types: &Types, record: &Record, name: &[(&str, &str)]) {
    let members = |is_attribute: bool| {
        record
            .members
            .iter()
            .filter(move |member| member.is_attribute == is_attribute)
    };
    writer.element("xsd:complexType", name, |writer| {
        writer.element("xsd:sequence", &[], |writer| {
            members(false).for_each(|member| declaration(writer, types, member))
        });
        members(true).for_each(|member| declaration(writer, types, member));
    });
}

fn declaration(writer: &mut Writer, types: &Types, member: &Member) {
    let (named, values) = match &member.kind {
        Type::Simple(builtin, values) => (format!("xsd:{builtin}"), &values[..]),
        Type::Json => ("xsd:string".to_owned(), &[][..]),
        Type::Record(index) => (format!("tns:{}", types.records[*index].name), &[][..]),
    };
    let is_element = !member.is_attribute;
    let attributes = [
        (true, ("name", member.name.as_str())),
        (values.is_empty(), ("type", &named)),
        (
            is_element && (member.repeats || !member.is_required),
            ("minOccurs", "0"),
        ),
        (member.repeats, ("maxOccurs", "unbounded")),
        (is_element && member.is_nillable, ("nillable", "true")),
        (!is_element && member.is_required, ("use", "required")),
    ];
    let attributes = Vec::from_iter(
        attributes
            .into_iter()
            .filter_map(|(applies, attribute)| applies.then_some(attribute)),
    );
    writer.element(
        if is_element {
            "xsd:element"
        } else {
            "xsd:attribute"
        },
        &attributes,
        |writer| {
            let words = Vec::from_iter(
                member
                    .description
                    .as_deref()
                    .into_iter()
                    .chain(matches!(member.kind, Type::Json).then_some("JSON, as text.")),
            );
            if !words.is_empty() {
                writer.element("xsd:annotation", &[], |writer| {
                    writer.text("xsd:documentation", &words.join(" "))
                });
            }
            if !values.is_empty() {
                let listed = |writer: &mut Writer| {
                    values
                        .iter()
                        .for_each(|value| writer.empty("xsd:enumeration", &[("value", value)]))
                };
                writer.element("xsd:simpleType", &[], |writer| {
                    writer.element("xsd:restriction", &[("base", &named)], listed)
                });
            }
        },
    );
}
