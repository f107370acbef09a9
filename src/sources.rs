//! Where a contract's documents come from: files, or the one origin that a URL names.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use percent_encoding::percent_decode_str;
use url::Url;

use crate::backend::{Fetch, Trust};
use crate::inputs;
use crate::xsd::{Documents, Loader, Mistake};

/// For one document, and for all of a contract's.
const DOCUMENT_TIMEOUT: Duration = Duration::from_secs(30);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(120);

/// Told of each document that has been read: its location and its bytes.
pub type Observer<'a> = Box<dyn FnMut(&str, &[u8]) + 'a>;

#[derive(Default)]
pub struct Sources<'a> {
    /// Local files that stand for imports, by the URL that imports them.
    pub locations: HashMap<String, PathBuf>,
    /// A user name and password for the WSDL's own origin.
    pub basic: Option<(String, String)>,
    pub trust: Trust,
    pub observer: Option<Observer<'a>>,
    deadline: Option<Instant>,
}

pub fn is_url(location: &str) -> bool {
    web_url(location).is_some()
}

fn web_url(location: &str) -> Option<Url> {
    Url::parse(location)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
}

impl Sources<'_> {
    /// Reads the WSDL at a path or URL, with its imports. It blocks, so it must not run on a runtime's thread.
    pub fn load(mut self, entry: &str) -> Result<Documents, Mistake> {
        let Some(mut url) = web_url(entry) else {
            // It may hold a password, so the mistake does not repeat it.
            if let (Some((scheme @ ("http" | "https"), _)), Err(error)) =
                (entry.split_once("://"), Url::parse(entry))
            {
                return Err(Mistake {
                    file: format!("{scheme}://..."),
                    line: None,
                    message: format!("the URL is not valid: {error}"),
                });
            }
            return Documents::load(&tidy(Path::new(entry)), &mut self);
        };
        // Credentials leave the URL here, so that no message shows them.
        if !url.username().is_empty() {
            let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            self.basic = Some((
                decoded(url.username()),
                decoded(url.password().unwrap_or_default()),
            ));
            url.set_password(None)
                .and(url.set_username(""))
                .expect("an HTTP URL has a host");
        }
        url.set_fragment(None);
        Documents::load(url.as_str(), &mut self)
    }

    fn fetch(&mut self, url: &str, limit: usize) -> Result<Vec<u8>, String> {
        let deadline = *self
            .deadline
            .get_or_insert_with(|| Instant::now() + TOTAL_TIMEOUT);
        let left = deadline
            .checked_duration_since(Instant::now())
            .ok_or(format!(
                "fetching the contract took longer than {TOTAL_TIMEOUT:?}"
            ))?;
        let fetch = Fetch {
            basic: self.basic.clone(),
            trust: self.trust.clone(),
            max_bytes: limit as u64,
            timeout: left.min(DOCUMENT_TIMEOUT),
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|error| error.to_string())?;
        let fetched = runtime.block_on(fetch.get(url));
        runtime.shutdown_background();
        fetched.map(Vec::from).map_err(|error| error.to_string())
    }
}

impl Loader for Sources<'_> {
    fn locate(&self, base: &str, reference: &str) -> Result<String, String> {
        const MAP_IT: &str =
            "save it as a file, and name that in `soap.locations` or with --location";
        let base_url = web_url(base);
        let absolute = base_url
            .as_ref()
            .map_or_else(|| Url::parse(reference), |base| base.join(reference));
        if let Some(file) = self
            .locations
            .get(reference)
            .or_else(|| self.locations.get(absolute.as_ref().ok()?.as_str()))
        {
            return Ok(tidy(file));
        }
        match (base_url, absolute) {
            (Some(base), Ok(mut url)) if url.origin() == base.origin() => {
                url.set_fragment(None);
                Ok(url.into())
            }
            (Some(_), _) => Err(format!("it is not on the WSDL's own origin; {MAP_IT}")),
            (None, Ok(_)) => Err(format!(
                "a WSDL in a file may import only by relative path; {MAP_IT}"
            )),
            (None, Err(_)) => {
                let written = reference.replace('\\', "/");
                if written.starts_with('/') {
                    return Err(format!(
                        "a WSDL in a file may import only by relative path; {MAP_IT}"
                    ));
                }
                // A reference is a URI, though people also write plain file names there.
                let beside =
                    |name: &str| Path::new(base).with_file_name(name.trim_start_matches('/'));
                let mut paths = [
                    beside(&percent_decode_str(&written).decode_utf8_lossy()),
                    beside(&written),
                ]
                .into_iter();
                paths
                    .find(|path| inputs::is_file(path))
                    .map(|path| tidy(&path))
                    .ok_or_else(|| format!("there is no file {}", tidy(&beside(&written))))
            }
        }
    }

    fn read(&mut self, location: &str, limit: usize) -> Result<Vec<u8>, String> {
        let bytes = match is_url(location) {
            true => inputs::fetch(location, || self.fetch(location, limit))?,
            false => inputs::read_at_most(location.as_ref(), limit as u64 + 1)
                .map_err(|error| format!("the file cannot be read: {error}"))?,
        };
        self.observer
            .iter_mut()
            .for_each(|observer| observer(location, &bytes));
        Ok(bytes)
    }
}

/// One spelling for each file, so that documents which import each other are read once.
fn tidy(path: &Path) -> String {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() && !tidy.is_symlink() => {
                tidy.pop();
            }
            other => tidy.push(other),
        }
    }
    tidy.display().to_string()
}
