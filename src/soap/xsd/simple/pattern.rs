//! XML Schema's regular expressions (Part 2, appendix F), translated for the `regex` engine.

use std::collections::HashMap;
use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;
use std::sync::Arc;

use regex_automata::meta::Regex;
use regex_syntax::hir::{Hir, HirKind, Look, Repetition};

/// The memory that one compiled pattern, and all of a contract's together, may take.
const MAX_SIZE: usize = 24 * 1024 * 1024;
const MAX_TOTAL_SIZE: usize = 96 * 1024 * 1024;
const MAX_SOURCE: usize = 16 * 1024;

const NAME_START: &str = r":A-Z_a-z\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{2FF}\x{370}-\x{37D}\x{37F}-\x{1FFF}\x{200C}\x{200D}\x{2070}-\x{218F}\x{2C00}-\x{2FEF}\x{3001}-\x{D7FF}\x{F900}-\x{FDCF}\x{FDF0}-\x{FFFD}\x{10000}-\x{EFFFF}";
const NAME_REST: &str = r"\-.0-9\x{B7}\x{300}-\x{36F}\x{203F}\x{2040}";

/// A compiled `pattern` facet.
#[derive(Debug)]
pub struct Pattern {
    /// The pattern as the schema writes it.
    pub source: String,
    /// What it matches, without anchors.
    pub syntax: Hir,
    regex: Regex,
    /// The count of characters, where `regex` leaves that out.
    length: Option<RangeInclusive<usize>>,
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.length
            .as_ref()
            .is_none_or(|length| length.contains(&text.chars().count()))
            && self.regex.is_match(text)
    }
}

/// Compiles each distinct pattern of a contract once.
#[derive(Default)]
pub struct Patterns {
    compiled: HashMap<String, Result<Arc<Pattern>, String>>,
    size: usize,
}

impl Patterns {
    /// Compiles the patterns of one restriction. An error is a warning for whoever runs the gateway.
    pub fn compile(&mut self, alternatives: &[&str]) -> Result<Arc<Pattern>, String> {
        let source = alternatives.join("|");
        if let Some(known) = self.compiled.get(&source) {
            return known.clone();
        }
        let built = self
            .build(&source, alternatives)
            .map(Arc::new)
            .map_err(|reason| format!("the pattern `{source:.200}` is not enforced: {reason}"));
        self.compiled.insert(source, built.clone());
        built
    }

    fn build(&mut self, source: &str, alternatives: &[&str]) -> Result<Pattern, String> {
        if self.size > MAX_TOTAL_SIZE || source.len() > MAX_SOURCE {
            return Err("the contract's patterns are too large".to_owned());
        }
        let parsed: Result<_, _> = alternatives.iter().copied().map(parse).collect();
        let syntax = Hir::alternation(parsed?);
        let (uncounted, length) = without_count(&syntax).unzip();
        let anchored = Hir::concat(vec![
            Hir::look(Look::Start),
            uncounted.unwrap_or_else(|| syntax.clone()),
            Hir::look(Look::End),
        ]);
        // Without the DFAs there is no reverse automaton to build, which is the costly one for Unicode classes.
        let config = Regex::config()
            .nfa_size_limit(Some(MAX_SIZE))
            .hybrid(false)
            .dfa(false);
        let built = Regex::builder().configure(config).build_from_hir(&anchored);
        self.size += built.as_ref().map_or(MAX_SIZE, Regex::memory_usage);
        Ok(Pattern {
            source: source.to_owned(),
            syntax,
            regex: built.map_err(|_| "its repetitions are too large")?,
            length,
        })
    }
}

/// Splits `[a-z]{1,4000}` into `[a-z]*` and a length. An automaton would hold a copy of the class
/// for each repetition.
fn without_count(syntax: &Hir) -> Option<(Hir, RangeInclusive<usize>)> {
    match syntax.kind() {
        HirKind::Repetition(counted) if matches!(counted.sub.kind(), HirKind::Class(_)) => Some((
            Hir::repetition(Repetition {
                min: 0,
                max: None,
                ..counted.clone()
            }),
            counted.min as usize..=counted.max.map_or(usize::MAX, |max| max as usize),
        )),
        _ => None,
    }
}

