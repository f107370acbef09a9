//! JSON to XML to JSON is the identity, for generated schemas and values. These use the library,
//! since each case has a contract of its own.

use base64::prelude::{BASE64_STANDARD, Engine};
use foregate::internals::json::{self, Value};
use foregate::internals::{Documents, Loader, Received, Service, Settings};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::Contract;

type Members = Vec<json::Member<'static>>;

const SCALARS: [&str; 12] = [
    "string",
    "boolean",
    "int",
    "unsignedLong",
    "integer",
    "decimal",
    "double",
    "dateTime",
    "base64Binary",
    "hexBinary",
    "QName",
    "NMTOKENS",
];

#[derive(Debug, Clone)]
enum Type {
    Scalar(&'static str),
    Any,
    /// `ArrayOfX`, or a `soapenc:Array` where the binding is encoded.
    Array(Box<Type>),
    /// Text with an attribute.
    Text(&'static str),
    /// An attribute's type, and the content.
    Object(&'static str, Vec<Particle>),
    /// A base type with one element, and a type that extends it by another.
    Derived(Box<(Type, Type)>),
}

#[derive(Debug, Clone)]
enum Particle {
    Element {
        of: Type,
        optional: bool,
        repeats: bool,
        nillable: bool,
    },
    Choice(Type, Type),
    /// A repeating sequence of two, of which the second is optional.
    Rounds(Type, Type),
}

fn types() -> impl Strategy<Value = Type> {
    let leaf = prop_oneof![4 => select(&SCALARS[..]).prop_map(Type::Scalar), 1 => select(&SCALARS[..]).prop_map(Type::Text), 1 => Just(Type::Any)];
    let tree = leaf.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            inner.clone().prop_map(|item| Type::Array(item.into())),
            (inner.clone(), inner.clone()).prop_map(|pair| Type::Derived(pair.into())),
            objects(inner),
        ]
    });
    objects(tree.boxed())
}

fn objects(inner: BoxedStrategy<Type>) -> impl Strategy<Value = Type> {
    let particle = prop_oneof![
        4 => (inner.clone(), any::<[bool; 3]>()).prop_map(|(of, [optional, repeats, nillable])| Particle::Element { of, optional, repeats, nillable }),
        1 => (inner.clone(), inner.clone()).prop_map(|(first, second)| Particle::Choice(first, second)),
        1 => (inner.clone(), inner).prop_map(|(first, second)| Particle::Rounds(first, second)),
    ];
    (select(&SCALARS[..]), vec(particle, 1..5))
        .prop_map(|(attribute, content)| Type::Object(attribute, content))
}

/// Declares types, and says which JSON each of them has.
struct Schema {
    declarations: String,
    count: usize,
    encoded: bool,
}

