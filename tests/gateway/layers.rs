//! The source's layers: each top-level module imports only those that `lib.rs` declares after it.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => (entries.flat_map(|entry| sources(&entry.unwrap().path()))).collect(),
        Err(_) => Vec::from_iter(
            [path.with_extension("rs")]
                .into_iter()
                .filter(|file| file.exists()),
        ),
    }
}

#[test]
fn a_module_imports_only_those_below_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let layers = Vec::from_iter(
        declaration
            .captures_iter(&lib)
            .map(|found| found[1].to_owned()),
    );
    assert!((2..=15).contains(&layers.len()), "{layers:?}");

    // A group, as in `crate::{a, b}`, matches with an empty name, and fails.
    let import = Regex::new(r"\bcrate::(\w*)").unwrap();
    for (level, layer) in layers.iter().enumerate() {
        let files = sources(&src.join(layer));
        assert!(!files.is_empty(), "{layer} has no source");
        for file in files {
            for found in import.captures_iter(&fs::read_to_string(&file).unwrap()) {
                let is_below = layers[level..].iter().any(|lower| *lower == found[1]);
                assert!(is_below, "{} imports {}", file.display(), &found[0]);
            }
        }
    }
}
