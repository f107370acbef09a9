//! A policy file's text and tree, kept so that any later finding can point at its line.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::Diagnostic;
use super::diagnostic::without_secrets;
use super::tree::{self, Node, Value};

/// The keys and list indexes that lead to a value.
pub(super) type KeyPath = Vec<String>;

#[derive(Debug, Default)]
pub struct Source {
    pub(super) path: PathBuf,
    pub(super) text: String,
    pub(super) root: Node,
    /// The values that were wrong, and were left out of the policy.
    pub(super) left_out: Vec<KeyPath>,
    mistakes: RefCell<Vec<Diagnostic>>,
    warnings: RefCell<Vec<Diagnostic>>,
}

impl Source {
    pub fn parse(path: &Path, text: &str) -> Self {
        let (root, flaws) = tree::parse(text);
        let mistakes = flaws.into_iter().map(|flaw| {
            let mut mistake = Diagnostic::new(path, flaw.message).on_line(flaw.line, text);
            let line = mistake.source.as_deref().unwrap_or_default();
            if root.is_none() && (line.contains("${") || line.contains("/{")) {
                mistake.help = Some("inside { } or [ ], quote a value that holds braces".into());
            }
            mistake
        });
        Self {
            path: path.to_owned(),
            text: text.to_owned(),
            mistakes: RefCell::new(mistakes.collect()),
            warnings: RefCell::default(),
            left_out: Vec::from_iter(root.is_none().then(KeyPath::new)),
            root: root.unwrap_or_default(),
        }
    }

    /// Stands for an optional file that is not there, so that relative paths still start at its folder.
    pub fn absent(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            ..Self::default()
        }
    }

    pub(super) fn unreadable(path: &Path, error: &std::io::Error) -> Self {
        let mistake = Diagnostic::new(path, format!("the file cannot be read: {error}"));
        Self {
            path: path.to_owned(),
            left_out: vec![KeyPath::new()],
            mistakes: RefCell::new(vec![mistake]),
            ..Self::default()
        }
    }

    /// The file's stem.
    pub fn name(&self) -> String {
        let stem = self.path.file_stem().unwrap_or_default();
        stem.to_string_lossy().into_owned()
    }

    /// A path that the file names. A relative one starts at the file's folder.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    /// The top of the file.
    pub fn top(&self) -> KeyRef<'_> {
        self.place(KeyPath::new())
    }

    /// Notes a mistake that lies elsewhere, such as in a WSDL that this file names.
    pub fn note(&self, mistake: Diagnostic) {
        let mut mistakes = self.mistakes.borrow_mut();
        if !mistakes.contains(&mistake) {
            mistakes.push(mistake);
        }
    }

    /// Notes something that does not stop the load.
    pub fn warn(&self, warning: Diagnostic) {
        self.warnings.borrow_mut().push(warning);
    }

    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.warnings.borrow().clone()
    }

    pub(super) fn place(&self, path: KeyPath) -> KeyRef<'_> {
        KeyRef { source: self, path }
    }

    pub fn mistakes(&self) -> Vec<Diagnostic> {
        let mut mistakes = self.mistakes.borrow().clone();
        mistakes.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        mistakes
    }
}

/// A key of a policy file, whether or not the file has it.
#[derive(Debug, Clone)]
pub struct KeyRef<'a> {
    pub source: &'a Source,
    path: KeyPath,
}

impl<'a> KeyRef<'a> {
    pub fn key(&self, key: impl Into<String>) -> Self {
        let mut place = self.clone();
        place.path.push(key.into());
        place
    }

    /// Whether the value, or one around it, was wrong and was left out. What follows from its
    /// absence is not a further mistake.
    pub fn was_left_out(&self) -> bool {
        let mut left_out = self.source.left_out.iter();
        left_out.any(|path| self.path.starts_with(path))
    }

    /// Whether something within the value was left out.
    pub fn has_left_out_parts(&self) -> bool {
        let mut left_out = self.source.left_out.iter();
        left_out.any(|path| path.starts_with(&self.path))
    }

    /// The value as written, with `${...}` unexpanded. Messages quote this, never the value read.
    pub fn written(&self) -> String {
        match self.find() {
            (
                _,
                Some(Node {
                    value: Value::Text(text),
                    ..
                }),
            ) => without_secrets(text),
            _ => String::new(),
        }
    }

    /// Notes a mistake on this key's line, or on that of the nearest key around it.
    pub fn report(&self, message: impl Display) {
        self.note(message.to_string(), None);
    }

    pub fn report_with_help(&self, message: impl Display, help: impl Into<String>) {
        self.note(message.to_string(), Some(help.into()));
    }

    pub fn warn(&self, message: impl Into<String>) {
        let Source { path, text, .. } = self.source;
        self.source
            .warn(Diagnostic::new(path, message).on_line(self.find().0, text));
    }

    /// The value of a result; an error is reported here.
    pub fn check<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    /// The keys that lead here, as in `limits.timeout`.
    pub fn dotted(&self) -> String {
        self.path.join(".")
    }

    pub(super) fn find(&self) -> (usize, Option<&'a Node>) {
        let (mut line, mut node) = (self.source.root.line.max(1), &self.source.root);
        for key in &self.path {
            match node.child(key) {
                Some(child) => (line, node) = child,
                None => return (line, None),
            }
        }
        (line, Some(node))
    }

    fn note(&self, message: String, help: Option<String>) {
        if !self.was_left_out() {
            let Source { path, text, .. } = self.source;
            let mistake = Diagnostic::new(path, message).on_line(self.find().0, text);
            self.source.note(Diagnostic { help, ..mistake });
        }
    }
}
