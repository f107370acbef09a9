//! `${NAME}` and `${file:PATH}`. They are expanded within one scalar, after parsing, so that no
//! value can change the file's structure.

use super::Source;

#[derive(Debug, thiserror::Error)]
pub(super) enum BadReference {
    #[error("`${{` is never closed; write `$${{` for the characters themselves")]
    Unclosed,
    #[error("`${{...}}` must hold the name of an environment variable, or `file:` and a path")]
    Malformed,
    #[error("the environment variable {0} is not set")]
    Unset(String),
    #[error("the file {0} cannot be read: {1}")]
    Unreadable(String, std::io::Error),
}

pub(super) fn expand(mut text: &str, source: &Source) -> Result<String, BadReference> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            text = after;
        } else {
            let (reference, rest) = after.split_once('}').ok_or(BadReference::Unclosed)?;
            expanded.push_str(&look_up(reference, source)?);
            text = rest;
        }
    }
    Ok(expanded + text)
}

fn look_up(reference: &str, source: &Source) -> Result<String, BadReference> {
    if let Some(path) = reference.strip_prefix("file:") {
        let content = crate::formats::tracked_files::read(source.resolve(path))
            .and_then(|bytes| String::from_utf8(bytes).map_err(std::io::Error::other))
            .map_err(|error| BadReference::Unreadable(path.to_owned(), error))?;
        // Editors and `echo` add these; they are never meant as part of the value.
        let content = content.trim_start_matches('\u{feff}');
        return Ok(content.trim_end_matches(['\r', '\n']).to_owned());
    }
    if reference.is_empty() || !reference.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return Err(BadReference::Malformed);
    }
    std::env::var(reference).map_err(|_| BadReference::Unset(reference.to_owned()))
}
