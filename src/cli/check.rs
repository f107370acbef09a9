//! `foregate check`

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;

use super::{Exit, print};
use crate::catalog::{Catalog, Compiled, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// The policy folder.
    #[arg(default_value = "policies")]
    dir: PathBuf,
    /// Print the verdicts and mistakes as JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Exit {
    let Compiled { verdicts, catalog } = Catalog::load(&args.dir);
    if args.json {
        let code = if catalog.is_ok() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        };
        let report = json!({"operations": verdicts, "errors": catalog.err().unwrap_or_default()});
        print(&format!("{report:#}\n"))?;
        return Ok(code);
    }
    let mut text = String::new();
    for Verdict {
        api, name, reason, ..
    } in &verdicts
    {
        match reason {
            None => writeln!(text, "supported    {api}: {name}")?,
            Some(reason) => writeln!(text, "unsupported  {api}: {name}: {reason}")?,
        }
    }
    print(&text)?;
    catalog?;
    print("no mistakes\n")?;
    Ok(ExitCode::SUCCESS)
}
