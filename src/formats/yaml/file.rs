//! A YAML file, read into the type of its keys.

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::tree::Node;
use super::{Source, de};
use crate::formats::tracked_files;

/// The type of a whole file.
pub trait TopLevel: DeserializeOwned + Default {
    /// Expands shorthand in the tree, before it is deserialized.
    fn rewrite(_root: &mut Node) {}
}

/// One file, as far as it could be read.
#[derive(Debug, Default)]
pub struct File<T> {
    pub policy: T,
    pub source: Source,
}

impl<T: TopLevel> File<T> {
    /// Parses a file's text. `path` gives it its name, and the folder where its relative paths start.
    pub fn parse(path: &Path, text: &str) -> Self {
        let mut source = Source::parse(path, text);
        T::rewrite(&mut source.root);
        let policy = de::read(&mut source);
        Self { policy, source }
    }

    pub fn read(path: &Path) -> Self {
        tracked_files::read_for(&path.file_stem().unwrap_or_default().to_string_lossy());
        let text = tracked_files::read(path).and_then(|bytes| {
            // This honours a byte order mark, UTF-16's included.
            match encoding_rs::UTF_8.decode(&bytes) {
                (text, _, false) => Ok(text.into_owned()),
                _ => Err(io::Error::other("it is not UTF-8 text")),
            }
        });
        match text {
            Ok(text) => Self::parse(path, &text),
            Err(error) => Self {
                policy: T::default(),
                source: Source::unreadable(path, &error),
            },
        }
    }
}
