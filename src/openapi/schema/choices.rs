//! Says in JSON Schema which keys of a request go together: choices and optional groups.

use serde_json::{Value, json};
use utoipa::openapi::schema::Object as Schema;

use crate::codec::{Content, Group, Object, key};

/// Past this, the branches of a choice that is not just "one of these keys" are left to the gateway.
const MAX_CHOICE_FIELDS: usize = 100;

/// The rules go under `allOf`, since client generators take a `oneOf` beside properties for a union.
pub(super) fn constrain(schema: &mut Schema, object: &Object, without: &[&str]) {
    let is_in_path = |group: &Group| {
        group
            .fields
            .iter()
            .any(|field| without.contains(&object.fields[*field].key.as_str()))
    };
    let groups: Vec<&Group> = match object.content.is_choice {
        true => vec![&object.content],
        false => object
            .content
            .parts
            .iter()
            .filter_map(|part| {
                if let Content::Group(group) = part {
                    Some(group)
                } else {
                    None
                }
            })
            .collect(),
    };
    let rules: Vec<Value> = groups
        .into_iter()
        .filter(|group| !is_in_path(group))
        .filter_map(|group| group_rule(object, group))
        .collect();
    if !rules.is_empty() {
        schema.extensions = Some([("allOf", rules)].into_iter().collect());
    }
}

fn rule(object: &Object, content: &Content) -> Option<Value> {
    match content {
        Content::Field { index, occurs } => (occurs.min > 0).then(|| present(object, *index)),
        Content::Wildcard { occurs, .. } => {
            (occurs.min > 0).then(|| json!({"required": [key::ANY]}))
        }
        Content::Group(group) => group_rule(object, group),
    }
}

fn group_rule(object: &Object, group: &Group) -> Option<Value> {
    let none_given = || absent(object, group.fields.iter().copied());
    if !group.is_choice {
        let all = all_of(
            group
                .parts
                .iter()
                .filter_map(|part| rule(object, part))
                .collect(),
        )?;
        return if group.optional {
            Some(json!({"anyOf": [all, none_given()?]}))
        } else {
            Some(all)
        };
    }
    if group
        .parts
        .iter()
        .all(|part| matches!(part, Content::Field { .. }))
    {
        let branches = group.fields.iter().map(|field| present(object, *field));
        return Some(
            json!({"oneOf": branches.chain(none_given().filter(|_| group.can_be_empty())).collect::<Vec<_>>()}),
        );
    }
    let branch = |part: &Content| {
        let others = absent(
            object,
            group
                .fields
                .iter()
                .copied()
                .filter(|field| !part.holds(*field)),
        );
        all_of(rule(object, part).into_iter().chain(others).collect())
    };
    let branches: Option<Vec<Value>> = group
        .parts
        .iter()
        .map(branch)
        .chain(group.optional.then(none_given))
        .take_while(|_| group.fields.len() <= MAX_CHOICE_FIELDS)
        .collect();
    branches
        .filter(|branches| !branches.is_empty())
        .map(|branches| json!({"anyOf": branches}))
}

fn present(object: &Object, field: usize) -> Value {
    json!({"required": [object.fields[field].key]})
}

fn absent(object: &Object, fields: impl Iterator<Item = usize>) -> Option<Value> {
    let each: Vec<Value> = fields.map(|field| present(object, field)).collect();
    (!each.is_empty()).then(|| json!({"not": {"anyOf": each}}))
}

fn all_of(mut rules: Vec<Value>) -> Option<Value> {
    if rules.len() > 1 {
        Some(json!({"allOf": rules}))
    } else {
        rules.pop()
    }
}
