//! Applies an operation's `request` mapping to one request.

use bytes::Bytes;

use super::headers::is_same_to_cgi;
use super::{Input, InvalidInput, soap_headers};
use crate::config::catalog::{SoapHeaders, SoapOperation};
use crate::formats::expr::{Expr, Scope};
use crate::formats::json::{self, Value};
use crate::net::http_client::Request;
use crate::rest::json_schema::Validator;
use crate::rest::mapping::{
    HeaderChanges, MappingError, PAGE, REQUEST, RequestMapping, is_index, require_claim, segment,
};

use crate::soap::codec::{Field, Member, Plans, Violation};
use crate::soap::xsd::TypeId;

pub(super) struct Mapped<'a> {
    pub mapping: &'a RequestMapping,
    scope: Scope<'a>,
}

impl<'a> Mapped<'a> {
    pub fn new(mapping: &'a RequestMapping, variables: &'a Value<'a>) -> Self {
        Self {
            mapping,
            scope: Scope::of(variables).expecting(&mapping.demand),
        }
    }

    /// The value of a placeholder in `to`, if it is an expression.
    pub fn hole(&self, text: &str, is_path: bool) -> Result<Option<String>, InvalidInput> {
        let Some((_, hole)) = self.mapping.holes.iter().find(|(own, _)| own == text) else {
            return Ok(None);
        };
        require_claim(hole, &self.scope)?;
        let value = if is_path {
            segment(hole, &self.scope)
        } else {
            Expr::text(hole, &self.scope)
        };
        value
            .and_then(|value| value.ok_or_else(|| hole.error("gave null for a hole")))
            .map(Some)
            .map_err(|error| InvalidInput::Unmappable(error.into()))
    }

    /// Turns an expression's failure into the caller's values that it lacked, if that is why.
    pub fn explain(&self, error: InvalidInput) -> InvalidInput {
        if let InvalidInput::Unmappable(MappingError::Eval(_)) = error
            && let Err(missing) = self.refuse(self.mapping.missing(&self.scope))
        {
            return missing;
        }
        error
    }

    pub fn query(&self, given: &str) -> Result<String, InvalidInput> {
        Ok(self.mapping.query(given, &self.scope)??)
    }

    /// Gives an HTTP backend's request its headers and body.
    pub fn finish_http(
        &self,
        input: &Input<'_>,
        request: &mut Request,
    ) -> Result<(), InvalidInput> {
        let mut headers = self.mapping.header_changes(&self.scope)?;
        // A map is merged into a body, and a read request has none.
        let is_read = matches!(
            request.head().method,
            http::Method::GET | http::Method::HEAD
        ) && input.body.is_empty();
        if !self.mapping.content.is_empty() && (self.mapping.content.replaces || !is_read) {
            let given = if self.mapping.content.replaces {
                None
            } else {
                input.sent().json()?
            };
            self.refuse(
                given
                    .iter()
                    .flat_map(|given| self.mapping.conflicts(given))
                    .collect(),
            )?;
            request.body = Bytes::from(self.mapping.body(given, &self.scope, &mut headers)?);
            self.check_against_backends_document(input, &request.body)?;
        }
        change_headers(request, headers);
        Ok(())
    }

    fn check_against_backends_document(
        &self,
        input: &Input<'_>,
        body: &[u8],
    ) -> Result<(), InvalidInput> {
        let Some(interface) = &input.matched.operation.contract else {
            return Ok(());
        };
        let (Some(schema), Ok(value)) = (interface.input.mapped_body, json::parse_message(body))
        else {
            return Ok(());
        };
        let violations = Validator::new(&interface.schemas, body.len()).run(schema, &value)?;
        self.refuse(self.in_callers_terms(violations))
    }

    fn refuse(&self, violations: Vec<Violation>) -> Result<(), InvalidInput> {
        if violations.is_empty() {
            Ok(())
        } else {
            Err(InvalidInput::Schema(violations))
        }
    }

    pub fn in_callers_terms(&self, violations: Vec<Violation>) -> Vec<Violation> {
        violations
            .into_iter()
            .map(|violation| self.mapping.in_callers_terms(violation))
            .collect()
    }

    /// Builds a SOAP operation's input. Text from a URL, a header or a form takes the type of the field that it is
    /// moved to.
    pub fn soap_input<'v>(
        &self,
        operation: &SoapOperation,
        headers: &SoapHeaders,
        given: Value<'v>,
    ) -> Result<Value<'v>, InvalidInput> {
        let start = self.mapping.content.start(Some(given), &self.scope)?;
        if let Some(start) = &start {
            soap_headers::refuse_reserved(headers, operation, start)?;
        }
        let mut value = self
            .mapping
            .content
            .finish(start, &self.scope)?
            .unwrap_or(Value::Object(Vec::new()));
        let (plans, input) = (&operation.contract.plans, &operation.contract.input);
        let is_text = |from: &[String]| {
            from[0] == PAGE.0
                || (from[0] == REQUEST.0 && from.get(1).is_some_and(|part| part != "body"))
        };
        for origin in
            (self.mapping.origins.iter()).filter(|origin| origin.is_moved && is_text(&origin.from))
        {
            match (&origin.to[..], input.all_headers) {
                ([first, below @ ..], Some(headers)) if first == plans.keys.headers => value
                    .get_mut(first)
                    .and_then(|all| give_type(plans, headers, all, below)),
                (path, _) => give_type(plans, input.content, &mut value, path),
            };
        }
        Ok(value)
    }

    pub fn finish_soap(&self, request: &mut Request) -> Result<(), InvalidInput> {
        change_headers(request, self.mapping.header_changes(&self.scope)?);
        Ok(())
    }
}

/// Converts the text at a path within a value of this type, in each item of the lists on the way.
fn give_type(
    plans: &Plans,
    declared: TypeId,
    value: &mut Value<'_>,
    path: &[String],
) -> Option<()> {
    let start = path.iter().position(|key| !is_index(key))?;
    let (key, rest) = (&path[start], &path[start + 1..]);
    if let Value::Array(items) = value {
        let item = plans.sole_array(declared).and_then(Field::element);
        let item = item.map_or(declared, |element| element.type_id);
        items
            .iter_mut()
            .for_each(|each| _ = give_type(plans, item, each, path));
        return Some(());
    }
    let named = value.get(plans.keys.xsi_type).and_then(Value::as_str);
    let id = named
        .and_then(|label| plans.labelled(label))
        .unwrap_or(declared);
    let place = value.get_mut(key)?;
    if !rest.iter().all(|key| is_index(key)) {
        let fields = &plans.object(id)?.fields;
        let inner = match &fields.iter().find(|field| field.key == *key)?.member {
            Member::Element(element) => element.type_id,
            Member::Group(round) => *round,
        };
        return give_type(plans, inner, place, rest);
    }
    let parameter = plans.parameter(id, key)?;
    let convert = |place: &mut Value<'_>| {
        *place = parameter.value(place.scalar_text()?.to_owned().into());
        Some(())
    };
    if let Value::Array(items) = place {
        items.iter_mut().for_each(|item| _ = convert(item));
    } else if convert(place).is_some() && parameter.is_array {
        *place = Value::Array(vec![place.clone()].into());
    }
    Some(())
}

fn change_headers(request: &mut Request, changes: HeaderChanges) {
    for (own, values) in changes {
        request.remove_headers(|other| is_same_to_cgi(other, own.name.as_ref()));
        values
            .into_iter()
            .for_each(|value| request.add_header(own.spelling(), value));
    }
}
