//! Compares the limits on a value in a request.

use std::cmp::Ordering;

use serde_json::Value;

use super::items;
use crate::formats::json::Decimal;

/// Each limit's name, how a looser one compares, and its keywords. Those after the first are exclusive bounds.
const BOUNDS: [(&str, Ordering, &[&str]); 8] = [
    (
        "lower bound",
        Ordering::Less,
        &[
            "minimum",
            "minInclusive",
            "exclusiveMinimum",
            "minExclusive",
        ],
    ),
    (
        "upper bound",
        Ordering::Greater,
        &[
            "maximum",
            "maxInclusive",
            "exclusiveMaximum",
            "maxExclusive",
        ],
    ),
    ("least length", Ordering::Less, &["minLength"]),
    ("greatest length", Ordering::Greater, &["maxLength"]),
    ("least number of items", Ordering::Less, &["minItems"]),
    ("greatest number of items", Ordering::Greater, &["maxItems"]),
    ("number of digits", Ordering::Greater, &["totalDigits"]),
    (
        "number of digits after the point",
        Ordering::Greater,
        &["fractionDigits"],
    ),
];

#[derive(PartialEq)]
struct Bound {
    text: String,
    is_excluded: bool,
}

/// Each limit that has changed: whether it may now refuse more, and a description.
pub(super) fn changes(old: &Value, new: &Value) -> Vec<(bool, String)> {
    let mut changes = Vec::new();
    for (name, looser, keywords) in BOUNDS {
        let (before, after) = (bound(old, keywords), bound(new, keywords));
        let order = match (&before, &after) {
            _ if before == after => continue,
            (Some(before), Some(after)) => compare(&after.text, &before.text).map(|order| {
                match (before.is_excluded, after.is_excluded) {
                    (true, false) => order.then(looser),
                    (false, true) => order.then(looser.reverse()),
                    _ => order,
                }
            }),
            (_, after) => after.is_none().then_some(looser),
        };
        if order != Some(Ordering::Equal) {
            changes.push((
                order != Some(looser),
                format!("its {name} went from {} to {}", show(before), show(after)),
            ));
        }
    }
    let (before, after) = (patterns(old), patterns(new));
    changes.extend(
        after
            .iter()
            .filter(|pattern| !before.contains(pattern))
            .map(|pattern| (true, format!("must now match {pattern}"))),
    );
    changes.extend(
        before
            .iter()
            .filter(|pattern| !after.contains(pattern))
            .map(|pattern| (false, format!("need no longer match {pattern}"))),
    );
    let members = &new["x-facets"]["memberTypes"];
    if *members != old["x-facets"]["memberTypes"] {
        let before = items(&old["x-facets"]["memberTypes"]);
        let keeps_all =
            !before.is_empty() && before.iter().all(|member| items(members).contains(member));
        changes.push((
            !members.is_null() && !keeps_all,
            "the members of its union have changed".to_owned(),
        ));
    }
    changes
}

/// A schema's bound. One in `x-facets` wins, since `minimum` beside it is only the built-in type's range.
fn bound(schema: &Value, keywords: &[&str]) -> Option<Bound> {
    keywords.iter().rev().find_map(|keyword| {
        let value = schema.get(keyword).or(schema["x-facets"].get(keyword))?;
        Some(Bound {
            text: value.to_string().replace('"', ""),
            is_excluded: keyword.contains("xclusive"),
        })
    })
}

fn compare(first: &str, second: &str) -> Option<Ordering> {
    // Dates and times of one form, and with no offset, sort as text.
    let is_plain_date = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_digit())
            && !text.contains('+')
            && matches!(text.matches('-').count(), 0 | 2)
    };
    match (Decimal::parse(first), Decimal::parse(second)) {
        (Ok(first), Ok(second)) => first.partial_cmp(&second),
        _ => (first.len() == second.len() && is_plain_date(first) && is_plain_date(second))
            .then(|| first.cmp(second)),
    }
}

fn show(bound: Option<Bound>) -> String {
    match bound {
        None => "none".to_owned(),
        Some(Bound {
            text,
            is_excluded: false,
        }) => text,
        Some(Bound {
            text,
            is_excluded: true,
        }) => format!("{text} (excluded)"),
    }
}

fn patterns(schema: &Value) -> Vec<&Value> {
    // A float's own pattern only lets its special values in.
    let own = (!super::schema::has_special_values(schema)).then_some(schema);
    let holders = own
        .into_iter()
        .chain(items(&schema["allOf"]))
        .chain([&schema["x-facets"]]);
    holders.filter_map(|holder| holder.get("pattern")).collect()
}