fn parse(source: &str) -> Result<Hir, String> {
    let syntax = regex_syntax::parse(&translate(source)?).map_err(|error| match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        _ => "it is not a regular expression".to_owned(),
    })?;
    let properties = syntax.properties();
    let is_paired = properties.look_set_prefix_any().contains(Look::Start)
        && properties.look_set_suffix_any().contains(Look::End);
    Ok(without_anchors(&syntax, true, true, is_paired))
}

/// Strips anchors. `^` and `$` are ordinary characters to XML Schema, and anchors to .NET. A pair of them at the
/// pattern's ends is taken for anchors. One alone at its end could be either, so it is optional.
fn without_anchors(syntax: &Hir, is_first: bool, is_last: bool, is_paired: bool) -> Hir {
    let character = |byte: u8, is_at_its_end: bool| match (is_at_its_end, is_paired) {
        (false, _) => Hir::literal([byte]),
        (true, true) => Hir::empty(),
        (true, false) => Hir::repetition(Repetition {
            min: 0,
            max: Some(1),
            greedy: true,
            sub: Box::new(Hir::literal([byte])),
        }),
    };
    let inner = |part: &Hir| without_anchors(part, is_first, is_last, is_paired);
    match syntax.kind() {
        HirKind::Look(Look::Start) => character(b'^', is_first),
        HirKind::Look(Look::End) => character(b'$', is_last),
        HirKind::Capture(group) => inner(&group.sub),
        HirKind::Repetition(repetition) => {
            // In `(a^|^b)+`, a round may start or end in the middle of the text.
            let keeps_ends = is_paired || repetition.max == Some(1);
            let sub = without_anchors(
                &repetition.sub,
                is_first && keeps_ends,
                is_last && keeps_ends,
                is_paired,
            );
            Hir::repetition(repetition.with(sub))
        }
        HirKind::Alternation(branches) => Hir::alternation(branches.iter().map(inner).collect()),
        HirKind::Concat(parts) => {
            let part = |(index, part)| {
                without_anchors(
                    part,
                    is_first && index == 0,
                    is_last && index + 1 == parts.len(),
                    is_paired,
                )
            };
            Hir::concat(parts.iter().enumerate().map(part).collect())
        }
        _ => syntax.clone(),
    }
}

/// Translates to the syntax of `regex`. In XML Schema `.` stops only at line ends, and classes can be subtracted.
fn translate(source: &str) -> Result<String, String> {
    let (mut out, mut chars, mut class_depth) = (String::new(), source.chars().peekable(), 0_usize);
    while let Some(c) = chars.next() {
        match (c, class_depth) {
            ('\\', _) => out.push_str(&escape(&mut chars)?),
            ('[', 0) => open_class(&mut out, &mut chars, &mut class_depth),
            ('-', 1..) if chars.next_if_eq(&'[').is_some() => {
                out.push_str("]--");
                open_class(&mut out, &mut chars, &mut class_depth);
            }
            (']', 1..) => {
                // The subtracted class closes its own inner bracket, and that of the class around it is closed already.
                out.push_str(if out.ends_with(SUBTRACTED) { "]" } else { "]]" });
                class_depth -= 1;
                out.push_str(if class_depth > 0 { SUBTRACTED } else { "" });
            }
            ('-', 1..) if out.ends_with(['[', '^', '-', ']']) || chars.peek() == Some(&']') => {
                out.push_str(r"\x2D")
            }
            ('^' | '$', 0) if !matches!(chars.peek(), Some('?' | '*' | '+' | '{')) => out.push(c),
            ('[' | '&' | '~' | '^', 1..) | ('^' | '$' | ']', 0) => {
                out.push_str(&format!(r"\x{:02X}", c as u32))
            }
            ('.', 0) => out.push_str(r"[^\n\r]"),
            ('(', 0) if chars.peek() != Some(&'?') => out.push_str("(?:"),
            _ => out.push(c),
        }
    }
    Ok(out.replace(SUBTRACTED, ""))
}

