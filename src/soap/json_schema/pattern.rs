//! Writes a pattern in the part of ECMA-262 that every JSON Schema validator understands.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

/// The most ranges beyond ASCII that a class lists. More would make the pattern unreadable.
const MAX_WIDE_RANGES: usize = 8;
/// A class with fewer characters beyond ASCII, such as the digits of other scripts, drops them.
const MANY_CHARACTERS: usize = 1000;

/// The anchored pattern, and whether it is exact. `\p{…}` is not portable, so a large class is
/// exact in ASCII and takes everything beyond it.
pub(super) fn ecma(syntax: &Hir) -> (String, bool) {
    let mut writer = Writer {
        out: "^".to_owned(),
        is_exact: true,
    };
    writer.operand(syntax, matches!(syntax.kind(), HirKind::Alternation(_)));
    (writer.out + "$", writer.is_exact)
}

/// A pattern that matches just this text.
pub(super) fn literal(text: &str) -> String {
    let mut writer = Writer {
        out: String::new(),
        is_exact: true,
    };
    writer.write(&Hir::literal(text.as_bytes()));
    writer.out
}

struct Writer {
    out: String,
    is_exact: bool,
}

impl Writer {
    fn operand(&mut self, syntax: &Hir, needs_group: bool) {
        self.out.extend(needs_group.then_some('('));
        self.write(syntax);
        self.out.extend(needs_group.then_some(')'));
    }

    fn write(&mut self, syntax: &Hir) {
        match syntax.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0)
                .chars()
                .for_each(|c| self.character(c, r"^$\.*+?()[]{}|")),
            HirKind::Class(Class::Unicode(class)) => self.class(class),
            HirKind::Class(Class::Bytes(class)) => {
                self.class(&class.to_unicode_class().unwrap_or_else(ClassUnicode::empty))
            }
            HirKind::Capture(capture) => self.operand(&capture.sub, true),
            HirKind::Concat(parts) => parts.iter().for_each(|part| {
                self.operand(part, matches!(part.kind(), HirKind::Alternation(_)))
            }),
            HirKind::Alternation(parts) => {
                for (index, part) in parts.iter().enumerate() {
                    self.out.extend((index > 0).then_some('|'));
                    self.write(part);
                }
            }
            HirKind::Repetition(repetition) => {
                let is_single = matches!(repetition.sub.kind(), HirKind::Class(_))
                    || repetition.sub.properties().is_literal()
                        && repetition.sub.properties().maximum_len() == Some(1);
                self.operand(&repetition.sub, !is_single);
                self.out += &match (repetition.min, repetition.max) {
                    (0, None) => "*".to_owned(),
                    (1, None) => "+".to_owned(),
                    (0, Some(1)) => "?".to_owned(),
                    (min, Some(max)) if min == max => format!("{{{min}}}"),
                    (min, max) => format!(
                        "{{{min},{}}}",
                        max.map(|max| max.to_string()).unwrap_or_default()
                    ),
                };
            }
        }
    }

    fn class(&mut self, class: &ClassUnicode) {
        let wide = ClassUnicode::new([ClassUnicodeRange::new('\u{80}', char::MAX)]);
        let (mut class, mut beyond) = (class.clone(), class.clone());
        beyond.intersect(&wide);
        let has_astral_end = |range: &ClassUnicodeRange| {
            range.start() > '\u{ffff}' || ('\u{10000}'..char::MAX).contains(&range.end())
        };
        if beyond.ranges().len() > MAX_WIDE_RANGES || beyond.iter().any(has_astral_end) {
            let is_large = beyond.iter().map(ClassUnicodeRange::len).sum::<usize>()
                > MANY_CHARACTERS
                || beyond == class;
            self.is_exact &= !is_large;
            if is_large {
                class.union(&wide)
            } else {
                class.difference(&wide)
            }
        }
        let is_negated = class
            .ranges()
            .last()
            .is_some_and(|range| range.end() == char::MAX);
        if is_negated {
            class.negate();
        }
        if class.ranges().is_empty() {
            return self
                .out
                .push_str(if is_negated { r"[\s\S]" } else { r"[^\s\S]" });
        }
        self.out.push_str(if is_negated { "[^" } else { "[" });
        for range in class.iter() {
            self.character(range.start(), r"\^-[]");
            self.out.extend((range.len() > 2).then_some('-'));
            (range.len() > 1).then(|| self.character(range.end(), r"\^-[]"));
        }
        self.out.push(']');
    }

    fn character(&mut self, c: char, special: &str) {
        match c {
            '\t' | '\n' | '\r' => self.out.extend(c.escape_default()),
            ' '..='~' => self
                .out
                .extend(special.contains(c).then_some('\\').into_iter().chain([c])),
            ..='\u{ffff}' => self.out += &format!(r"\u{:04X}", c as u32),
            _ => self.out.push(c),
        }
    }
}
