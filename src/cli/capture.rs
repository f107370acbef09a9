//! `foregate capture`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::Subcommand;
use serde_json::Value;

use super::{Exit, print};
use crate::config::catalog::Settings;
use crate::config::policy::{Period, Policies};
use crate::formats::yaml::suggest;
use crate::telemetry::capture::{CaptureRequest, Folder, MAX_DURATION, RETENTION};

/// How long to wait for a running gateway to start the capture.
const START_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(super) struct Args {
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
    /// Have the running gateway record an API's backend calls. Its earlier capture is deleted.
    Start {
        api: String,
        /// For how long, up to 24h.
        #[arg(long = "for", value_name = "DURATION", default_value = "10m", value_parser = duration)]
        duration: Duration,
        /// Keep the values of these elements, attributes or keys. `*` is all but secrets.
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        reveal: Vec<String>,
    },
    /// End a capture now, and keep its calls.
    Stop { api: String },
    /// End a capture, and delete its calls.
    Delete { api: String },
    /// List the captured calls, oldest first.
    List,
    /// Print the calls that were made for a request.
    Show {
        request_id: String,
        /// Print a line of JSON for each.
        #[arg(long)]
        json: bool,
    },
}

pub(super) fn run(args: Args) -> Exit {
    let data = args
        .data
        .clone()
        .map_or_else(|| Settings::data_folder(&args.dir), Ok)?;
    let folder = Folder::within(&data);
    let calls = || {
        folder
            .requests()
            .into_iter()
            .flat_map(|(api, _)| folder.calls(&api))
    };
    let is_known = |api: &str| folder.requests().iter().any(|(known, _)| known == api);
    match args.command.unwrap_or(Command::List) {
        Command::Start {
            api,
            duration,
            reveal,
        } => {
            let names = Vec::from_iter(
                Policies::read(&args.dir)
                    .apis
                    .iter()
                    .map(|file| file.source.name()),
            );
            if api.contains('/')
                || !(names.contains(&api) || (args.data.is_some() && names.is_empty()))
            {
                return Err(format!(
                    "{} has no API `{api}`; {}",
                    args.dir.display(),
                    suggest(&api, &names)
                )
                .into());
            }
            start(&folder, &api, &CaptureRequest::new(duration, reveal))
                .map_err(|why| format!("{}: {why}", data.display()))?;
        }
        Command::Stop { api } if !folder.stop(&api)? => {
            return Err(format!("`{api}` is not being captured").into());
        }
        Command::Stop { .. } => {}
        Command::Delete { api } if is_known(&api) => folder.delete(&api)?,
        Command::Delete { api } => return Err(format!("there is no capture of `{api}`").into()),
        Command::List => {
            for (api, request) in folder.requests() {
                eprintln!(
                    "{api}: {} {}",
                    if request.is_over() {
                        "ended at"
                    } else {
                        "until"
                    },
                    request.end()
                );
            }
            calls().try_for_each(|call| print(summary(&call)))?;
        }
        Command::Show { request_id, json } => {
            let found =
                Vec::from_iter(calls().filter(|call| call["request_id"] == request_id.trim()));
            if found.is_empty() {
                return Err("no captured call has that request id; the access log shows a request that reached no backend".into());
            }
            found.iter().try_for_each(|call| {
                print(if json {
                    format!("{call}\n")
                } else {
                    details(call)
                })
            })?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn start(
    folder: &Folder,
    api: &str,
    request: &CaptureRequest,
) -> Result<(), Box<dyn std::error::Error>> {
    folder.start(api, request)?;
    let step = Duration::from_millis(50);
    for _ in 0..START_TIMEOUT.as_millis() / step.as_millis() {
        if folder.has_started(api) {
            eprintln!(
                "Capturing {api} until {}. Its calls are deleted {} hours after that.",
                request.end(),
                RETENTION.as_secs() / 3600
            );
            return Ok(());
        }
        std::thread::sleep(step);
    }
    folder.delete(api)?;
    Err("no gateway is running on this data folder, or it cannot write there".into())
}

fn duration(text: &str) -> Result<Duration, String> {
    let period = text
        .parse::<Period>()
        .map_err(|expected| format!("expected {expected}"))?;
    let is_allowed = (Duration::from_secs(1)..=MAX_DURATION).contains(&period.0);
    is_allowed
        .then_some(period.0)
        .ok_or("expected 1s to 24h".to_owned())
}

/// A JSON string without its control characters: a backend's text must not control the terminal.
fn text(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_default()
        .replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "")
}

fn summary(call: &Value) -> String {
    let [time, id, api, line] = [
        &call["time"],
        &call["request_id"],
        &call["api"],
        &call["request"]["line"],
    ]
    .map(text);
    let status = call["reply"]["line"].as_str().unwrap_or("no reply");
    format!(
        "{time}  {id}  {api}  {line}  {status}  {} ms\n",
        call["duration_ms"]
    )
}

fn details(call: &Value) -> String {
    let mut out = summary(call);
    for (mark, part) in [(">", &call["request"]), ("<", &call["reply"])]
        .into_iter()
        .filter(|(_, part)| !part.is_null())
    {
        let headers = part["headers"].as_array().into_iter().flatten();
        out += "\n";
        out.extend(
            [&part["line"]]
                .into_iter()
                .chain(headers)
                .map(|line| format!("{mark} {}\n", text(line))),
        );
        let notes = [
            (part["body"].is_null(), ", not shown"),
            (part["shortened"] == true, ", shortened"),
            (part["ended"] == false, ", and then it broke off"),
        ];
        let notes = String::from_iter(
            notes
                .into_iter()
                .filter_map(|(applies, note)| applies.then_some(note)),
        );
        if part["bytes"] != 0 || part["ended"] == false {
            out += &format!(
                "\n{}\n({} bytes{notes})\n",
                text(&part["body"]),
                part["bytes"]
            );
        }
    }
    out + "\n"
}