impl Schema {
    /// The type's name, and its values in the form that replies have.
    fn declare(&mut self, declared: &Type) -> (String, BoxedStrategy<Value<'static>>) {
        self.count += 1;
        let name = format!("T{}", self.count);
        let (content, values) = match declared {
            Type::Scalar(name) => return ((*name).to_owned(), scalars(name)),
            Type::Any => {
                let dated = scalars("dateTime").prop_map(|date| {
                    Value::Object(
                        [member("$type", text("xsd:dateTime")), member("value", date)].concat(),
                    )
                });
                return (
                    "anyType".to_owned(),
                    prop_oneof![
                        scalars("string"),
                        scalars("int"),
                        scalars("decimal"),
                        scalars("boolean"),
                        dated
                    ]
                    .boxed(),
                );
            }
            Type::Array(item) => {
                let (item, values) = self.declare(item);
                let content = match self.encoded {
                    true => format!(
                        r#"<complexContent xmlns:e="http://schemas.xmlsoap.org/soap/encoding/" xmlns:w="http://schemas.xmlsoap.org/wsdl/"><restriction base="e:Array"><attribute ref="e:arrayType" w:arrayType="{item}[]"/></restriction></complexContent>"#
                    ),
                    false => format!(
                        r#"<sequence><element name="item" type="{item}" nillable="true" minOccurs="0" maxOccurs="unbounded"/></sequence>"#
                    ),
                };
                (content, vec(or_null(values), 0..3).prop_map(array).boxed())
            }
            Type::Text(base) => (
                format!(
                    r#"<simpleContent><extension base="{base}"><attribute name="at" type="{base}"/></extension></simpleContent>"#
                ),
                object(vec![
                    maybe(keyed("at", scalars(base))),
                    keyed("value", scalars(base)),
                ]),
            ),
            Type::Object(attribute, particles) => {
                let (mut content, mut members, mut groups) = (
                    String::new(),
                    vec![maybe(keyed("at", scalars(attribute)))],
                    0,
                );
                for particle in particles {
                    groups += usize::from(matches!(particle, Particle::Rounds(..)));
                    let (declaration, values) = self.particle(particle, groups);
                    content += &declaration;
                    members.push(values);
                }
                (
                    format!(
                        r#"<sequence>{content}</sequence><attribute name="at" type="{attribute}"/>"#
                    ),
                    object(members),
                )
            }
            Type::Derived(pair) => {
                let ((base, inherited), (more, added)) =
                    (self.element(&pair.0, ""), self.element(&pair.1, ""));
                self.declarations += &format!(
                    r#"<complexType name="{name}More"><complexContent><extension base="t:{name}"><sequence>{more}</sequence></extension></complexContent></complexType>"#
                );
                let named = |name: &str| keyed("$type", Just(text(name)).boxed());
                let values = prop_oneof![
                    object(vec![named(&name), inherited.clone()]),
                    object(vec![named(&format!("{name}More")), inherited, added])
                ];
                (format!("<sequence>{base}</sequence>"), values.boxed())
            }
        };
        self.declarations += &format!(r#"<complexType name="{name}">{content}</complexType>"#);
        (format!("t:{name}"), values)
    }

    /// `groups` counts the repeating groups of the type so far.
    fn particle(&mut self, particle: &Particle, groups: usize) -> (String, BoxedStrategy<Members>) {
        match particle {
            Particle::Element {
                of,
                optional,
                repeats,
                nillable,
            } => {
                let (type_name, mut values) = self.declare(of);
                let (name, min, max) = (
                    self.element_name(),
                    usize::from(!optional),
                    if *repeats { 3 } else { 1 },
                );
                if *nillable {
                    values = or_null(values);
                }
                let members = match (repeats, optional) {
                    (true, _) => keyed(&name, vec(values, min..=max).prop_map(array).boxed()),
                    (false, true) => maybe(keyed(&name, values)),
                    (false, false) => keyed(&name, values),
                };
                (
                    format!(
                        r#"<element name="{name}" type="{type_name}" minOccurs="{min}" maxOccurs="{max}" nillable="{nillable}"/>"#
                    ),
                    members,
                )
            }
            Particle::Choice(first, second) => {
                let ((first, either), (second, or)) = (
                    self.element(first, ""),
                    self.element(second, r#"form="qualified""#),
                );
                (
                    format!("<choice>{first}{second}</choice>"),
                    prop_oneof![either, or].boxed(),
                )
            }
            Particle::Rounds(first, second) => {
                let ((first, always), (second, sometimes)) = (
                    self.element(first, ""),
                    self.element(second, r#"minOccurs="0""#),
                );
                let rounds = vec(object(vec![always, maybe(sometimes)]), 0..3).prop_map(array);
                let key = if groups == 1 {
                    "$items".to_owned()
                } else {
                    format!("$items_{groups}")
                };
                (
                    format!(
                        r#"<sequence minOccurs="0" maxOccurs="unbounded">{first}{second}</sequence>"#
                    ),
                    keyed(&key, rounds.boxed()),
                )
            }
        }
    }

    fn element(&mut self, of: &Type, attributes: &str) -> (String, BoxedStrategy<Members>) {
        let ((type_name, values), name) = (self.declare(of), self.element_name());
        (
            format!(r#"<element name="{name}" type="{type_name}" {attributes}/>"#),
            keyed(&name, values),
        )
    }

    fn element_name(&mut self) -> String {
        self.count += 1;
        format!("e{}", self.count)
    }
}

fn scalars(name: &str) -> BoxedStrategy<Value<'static>> {
    let number = |digits: String| Value::Number(digits.into());
    match name {
        "string" => r#"[\t\n\r <>&"'\]\\a-c\u{85}\u{2028}é\u{fffd}😀]{0,6}"#
            .prop_map(text)
            .boxed(),
        "boolean" => any::<bool>().prop_map(Value::Bool).boxed(),
        "int" => any::<i32>()
            .prop_map(move |value| number(value.to_string()))
            .boxed(),
        "unsignedLong" => any::<u64>()
            .prop_map(move |value| number(value.to_string()))
            .boxed(),
        "integer" => "0|-?[1-9][0-9]{0,50}".prop_map(number).boxed(),
        "decimal" => r"(0|-?[1-9][0-9]{0,30})\.[0-9]{1,30}"
            .prop_map(number)
            .boxed(),
        "double" => prop_oneof![
            r"-?[0-9](\.[0-9]{1,17})?([eE][-+]?[0-9]{1,2})?".prop_map(number),
            "-?INF|NaN".prop_map(text)
        ]
        .boxed(),
        "dateTime" => r"[12][0-9]{3}-0[1-9]-1[0-9]T1[0-9]:00:59(\.[0-9]{1,9})?(Z|[+-]0[0-9]:30)?"
            .prop_map(text)
            .boxed(),
        "base64Binary" | "hexBinary" => vec(prop_oneof![any::<u8>(), select(&b"\r\n-"[..])], 0..8)
            .prop_map(|bytes| text(BASE64_STANDARD.encode(bytes)))
            .boxed(),
        "QName" => r"(\{urn:[a-t&]\})?[a-zé]{1,3}".prop_map(text).boxed(),
        "NMTOKENS" => vec("[a-z0-9]{1,3}".prop_map(text), 1..4)
            .prop_map(array)
            .boxed(),
        other => unreachable!("{other}"),
    }
}

fn text(text: impl Into<String>) -> Value<'static> {
    Value::String(text.into().into())
}

fn member(key: &str, value: Value<'static>) -> Members {
    vec![(key.to_owned().into(), value)]
}

fn keyed(key: &str, values: BoxedStrategy<Value<'static>>) -> BoxedStrategy<Members> {
    let key = key.to_owned();
    values.prop_map(move |value| member(&key, value)).boxed()
}

fn maybe(members: BoxedStrategy<Members>) -> BoxedStrategy<Members> {
    prop_oneof![Just(Vec::new()), members].boxed()
}

fn or_null(values: BoxedStrategy<Value<'static>>) -> BoxedStrategy<Value<'static>> {
    prop_oneof![1 => Just(Value::Null), 3 => values].boxed()
}

fn object(members: Vec<BoxedStrategy<Members>>) -> BoxedStrategy<Value<'static>> {
    members
        .prop_map(|members| Value::Object(members.concat()))
        .boxed()
}

struct Only<'w>(&'w str);

impl Loader for Only<'_> {
    fn locate(&self, _: &str, reference: &str) -> Result<String, String> {
        Err(format!("no {reference}"))
    }

