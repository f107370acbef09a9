//! `foregate completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Command, Exit, print};

#[derive(clap::Args)]
pub(super) struct Args {
    shell: Shell,
}

pub(super) fn run(args: Args) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "foregate", &mut script);
    print(script)?;
    Ok(ExitCode::SUCCESS)
}
