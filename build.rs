//! Has the linker put the functions that a gateway runs at its start side by side.
//!
//! Linux maps a program 64 KB at a time, so those functions would otherwise make most of it resident.

use std::path::Path;
use std::{env, fs, io};

/// The starts of those functions' symbols. A line that matches nothing does no harm.
const ORDER: &str = "packaging/startup-symbols.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={ORDER}");
    let setting = |name| env::var(name).unwrap_or_default();
    // Some linkers, such as mold, take no script.
    let flags = setting("CARGO_ENCODED_RUSTFLAGS");
    let has_own_linker = !setting("RUSTC_LINKER").is_empty() || flags.contains("link");
    if setting("PROFILE") != "release"
        || setting("CARGO_CFG_TARGET_OS") != "linux"
        || has_own_linker
    {
        return Ok(());
    }
    let order = fs::read_to_string(ORDER)?;
    let starts = order.lines().filter(|line| !line.starts_with('#'));
    let patterns: String = starts
        .map(|start| format!(".text.{start}* .text.unlikely.{start}*\n"))
        .collect();
    let script = Path::new(&setting("OUT_DIR")).join("startup.ld");
    fs::write(
        &script,
        format!("SECTIONS {{ .text.start : {{ *({patterns}) }} }} INSERT AFTER .text;\n"),
    )?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
