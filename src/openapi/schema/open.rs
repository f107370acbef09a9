//! The schemas of content that a contract leaves open.

use serde_json::json;
use utoipa::openapi::schema::{
    AdditionalProperties, AllOfBuilder, Object, ObjectBuilder, SchemaType, Type,
};

use super::{Component, Described, Direction, Schemas, array, described, or_null, typed};
use crate::codec::{self, Content, key};
use crate::xsd::{Occurs, Wildcard};

impl Schemas<'_> {
    /// `anyType`.
    pub(super) fn any(&mut self, direction: Direction) -> Described {
        let mut kinds = vec![Type::String, Type::Number, Type::Boolean, Type::Object];
        kinds.extend(
            (direction == Direction::Reply && self.has_encoded_replies).then_some(Type::Array),
        );
        let description = format!(
            "Any value. An object names its type in `{}`, as in `{{\"$type\": \"xsd:date\", \"value\": \"2024-03-01\"}}`, or holds nodes in `{}`.",
            key::TYPE,
            key::ANY
        );
        ObjectBuilder::from(Object::with_type(SchemaType::Array(kinds)))
            .description(Some(description))
            .into()
    }

    /// An object's `$any`, and whether a request needs it.
    pub(super) fn nodes(
        &mut self,
        object: &codec::Object,
        direction: Direction,
    ) -> (bool, Described) {
        let mut node = self.reference(Component::Node);
        let occurs = if object.mixed {
            Occurs::ANY_NUMBER
        } else {
            wildcard_occurs(&object.content)
        };
        if direction == Direction::Request && !object.mixed {
            node = AllOfBuilder::new()
                .item(node)
                .item(element_in(&object.wildcards))
                .into();
        }
        let words = match (&object.wildcards[..], object.mixed) {
            ([], _) => "Text and elements, in order.".to_owned(),
            ([first, ..], true) => format!(
                "Text and elements, in order. Elements may be in {}.",
                first.describe()
            ),
            ([first, ..], false) => format!("Elements in {}.", first.describe()),
        };
        let required =
            direction == Direction::Request && occurs.min > 0 && !self.plans.options.any_as_fields;
        (
            required,
            described(
                array(
                    node,
                    Occurs {
                        min: occurs.min.max(1),
                        ..occurs
                    },
                    direction,
                ),
                Some(&words),
            ),
        )
    }

    pub(super) fn node(&mut self) -> Described {
        let text = |words: &str| described(typed(Type::String).into(), Some(words));
        let name = ObjectBuilder::new()
            .schema_type(Type::String)
            .examples(vec![json!("note")])
            .build();
        let mut node = typed(Type::Object);
        node.properties.extend([
            (
                "name".to_owned(),
                described(
                    name.into(),
                    Some("The element's name, without a prefix. A node without one is text."),
                ),
            ),
            ("namespace".to_owned(), text("Left out for no namespace.")),
            ("attributes".to_owned(), attributes(None).into()),
            (
                "value".to_owned(),
                or_null(text("Its text, or null if it is nil.")),
            ),
            (
                "children".to_owned(),
                array(
                    self.reference(Component::Node),
                    Occurs::ANY_NUMBER,
                    Direction::Reply,
                ),
            ),
        ]);
        node.additional_properties = Some(Box::new(AdditionalProperties::FreeForm(false)));
        described(
            node.into(),
            Some("An XML element or text that the contract gives no type."),
        )
    }
}

pub(super) fn attributes(wildcard: Option<&Wildcard>) -> Object {
    let place = wildcard.map_or(String::new(), |wildcard| {
        format!(" They must be in {}.", wildcard.describe())
    });
    ObjectBuilder::new()
        .schema_type(Type::Object)
        .description(Some(format!(
            "Attributes by `name` or `{{namespace}}name`.{place}"
        )))
        .additional_properties(Some(AdditionalProperties::RefOr(
            typed(Type::String).into(),
        )))
        .build()
}

/// A node that is an element, in a namespace that one of the wildcards takes.
fn element_in(wildcards: &[Wildcard]) -> Object {
    let mut node = ObjectBuilder::new()
        .schema_type(Type::Object)
        .required("name")
        .build();
    let [wildcard, others @ ..] = wildcards else {
        return node;
    };
    let mut namespace = typed(Type::String);
    match wildcard {
        _ if others.iter().any(|other| other != wildcard) => return node,
        Wildcard::Any => return node,
        Wildcard::Other(own) => {
            namespace.extensions = Some(
                [(
                    "not",
                    json!({"enum": if own.is_empty() { vec![""] } else { vec![&**own, ""] }}),
                )]
                .into_iter()
                .collect(),
            )
        }
        Wildcard::Only(list) => {
            namespace.enum_values = Some(list.iter().map(|allowed| json!(&**allowed)).collect())
        }
    }
    node.required
        .extend((!wildcard.allows("")).then(|| "namespace".to_owned()));
    node.properties
        .insert("namespace".to_owned(), namespace.into());
    node
}

/// How many elements a group's wildcards take together.
fn wildcard_occurs(group: &codec::Group) -> Occurs {
    let each = group.parts.iter().map(|part| match part {
        Content::Field { .. } => Occurs { min: 0, max: 0 },
        Content::Wildcard { occurs, .. } => *occurs,
        Content::Group(inner) => wildcard_occurs(inner),
    });
    let together = each.reduce(|sum, next| match group.is_choice {
        true => Occurs {
            min: sum.min.min(next.min),
            max: sum.max.max(next.max),
        },
        false => Occurs {
            min: sum.min.saturating_add(next.min),
            max: sum.max.saturating_add(next.max),
        },
    });
    together
        .unwrap_or(Occurs { min: 0, max: 0 })
        .times(if group.optional {
            Occurs::OPTIONAL
        } else {
            Occurs::ONCE
        })
}