/// Marks the end of a subtracted class while translating. XML cannot hold this character.
const SUBTRACTED: &str = "\0";

/// Opens a class with two brackets, so that a negation applies before a subtraction does.
fn open_class(out: &mut String, chars: &mut Peekable<Chars>, depth: &mut usize) {
    out.push_str(if chars.next_if_eq(&'^').is_some() {
        "[[^"
    } else {
        "[["
    });
    *depth += 1;
}

fn escape(chars: &mut Peekable<Chars>) -> Result<String, String> {
    let letter = chars.next().ok_or("it ends in a backslash")?;
    let set = match letter.to_ascii_lowercase() {
        's' => r"\x20\t\n\r".to_owned(),
        'd' => r"\p{Nd}".to_owned(),
        'w' => r"[^\p{P}\p{Z}\p{C}]".to_owned(),
        'i' => NAME_START.to_owned(),
        'c' => [NAME_START, NAME_REST].concat(),
        'p' if chars.next_if_eq(&'{').is_some() => {
            let name: String = chars.by_ref().take_while(|c| *c != '}').collect();
            match name.strip_prefix("Is") {
                Some(name) => {
                    block(name).ok_or(format!("the Unicode block `{name}` is not known"))?
                }
                None => format!(r"\p{{{name}}}"),
            }
        }
        _ if matches!(letter, 'n' | 'r' | 't') => return Ok(format!(r"\{letter}")),
        _ if letter.is_ascii_alphanumeric() => {
            return Err(format!(r"XML Schema has no escape `\{letter}`"));
        }
        _ => return Ok(format!(r"\x{{{:X}}}", letter as u32)),
    };
    Ok(format!(
        "[{}{set}]",
        if letter.is_ascii_uppercase() { "^" } else { "" }
    ))
}

/// Looks up a Unicode block. Each line of the table is a block's first and last code point, and its name.
fn block(name: &str) -> Option<String> {
    let rows = include_str!("blocks.txt")
        .lines()
        .filter_map(|row| row.strip_suffix(name)?.strip_suffix(' ')?.split_once(' '));
    let ranges: String = rows
        .map(|(first, last)| format!(r"\x{{{first}}}-\x{{{last}}}"))
        .collect();
    (!ranges.is_empty()).then_some(ranges)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_xml_schema_says() {
        for (source, matching, other) in [
            ("a|bc", "bc", "abc"),
            ("^a$", "a", "^a$"),
            ("a^b$c", "a^b$c", "abc"),
            (r"\i\c*", "_a-1", "1a"),
            ("[a-z-[aeiou]]+", "xyz", "axe"),
            ("[^0-9-[a]]", "b", "a"),
            ("[a-z-[a-f-[c]]]x", "cx", "dx"),
            (r"\p{IsBasicLatin}+\P{IsGreek}", "abé", "abλ"),
            (r"\w+", "é+1", "a_b"),
            (r"[\s-]+[+\-&&~^]", "\t-&", "\u{a0}&"),
            (r"[\w-.]+", "a-.", "a,"),
            (".", "\u{2028}", "\r"),
        ] {
            let pattern = Patterns::default().compile(&[source]).unwrap();
            assert!(
                pattern.matches(matching) && !pattern.matches(other),
                "{source}"
            );
        }
    }

    #[test]
    fn a_pattern_that_cannot_be_used_says_why() {
        for (source, reason) in [
            (r"\bword", r"no escape `\b`"),
            ("(a", "unclosed group"),
            ("((a{1000}){1000}){1000}", "too large"),
        ] {
            assert!(
                Patterns::default()
                    .compile(&[source])
                    .unwrap_err()
                    .contains(reason),
                "{source}"
            );
        }
    }
}
