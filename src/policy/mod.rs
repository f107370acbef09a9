//! Policy files: a folder with an optional `gateway.yaml` and one file for each API.
//!
//! Reading never stops at a mistake. The part that is wrong is left out and noted in the file's
//! [`Source`], where the catalog later notes its own findings, so that one run shows them all.

mod accounts;
mod api;
mod backend;
mod data;
mod de;
mod either;
mod expand;
mod gateway;
mod interface;
mod introspection;
mod job;
mod listening;
mod literal;
mod login;
mod mapping;
mod mistake;
mod object;
mod route;
pub mod schema;
mod source;
mod stream;
mod target;
mod tracing;
mod tree;
mod values;

use std::io;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::inputs;
pub use accounts::{AccountEntry, AccountKind, AccountsFile, AccountsPolicy};
pub use api::{
    AnyContent, ApiPolicy, Auth, Expose, LimitsPolicy, Numbers, OperationPolicy, SoapPolicy,
    TokenPolicy,
};
pub use backend::{BackendPolicy, Balance};
pub use data::{Data, Document, Shape};
pub use either::Either;
pub use gateway::{GatewayPolicy, IssuerPolicy, ServerLimitsPolicy};
pub use interface::{InputPolicy, OpenApiSwitch, OutputPolicy};
pub use introspection::IntrospectionPolicy;
pub use job::{
    CachePolicy, CacheSwitch, CallPolicy, JobPolicy, JobSwitch, NotifyPolicy, PollPolicy,
};
pub use listening::{ClientCert, CorsPolicy, TlsPolicy};
pub use literal::Literal;
pub use login::{
    ApiKeyPolicy, ClientAuth, Format, Grant, LoginCallPolicy, LoginPolicy, LoginSwitch,
    OAuth2Policy, SessionPolicy,
};
pub use mapping::{
    IssueTokenPolicy, JobActionKind, JobActionPolicy, PaginatePolicy, PublishPolicy,
    PublishSoapPolicy, ReplyKeys, RequestKeys, Scheme,
};
pub use mistake::{Diagnostic, Diagnostics, suggest};
pub use object::ObjectPolicy;
pub use route::{Route, Segment};
pub use source::{KeyRef, Source};
pub use stream::{AllowPolicy, StreamPolicy};
pub use target::{Part, Target};
pub use tracing::TracingPolicy;
pub use values::{
    Address, ApiPath, FaultStatus, Lifetime, Off, OneOrMany, Pause, Period, Rate, Scope, Secret,
    Size,
};

/// The policies of one folder.
#[derive(Debug, Default)]
pub struct Policies {
    pub gateway: File<GatewayPolicy>,
    /// In order of name.
    pub apis: Vec<File<ApiPolicy>>,
    /// Those that belong to no file's content.
    folder_mistakes: Vec<Diagnostic>,
}

/// One file, as far as it could be read.
#[derive(Debug, Default)]
pub struct File<T> {
    pub policy: T,
    pub source: Source,
}

impl<T: DeserializeOwned + Default> File<T> {
    /// `path` gives the file its name, and the folder where its relative paths start.
    pub fn parse(path: &Path, text: &str) -> Self {
        let mut source = Source::parse(path, text);
        object::spell_out(&mut source.root);
        let policy = de::read(&mut source);
        Self { policy, source }
    }

    fn read(path: &Path) -> Self {
        inputs::read_for(&path.file_stem().unwrap_or_default().to_string_lossy());
        let text = inputs::read(path).and_then(|bytes| {
            // This honours a byte order mark, UTF-16's included.
            match encoding_rs::UTF_8.decode(&bytes) {
                (text, _, false) => Ok(text.into_owned()),
                _ => Err(io::Error::other("it is not UTF-8 text")),
            }
        });
        match text {
            Ok(text) => Self::parse(path, &text),
            Err(error) => Self {
                policy: T::default(),
                source: Source::unreadable(path, &error),
            },
        }
    }
}

impl Policies {
    pub fn read(folder: &Path) -> Self {
        let mut policies = Self::default();
        policies.gateway.source = Source::absent(&folder.join("gateway.yaml"));
        let paths = match inputs::policy_files(folder) {
            Ok(paths) => paths,
            Err(error) => {
                let message = format!("the policy folder cannot be read: {error}");
                policies
                    .folder_mistakes
                    .push(Diagnostic::new(folder, message));
                return policies;
            }
        };
        let mut previous: Option<&Path> = None;
        for path in &paths {
            if let Some(twin) = previous.filter(|p| p.file_stem() == path.file_stem()) {
                let message = format!("{} has the same name; keep one of them", twin.display());
                policies
                    .folder_mistakes
                    .push(Diagnostic::new(path, message));
            } else if path.file_stem().is_some_and(|stem| stem == "gateway") {
                policies.gateway = File::read(path);
            } else {
                policies.apis.push(File::read(path));
            }
            previous = Some(path);
        }
        if policies.apis.is_empty() {
            let message = "the folder holds no API; expected a file such as orders.yaml";
            policies
                .folder_mistakes
                .push(Diagnostic::new(folder, message));
        }
        policies
    }

    /// Every mistake noted so far, by file and line.
    pub fn mistakes(&self) -> Diagnostics {
        let mut all = self.folder_mistakes.clone();
        all.extend(self.gateway.source.mistakes());
        all.extend(self.apis.iter().flat_map(|api| api.source.mistakes()));
        Diagnostics(all)
    }
}
