//! The `foregate` command. Each subcommand has a file.

mod check;
mod schema;
mod serve;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// A command's exit code, or what to print before failing.
type Exit = Result<ExitCode, Box<dyn std::error::Error>>;

/// Puts a typed, secured, documented REST API in front of legacy backends.
#[derive(Parser)]
#[command(name = "foregate", version)]
enum Command {
    /// Serve a policy folder.
    Serve(serve::Args),
    /// List every mistake in a policy folder, with no use of the network.
    Check(check::Args),
    /// Print the JSON Schema of a policy file, for editors.
    Schema(schema::Args),
}

pub fn run() -> ExitCode {
    let exit = match Command::parse() {
        Command::Serve(args) => serve::run(args),
        Command::Check(args) => check::run(args),
        Command::Schema(args) => schema::run(args),
    };
    exit.unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    })
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no error.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