    fn read(&mut self, _: &str, _: usize) -> Result<Vec<u8>, String> {
        Ok(self.0.into())
    }
}

fn assert_identity(encoded: bool, soap12: bool, mtom: bool) {
    let cases = types().prop_flat_map(move |root| {
        let mut schema = Schema {
            declarations: String::new(),
            count: 0,
            encoded,
        };
        let (_, values) = schema.declare(&root);
        let literal = Contract {
            schema: schema.declarations + r#"<element name="m" type="t:T1"/>"#,
            ..Contract::of("")
        };
        let (contract, values) = match encoded {
            true => (
                Contract {
                    parts: r#"<part name="v" type="t:T1"/>"#,
                    binding: r#"<soap:binding style="rpc"/>"#,
                    bound: r#"<soap:body use="encoded"/>"#,
                    ..literal
                },
                object(vec![keyed("v", values)]),
            ),
            false => (literal, values),
        };
        (
            Just(contract.wsdl().replace(
                "wsdl/soap/",
                if soap12 { "wsdl/soap12/" } else { "wsdl/soap/" },
            )),
            vec(values, 4),
        )
    });
    let seed = u64::from(encoded) << 2 | u64::from(soap12) << 1 | u64::from(mtom);
    let config = Config {
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&cases, |(wsdl, values)| {
        let documents = Documents::load("api.wsdl", &mut Only(&wsdl))?;
        let mut service = Service::compile(
            &documents,
            &Settings {
                mtom: Some(mtom),
                ..Settings::default()
            },
        )?;
        let operation = service.operations.remove(0).operation?;
        for mut sent in values {
            let outgoing = operation
                .write_request(sent.clone(), "")
                .map_err(|violations| TestCaseError::fail(violations[0].to_string()))?;
            let Received::Json { bytes, drift } =
                operation.read_reply(&outgoing.content_type, &outgoing.body, usize::MAX)?
            else {
                return Err(TestCaseError::fail("not an answer"));
            };
            let mut received = json::parse(&bytes)?;
            [&mut sent, &mut received]
                .into_iter()
                .for_each(Value::sort_keys);
            prop_assert_eq!(
                String::from_utf8(received.to_vec())?,
                String::from_utf8(sent.to_vec())?
            );
            prop_assert_eq!(drift, Default::default());
        }
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{error}"));
}

#[test]
fn literal() {
    assert_identity(false, false, false);
}

#[test]
fn literal_with_mtom_over_soap_12() {
    assert_identity(false, true, true);
}

#[test]
fn encoded() {
    assert_identity(true, false, false);
}

#[test]
fn encoded_over_soap_12() {
    assert_identity(true, true, false);
}

fn array(items: Vec<Value<'static>>) -> Value<'static> {
    Value::Array(items.into())
}
