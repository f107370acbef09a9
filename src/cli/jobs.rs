//! `foregate jobs`

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use bytes::Bytes;
use clap::{Subcommand, ValueEnum};
use http::StatusCode;
use serde_json::{Value, json};

use super::{Exit, print};
use crate::call::Answer;
use crate::catalog::Settings;
use crate::jobs::store::sqlite::Sqlite;
use crate::jobs::store::{Filter, Settlement, Store};
use crate::jobs::{Job, Status, Verdict};
use crate::problem::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// The policy folder, whose gateway.yaml says where the data folder is.
    #[arg(long, global = true, default_value = "policies")]
    dir: PathBuf,
    /// The data folder itself.
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Default: list.
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// List every caller's jobs, newest first.
    List {
        #[arg(long)]
        status: Option<Status>,
        #[arg(long, value_name = "NAME")]
        api: Option<String>,
        #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT)]
        limit: usize,
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Print a job as JSON, with its caller and the ids of its request and its batch.
    Show { id: String },
    /// Print the body of a job's output.
    Output { id: String },
    /// Say what became of an `unknown` job, once you have looked at the backend.
    Settle {
        id: String,
        #[arg(long = "as", value_name = "OUTCOME")]
        outcome: Settled,
        /// With `--as failed`, the message that the caller gets.
        #[arg(long)]
        message: Option<String>,
    },
}

const DEFAULT_LIMIT: usize = 100;

#[derive(Clone, Copy, ValueEnum)]
enum Settled {
    /// The backend did the work. The job's output is 204.
    Succeeded,
    Failed,
    Cancelled,
    /// Send the call again or, if the batch's id is known, go on polling it.
    Retry,
}

pub fn run(args: Args) -> Exit {
    let folder = args
        .data
        .map_or_else(|| Settings::data_folder(&args.dir), Ok)?;
    let store = Sqlite::visit(&folder).map_err(|error| {
        format!(
            "the data folder {} cannot be used: {error}",
            folder.display()
        )
    })?;
    let command = args.command.unwrap_or(Command::List {
        status: None,
        api: None,
        limit: DEFAULT_LIMIT,
        json: false,
    });
    tokio::runtime::Builder::new_current_thread()
        .build()?
        .block_on(carry_out(&store, command))?;
    Ok(ExitCode::SUCCESS)
}

async fn carry_out(store: &dyn Store, command: Command) -> Result<(), Box<dyn Error>> {
    let find = async |id: &str| {
        Ok::<_, Box<dyn Error>>(store.get(id).await?.ok_or_else(|| {
            format!("there is no job `{id}`; it may have expired or been deleted")
        })?)
    };
    match command {
        Command::List {
            status,
            api,
            limit,
            json,
        } => {
            let jobs = store
                .list(Filter {
                    status,
                    api,
                    limit,
                    ..Filter::default()
                })
                .await?;
            print(if json {
                format!("{:#}\n", Value::from_iter(jobs.iter().map(in_full)))
            } else {
                table(&jobs)?
            })?;
        }
        Command::Show { id } => {
            let mut document = in_full(&find(&id).await?);
            // As text, which keeps every digit of a number.
            document["batch"] = json!(
                store
                    .batch(&id)
                    .await?
                    .map(|batch| serde_json::from_str::<String>(&batch).unwrap_or(batch))
            );
            print(format!("{document:#}\n"))?;
        }
        Command::Output { id } => {
            let status = find(&id).await?.status.name();
            let ended = store
                .ended(&id)
                .await?
                .ok_or_else(|| format!("the job is {status}, so it has no output yet"))?;
            let mut body = ended.answer.body.open().await?;
            while !body.is_done() {
                print(body.next().await?)?;
            }
        }
        Command::Settle {
            id,
            outcome,
            message,
        } => {
            if message.is_some() && !matches!(outcome, Settled::Failed) {
                return Err("--message goes with `--as failed` alone".into());
            }
            let job = find(&id).await?;
            let verdict =
                match outcome {
                    Settled::Succeeded => Some(Verdict::Answered(
                        Answer::new(StatusCode::NO_CONTENT, None, Bytes::new()).into(),
                    )),
                    Settled::Failed => Some(Verdict::failed(message.unwrap_or_else(|| {
                        "an operator found that the job had failed".to_owned()
                    }))),
                    Settled::Cancelled => Some(Verdict::cancelled(Outcome::Unknown)),
                    Settled::Retry => None,
                };
            let settlement = verdict.map_or(Settlement::Retry, |verdict| {
                Settlement::End(verdict.into_ending(&job.request_id).not_reusable().into())
            });
            if !store.settle(&id, settlement).await? {
                return Err(format!(
                    "the job is {}, and only an unknown one can be settled",
                    job.status.name()
                )
                .into());
            }
            print(format!("{id} is now {}\n", find(&id).await?.status.name()))?;
        }
    }
    Ok(())
}

fn in_full(job: &Job) -> Value {
    let mut document = json!(job);
    document["caller"] =
        serde_json::from_str(&job.caller).unwrap_or_else(|_| json!({"address": job.caller}));
    document["request_id"] = json!(job.request_id);
    document["expires"] = json!(job.expires);
    document
}

fn table(jobs: &[Job]) -> Result<String, std::fmt::Error> {
    let mut text = format!(
        "{:<37}  {:<9}  {:<24}  OPERATION\n",
        "ID", "STATUS", "CREATED"
    );
    for job in jobs {
        writeln!(
            text,
            "{:<37}  {:<9}  {}  {}/{}",
            job.id,
            job.status.name(),
            job.created,
            job.api,
            job.operation
        )?;
    }
    Ok(text)
}
