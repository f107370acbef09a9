//! XML itself: character sets, a pull reader for messages, a tree for contracts, and escaping.

mod charset;
mod entities;
mod name;
mod reader;
mod scopes;
mod tree;
pub mod write;

pub use charset::{CharsetError, declared_charset, decode};
pub use entities::expand as expand_entities;
pub use name::{QName, expanded, is_ncname, ns, split_expanded, split_prefix};
pub use reader::{
    Ahead, Attribute, Bookmark, Event, MAX_DEPTH, Reader, Shortcuts, SyntaxError, Tag,
    plain_text_at,
};
pub use tree::Node;

/// The text without the four characters that XML counts as white space at its ends.
pub fn trim(text: &str) -> &str {
    // ASCII white space adds only the form feed, which XML forbids anywhere.
    text.trim_ascii()
}
