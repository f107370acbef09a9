//! ECMA-262 patterns, run by an engine whose time is linear in the text.

use std::sync::Arc;

use regex::Regex;

/// The classes `\d` and `\w`, which are ASCII in ECMA-262 and Unicode in Rust.
const DIGITS: &str = "0-9";
const WORD: &str = "0-9A-Za-z_";
const SPACE: &str = r"\t-\r\p{Zs}\x{2028}\x{2029}\x{FEFF}";

/// A compiled `pattern`.
#[derive(Debug, Clone)]
pub struct Pattern {
    pub written: String,
    regex: Arc<Regex>,
}

impl Pattern {
    /// Compiles a pattern. An error says why it cannot be run.
    pub(super) fn new(written: &str) -> Result<Self, String> {
        let regex = Regex::new(&translate(written)).map_err(|error| {
            let text = error.to_string();
            let cause = text.lines().last().unwrap_or_default();
            cause.trim_start_matches("error: ").to_owned()
        })?;
        Ok(Self {
            written: written.to_owned(),
            regex: Arc::new(regex),
        })
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

fn translate(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some(c) = take(&mut rest) {
        match c {
            '\\' if skip(&mut rest, "b") => out.push_str(r"(?-u:\b)"),
            '\\' if skip(&mut rest, "B") => out.push_str(r"(?-u:\B)"),
            '\\' => out.push_str(&escape(&mut rest).text),
            '[' => class(&mut rest, &mut out),
            '.' => out.push_str(r"[^\n\r\x{2028}\x{2029}]"),
            '{' if !starts_count(rest) => out.push_str(r"\{"),
            c => out.push(c),
        }
    }
    out
}

fn take(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

fn skip(rest: &mut &str, start: &str) -> bool {
    rest.strip_prefix(start)
        .map(|after| *rest = after)
        .is_some()
}

fn starts_count(rest: &str) -> bool {
    rest.split_once('}').is_some_and(|(count, _)| {
        count.starts_with(|c: char| c.is_ascii_digit())
            && count.chars().all(|c| c.is_ascii_digit() || c == ',')
    })
}

struct Atom {
    text: String,
    /// A set cannot be the end of a range, so a hyphen beside it is itself.
    is_set: bool,
}

impl Atom {
    fn character(c: char) -> Self {
        Self {
            text: format!(r"\x{{{:X}}}", c as u32),
            is_set: false,
        }
    }
}

/// Translates what follows a backslash.
fn escape(rest: &mut &str) -> Atom {
    let atom = |text: String, is_set| Atom { text, is_set };
    let Some(c) = take(rest) else {
        return atom(r"\".to_owned(), false);
    };
    let set = |members: &str| {
        let negation = if c.is_ascii_uppercase() { "^" } else { "" };
        atom(format!("[{negation}{members}]"), true)
    };
    let mut argument = |length: usize| {
        let length = match rest.starts_with('{') {
            true => rest.find('}').map_or(0, |end| end + 1),
            false => length,
        };
        let (argument, after) = rest.split_at_checked(length).unwrap_or(("", rest));
        *rest = after;
        format!(r"\{c}{argument}")
    };
    match c {
        'd' | 'D' => set(DIGITS),
        'w' | 'W' => set(WORD),
        's' | 'S' => set(SPACE),
        'p' | 'P' => atom(argument(1), true),
        'x' => atom(argument(2), false),
        'u' => atom(argument(4), false),
        'b' => Atom::character('\u{8}'),
        '0' => Atom::character('\0'),
        'c' if rest.starts_with(|c: char| c.is_ascii_alphabetic()) => {
            Atom::character(char::from(take(rest).unwrap_or_default() as u8 % 32))
        }
        c if c.is_ascii_alphanumeric() => atom(format!(r"\{c}"), false),
        c => Atom::character(c),
    }
}

/// Translates what follows `[`. Every character is escaped, since Rust gives `[`, `&&` and `--` a meaning there.
fn class(rest: &mut &str, out: &mut String) {
    if skip(rest, "]") {
        return out.push_str(r"[^\s\S]");
    } else if skip(rest, "^]") {
        return out.push_str(r"[\s\S]");
    }
    out.push_str(if skip(rest, "^") { "[^" } else { "[" });
    let next = |rest: &mut &str| {
        take(rest).map(|c| match c {
            '\\' => escape(rest),
            c => Atom::character(c),
        })
    };
    while !skip(rest, "]") {
        let Some(first) = next(rest) else { return };
        out.push_str(&first.text);
        if !rest.starts_with("-]")
            && skip(rest, "-")
            && let Some(last) = next(rest)
        {
            out.push_str(if first.is_set || last.is_set {
                r"\-"
            } else {
                "-"
            });
            out.push_str(&last.text);
        }
    }
    out.push(']');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_ecma_262() {
        for (pattern, matching, other) in [
            (r"^\d+$", "42", "٤٢"),
            (r"^\w+$", "a_1", "é"),
            (r"^a$", "a", "a\n"),
            (r"b", "abc", "ac"),
            (r"^.$", "é", "\r"),
            (r"^[\w-.]+$", "a-b.c", "a,b"),
            (r"^[[a&&b]+$", "[a&", "c"),
            (r"^[^\D]$", "1", "a"),
            (r"^[\u0041-\x43]\/\<$", "B/<", "D/<"),
            (r"^{a}x{2}$", "{a}xx", "{a}x"),
            (r"^[^]\p{Lu}[+--]$", "\nÉ,", "\né,"),
        ] {
            let compiled = Pattern::new(pattern).unwrap();
            assert!(compiled.is_match(matching), "{pattern}");
            assert!(!compiled.is_match(other), "{pattern}");
        }
    }

    #[test]
    fn what_needs_backtracking_is_refused() {
        for pattern in [r"(?=a)", r"(?<!a)b", r"(a)\1", "[a", "a\\"] {
            assert!(Pattern::new(pattern).is_err(), "{pattern}");
        }
    }
}
