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
use crate::jobs::store::postgres::Postgres;
use crate::jobs::store::sqlite::Sqlite;
use crate::jobs::store::{Filter, Settlement, Store};
use crate::jobs::{Job, Status, Verdict};
use crate::moving;
use crate::problem::Outcome;
use crate::replicas::database::IfMissing;
use crate::replicas::{Database, block_on};

#[derive(clap::Args)]
pub struct Args {
    /// The policy folder, whose gateway.yaml says where the store is. Default: policies.
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    /// The data folder itself. Without --dir, the store in it is used if there is one.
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
    let store = open(args.dir, args.data)?;
    let command = args.command.unwrap_or(Command::List {
        status: None,
        api: None,
        limit: DEFAULT_LIMIT,
        json: false,
    });
    block_on(carry_out(&*store, command))?;
    Ok(ExitCode::SUCCESS)
}

fn open(dir: Option<PathBuf>, data: Option<PathBuf>) -> Result<Box<dyn Store>, Box<dyn Error>> {
    let is_embedded =
        |data: &PathBuf| Sqlite::exists(data) && moving::check_not_moved(data).is_ok();
    let (folder, store) = match (dir, data) {
        (None, Some(data)) if is_embedded(&data) => (data, None),
        (dir, data) => {
            let (folder, store) = Settings::storage(&dir.unwrap_or("policies".into()))?;
            (data.unwrap_or(folder), store)
        }
    };
    if let Some(store) = store {
        let database = block_on(Database::visit(&store, &folder, IfMissing::Refuse))
            .map_err(|error| format!("the PostgreSQL store cannot be used: {error}"))?;
        return Ok(Box::new(Postgres::visit(database)));
    }
    moving::check_not_moved(&folder)?;
    let store = Sqlite::visit(&folder).map_err(|error| {
        format!(
            "the data folder {} cannot be used: {error}",
            folder.display()
        )
    })?;
    Ok(Box::new(store))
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
