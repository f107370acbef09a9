//! A policy file's text and tree, kept so that any later diagnostic can point at its line.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::Diagnostic;
use super::diagnostic::without_secrets;
use super::tree::{self, Node, Value};

/// The keys and list indexes that lead to a value.
pub(super) type KeyPath = Vec<String>;

/// A parsed policy file, which collects the diagnostics about it.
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
        let (root, issues) = tree::parse(text);
        let mistakes = issues.into_iter().map(|issue| {
            let mut diagnostic = Diagnostic::new(path, issue.message).on_line(issue.line, text);
            let line = diagnostic.source.as_deref().unwrap_or_default();
            if root.is_none() && (line.contains("${") || line.contains("/{")) {
                diagnostic.help = Some("inside { } or [ ], quote a value that holds braces".into());
            }
            diagnostic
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

    /// An empty source for an optional file that is missing, so that relative paths still start at its folder.
    pub fn absent(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            ..Self::default()
        }
    }

    pub(super) fn unreadable(path: &Path, error: &std::io::Error) -> Self {
        let diagnostic = Diagnostic::new(path, format!("the file cannot be read: {error}"));
        Self {
            path: path.to_owned(),
            left_out: vec![KeyPath::new()],
            mistakes: RefCell::new(vec![diagnostic]),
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
        self.key_ref(KeyPath::new())
    }

    /// Records an error that lies elsewhere, such as in a WSDL that this file names.
    pub fn note(&self, diagnostic: Diagnostic) {
        let mut mistakes = self.mistakes.borrow_mut();
        if !mistakes.contains(&diagnostic) {
            mistakes.push(diagnostic);
        }
    }

    /// Records a warning, which does not stop the load.
    pub fn warn(&self, warning: Diagnostic) {
        self.warnings.borrow_mut().push(warning);
    }

    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.warnings.borrow().clone()
    }

    pub(super) fn key_ref(&self, path: KeyPath) -> KeyRef<'_> {
        KeyRef { source: self, path }
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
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
        let mut key_ref = self.clone();
        key_ref.path.push(key.into());
        key_ref
    }

    /// Whether the value, or one around it, was wrong and was left out. What follows from its absence is not a
    /// further error.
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

    /// Records an error on this key's line, or on that of the nearest key around it.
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

    /// Unwraps a result, and reports its error at this key.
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
            let diagnostic = Diagnostic::new(path, message).on_line(self.find().0, text);
            self.source.note(Diagnostic { help, ..diagnostic });
        }
    }
}
