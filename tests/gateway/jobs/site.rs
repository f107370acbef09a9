//! A job store of either kind, which outlives the gateways that a test starts on it.

use std::path::Path;

use tempfile::TempDir;

use crate::harness::{Folder, Gateway, Mock, Schema};

/// How long a killed gateway's jobs wait to be adopted.
const LEASE: &str = "1s";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Embedded,
    Postgres,
}

pub struct Site {
    data: TempDir,
    pub schema: Option<Schema>,
}

impl Kind {
    /// Serves [`Folder::with_api`].
    pub fn before(self, backend: &Mock, more: &str) -> Gateway {
        Folder::with_api(&backend.url(), more).serve_on(self)
    }
}

impl Folder {
    pub fn serve_on(self, kind: Kind) -> Gateway {
        Site::on(kind).attach(self).serve()
    }
}

impl Site {
    pub fn on(kind: Kind) -> Self {
        Self {
            data: TempDir::new().unwrap(),
            schema: (kind == Kind::Postgres).then(Schema::new),
        }
    }

    pub fn path(&self) -> &Path {
        self.data.path()
    }

    pub fn data(&self) -> &str {
        self.path().to_str().unwrap()
    }

    pub fn serve(&self, folder: Folder) -> Gateway {
        (self.attach(folder)).serve_with(&[".", "--threads", "2", "--data", self.data()])
    }

    /// Runs `foregate jobs`.
    pub fn operate(&self, args: &[&str]) -> (String, bool) {
        self.run("jobs", args)
    }

    /// Returns what the command printed on either stream, and whether it succeeded.
    pub fn run(&self, command: &str, args: &[&str]) -> (String, bool) {
        let places = ["--dir", ".", "--data", self.data()];
        let output = (self.attach(Folder::new())).run(&[&[command], args, &places].concat());
        let said = String::from_utf8([output.stdout, output.stderr].concat());
        (said.unwrap(), output.status.success())
    }

    /// The large bodies that are kept anywhere.
    pub fn spooled_files(&self) -> usize {
        let count = |folder: &Path| folder.read_dir().unwrap().count();
        let Some(schema) = &self.schema else {
            return count(&self.path().join("bodies"));
        };
        let stored = schema.query("SELECT count(DISTINCT body) FROM pieces");
        let spools = self.path().join("spool").read_dir().unwrap();
        let spooled = spools.map(|spool| count(&spool.unwrap().path()));
        stored.parse::<usize>().unwrap() + spooled.sum::<usize>()
    }

    fn attach(&self, folder: Folder) -> Folder {
        match &self.schema {
            Some(schema) => schema.attach(folder, LEASE),
            None => folder,
        }
    }
}
