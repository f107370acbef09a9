//! Takes the DOCTYPE out of a contract's text, and writes out the entities that it declares.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::SyntaxError;

const MAX_DOCTYPE: usize = 16 * 1024;
/// How much longer a document may grow as its entities are written out.
const MAX_GROWTH: usize = 1024 * 1024;

/// The prolog, then a DOCTYPE whose quoted strings and comments may hold any bracket.
static DOCTYPE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)^(?:[ \t\r\n]|<\?(?:[^?]|\?[^>])*\?>|<!--(?:[^-]|-[^-])*-->)*(<!DOCTYPE(?:"[^"]*"|'[^']*'|[^"'\[>])*(?:\[(?:<!--.*?-->|"[^"]*"|'[^']*'|[^"'\]])*\][ \t\r\n]*)?>)"#;
    Regex::new(pattern).expect("a valid pattern")
});
static ENTITY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)<!--.*?-->|<!ENTITY[ \t\r\n]+([^% \t\r\n]+)[ \t\r\n]+("[^"]*"|'[^']*'|SYSTEM|PUBLIC)"#).expect("a valid pattern")
});

/// The text without its DOCTYPE, and with the entities that it declares expanded.
pub fn expand(text: &str) -> Result<Cow<'_, str>, SyntaxError> {
    let doctype = text
        .contains("<!DOCTYPE")
        .then(|| DOCTYPE.captures(text)?.get(1))
        .flatten();
    let Some(doctype) = doctype else {
        return Ok(Cow::Borrowed(text));
    };
    let refuse = |cause: String| SyntaxError {
        line: text[..doctype.start()].matches('\n').count() + 1,
        cause,
    };
    let too_much = || {
        refuse(format!(
            "the DOCTYPE's entities expand to more than {MAX_GROWTH} bytes"
        ))
    };
    if doctype.len() > MAX_DOCTYPE {
        return Err(refuse(format!(
            "the DOCTYPE is larger than {MAX_DOCTYPE} bytes"
        )));
    }
    let (mut entities, mut allowance) = (Vec::new(), MAX_GROWTH);
    for declaration in ENTITY.captures_iter(doctype.as_str()) {
        let (Some(name), Some(value)) = (declaration.get(1), declaration.get(2)) else {
            continue;
        };
        let Some(quoted) = value.as_str().strip_prefix(['"', '\'']) else {
            return Err(refuse(format!(
                "the entity `{}` is external, and external entities are never read",
                name.as_str()
            )));
        };
        let value = substitute(&quoted[..quoted.len() - 1], &entities, &mut allowance)
            .ok_or_else(too_much)?;
        entities.push((name.as_str(), value));
    }
    let body =
        substitute(&text[doctype.end()..], &entities, &mut allowance).ok_or_else(too_much)?;
    // Its line breaks stay, so that messages keep the file's line numbers.
    let blank = "\n".repeat(doctype.as_str().matches('\n').count());
    Ok(Cow::Owned(
        [&text[..doctype.start()], &blank, &body].concat(),
    ))
}

fn substitute(text: &str, entities: &[(&str, String)], allowance: &mut usize) -> Option<String> {
    let mut pieces = text.split('&');
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known = piece.split_once(';').and_then(|(name, rest)| {
            Some((&entities.iter().find(|entity| entity.0 == name)?.1, rest))
        });
        match known {
            Some((value, rest)) => {
                *allowance = allowance.checked_sub(value.len())?;
                out.extend([value, rest]);
            }
            None => out.extend(["&", piece]),
        }
    }
    Some(out)
}
