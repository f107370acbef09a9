//! Tells from an undeclared element's name that it reports an error, so that it never passes for a value.

/// The starts of the words that name an error.
pub const ERROR_STEMS: [&str; 8] = [
    "denied",
    "err",
    "exception",
    "fail",
    "fault",
    "problem",
    "refus",
    "reject",
];
/// The starts of the words that name a remark, which accompanies a result or an error and is not the result.
const REMARK_STEMS: [&str; 9] = [
    "code", "debug", "desc", "message", "msg", "notice", "reason", "status", "warn",
];
/// How much of a name is looked at.
const LONGEST_NAME: usize = 256;

/// Whether a name suggests an error. The words in `expected`, the names that should be there, do not count, since
/// `getErrors` may well return `errors`.
pub fn names_an_error(name: &str, expected: &[&str]) -> bool {
    has_new_word(name, expected, &ERROR_STEMS)
}

pub(super) fn names_an_error_or_remark(name: &str, expected: &[&str]) -> bool {
    names_an_error(name, expected) || has_new_word(name, expected, &REMARK_STEMS)
}

fn has_new_word(name: &str, expected: &[&str], stems: &[&str]) -> bool {
    let has = |name: &str, stem: &str| word_starts(name).any(|rest| starts_with(rest, stem));
    (stems.iter()).any(|stem| has(name, stem) && !expected.iter().any(|own| has(own, stem)))
}

fn starts_with(text: &[u8], stem: &str) -> bool {
    (text.get(..stem.len())).is_some_and(|start| start.eq_ignore_ascii_case(stem.as_bytes()))
}

/// The name from each of its words on: `SOAPFault_code` has three.
fn word_starts(name: &str) -> impl Iterator<Item = &[u8]> {
    let name = &name.as_bytes()[..name.len().min(LONGEST_NAME)];
    let starts_word = move |index: &usize| {
        let Some(before) = index.checked_sub(1).map(|before| name[before]) else {
            return true;
        };
        let is_before_lower = name.get(index + 1).is_some_and(u8::is_ascii_lowercase);
        !before.is_ascii_alphabetic()
            || (name[*index].is_ascii_uppercase()
                && (before.is_ascii_lowercase() || is_before_lower))
    };
    (0..name.len())
        .filter(starts_word)
        .map(move |index| &name[index..])
}
