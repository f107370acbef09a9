//! Topics, in their short and URL forms, and the patterns by which rules match them.

use std::fmt;
use std::str::FromStr;

const LONG_FORM: &str = "/espws/restservice/workspaces/";
const MAX_BYTES: usize = 1024;
const MAX_NAME: usize = 255;

/// What a message subscribes or publishes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic<'a> {
    Jobs,
    /// A workspace and a project, whose streams a query reads.
    Project([&'a str; 2]),
    /// A workspace, a project and a stream.
    Stream([&'a str; 3]),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadTopic {
    #[error(
        "expected /WORKSPACE/PROJECT/STREAM, or a URL that ends in {LONG_FORM}WORKSPACE/projects/PROJECT/streams/STREAM"
    )]
    Shape,
    #[error(
        "a name in a topic has up to {MAX_NAME} ASCII letters, digits, `_`, `-` and `.`, and does not start with `.`"
    )]
    Name,
}

impl<'a> Topic<'a> {
    pub const JOBS: &'static str = "/jobs";

    /// Parses a topic. The backend gets the text as it was sent, so anything that it could read
    /// differently is refused.
    pub fn parse(text: &'a str) -> Result<Self, BadTopic> {
        let topic = Self::split(text)?;
        let is_plain = match topic {
            Self::Jobs => true,
            Self::Project(names) => names.into_iter().all(is_name),
            Self::Stream(names) => names.into_iter().all(is_name),
        };
        is_plain.then_some(topic).ok_or(BadTopic::Name)
    }

    fn split(text: &'a str) -> Result<Self, BadTopic> {
        if text.len() > MAX_BYTES {
            return Err(BadTopic::Shape);
        }
        let is_short = text.starts_with('/') && !text.starts_with(LONG_FORM);
        let rest = match is_short {
            true => &text[1..],
            false => match text.split_once(LONG_FORM) {
                Some((start, rest)) if start.is_empty() || is_base_url(start) => rest,
                _ => return Err(BadTopic::Shape),
            },
        };
        let mut parts = rest.split('/');
        match (is_short, [(); 6].map(|()| parts.next())) {
            (true, [Some("jobs"), None, ..]) => Ok(Self::Jobs),
            (true, [Some(workspace), Some(project), None, ..])
            | (false, [Some(workspace), Some("projects"), Some(project), None, ..]) => {
                Ok(Self::Project([workspace, project]))
            }
            (true, [Some(workspace), Some(project), Some(stream), None, ..])
            | (
                false,
                [
                    Some(workspace),
                    Some("projects"),
                    Some(project),
                    Some("streams"),
                    Some(stream),
                    None,
                ],
            ) => Ok(Self::Stream([workspace, project, stream])),
            _ => Err(BadTopic::Shape),
        }
    }
}

impl fmt::Display for Topic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Jobs => f.write_str(Self::JOBS),
            Self::Project(names) => write!(f, "/{}", names.join("/")),
            Self::Stream(names) => write!(f, "/{}", names.join("/")),
        }
    }
}

pub fn is_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    (1..=MAX_NAME).contains(&name.len()) && !name.starts_with('.') && name.chars().all(is_allowed)
}

/// Whether this is a scheme, a host and perhaps a path, in which no second topic could be read.
fn is_base_url(text: &str) -> bool {
    let Some(("http" | "https" | "ws" | "wss", rest)) = text.split_once("://") else {
        return false;
    };
    let mut parts = rest.split('/');
    let is_host = |host: &str| is_name(&host.replace([':', '[', ']'], "-"));
    let is_keyword = |part: &str| {
        let part = part.to_lowercase();
        ["espws", "workspaces", "projects", "streams"]
            .iter()
            .any(|word| part.contains(word))
    };
    parts.next().is_some_and(is_host) && parts.all(|part| is_name(part) && !is_keyword(part))
}

/// A pattern for streams' topics. In each of its three names, one `*` may stand for any text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern([Glob; 3]);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Glob {
    start: String,
    /// What follows the `*`, if there is one.
    end: Option<String>,
}

impl Pattern {
    /// The names of the one topic that it matches, if it has no `*`.
    pub fn only_match(&self) -> Option<[&str; 3]> {
        let is_literal = self.0.iter().all(|glob| glob.end.is_none());
        is_literal.then(|| self.0.each_ref().map(|glob| glob.start.as_str()))
    }

    /// Whether it matches a stream or, given two names, some stream of that project.
    pub fn matches(&self, names: &[&str]) -> bool {
        self.0
            .iter()
            .zip(names)
            .all(|(glob, name)| match &glob.end {
                None => glob.start == *name,
                Some(end) => name
                    .strip_prefix(&glob.start)
                    .is_some_and(|rest| rest.ends_with(end)),
            })
    }
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected =
            "a topic such as /default/trades/orders, with up to one `*` in each of its three names";
        match Topic::split(text) {
            Ok(Topic::Stream(names))
                if names
                    .iter()
                    .all(|name| is_name(&name.replacen('*', "_", 1))) =>
            {
                Ok(Self(names.map(|name| match name.split_once('*') {
                    Some((start, end)) => Glob {
                        start: start.to_owned(),
                        end: Some(end.to_owned()),
                    },
                    None => Glob {
                        start: name.to_owned(),
                        end: None,
                    },
                })))
            }
            _ => Err(expected),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|glob| match &glob.end {
            Some(end) => write!(f, "/{}*{end}", glob.start),
            None => write!(f, "/{}", glob.start),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_name_the_same_topic() {
        for base in [
            "",
            "http://localhost:9091",
            "https://[::1]/esp",
            "ws://streams.example.com",
        ] {
            let project = format!("{base}{LONG_FORM}w/projects/p");
            assert_eq!(Topic::parse(&project), Topic::parse("/w/p"));
            assert_eq!(
                Topic::parse(&format!("{project}/streams/s")),
                Ok(Topic::Stream(["w", "p", "s"]))
            );
        }
    }

    #[test]
    fn what_could_be_read_as_another_topic_is_refused() {
        let open = format!("{LONG_FORM}w/projects/p/streams/s");
        let closed = format!("http://h{LONG_FORM}w/projects/p/streams/secret");
        for text in [
            "w/p/s",
            "/w",
            "/w/p/s/",
            "/w//s",
            "/w/p/..",
            "/w/p/s/../t",
            "/w/p/s%2F",
            "/w/p/s?x",
            "/w/p/s;t",
            "/w/p/s,t",
            "/w/p/*",
            "/w/p/s\0",
            " /w/p/s",
            &format!("{closed}{open}"),
            &format!("{closed}?{open}"),
            &format!("/w/p/secret{open}"),
            &format!("http://h/Workspaces/w/Projects/p/Streams/secret{open}"),
            &format!("http://h#{open}"),
            &format!("http://u@h{open}"),
        ] {
            assert!(Topic::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_star_stays_within_its_name() {
        let pattern: Pattern = "/w/*/ab*ba".parse().unwrap();
        assert_eq!(pattern.to_string(), "/w/*/ab*ba");
        assert!(pattern.matches(&["w", "p", "abba"]) && pattern.matches(&["w", "q", "ab_ba"]));
        assert!(!pattern.matches(&["w", "p", "aba"]) && !pattern.matches(&["W", "p", "abba"]));
        for wrong in ["/w/*", "/w/p/**", "*", "/jobs"] {
            assert!(wrong.parse::<Pattern>().is_err(), "{wrong}");
        }
    }
}
