//! Rebuilds the programs of adopted jobs from the store, so that many jobs share one.

use std::collections::HashMap;
use std::sync::Arc;

use super::plan::StoredPlan;
use super::store::{self, Store};
use super::{CurrentConfig, JobPlan};
use crate::formats::digest::Digest;
use crate::net::http_client::{self, Endpoint};
use crate::soap;
use crate::upstream::Upstream;

#[derive(Default)]
pub(super) struct Restored {
    plans: HashMap<Digest, Result<Arc<JobPlan>, String>>,
    services: HashMap<Digest, Result<Arc<soap::Service>, String>>,
    /// Those that the policy lacks, while jobs use them, so that they share a `concurrency`.
    backends: HashMap<(String, String), Arc<Upstream>>,
}

impl Restored {
    /// It must have been loaded since the last `tidy`.
    pub fn plan(&self, digest: Digest) -> Result<Arc<JobPlan>, String> {
        self.plans[&digest].clone()
    }

    /// Ends a round of adoption. The next may be under another policy, so no program or error is kept for it.
    pub fn tidy(&mut self) {
        self.plans.clear();
        self.services.retain(|_, service| service.is_ok());
        self.backends
            .retain(|_, backend| Arc::strong_count(backend) > 1);
        self.backends
            .values()
            .for_each(|backend| backend.close_idle());
    }

    pub async fn load(
        &mut self,
        digest: Digest,
        store: &dyn Store,
        surroundings: &dyn CurrentConfig,
    ) -> store::Result<()> {
        if self.plans.contains_key(&digest) {
            return Ok(());
        }
        let document = store.document(digest).await?;
        let service = match document.as_ref().and_then(|document| document.needs) {
            Some(contract) => Some(self.service(contract, store).await?),
            None => None,
        };
        let terms = document
            .and_then(|document| serde_json::from_slice(&document.content).ok())
            .ok_or_else(|| "its terms are damaged".to_owned());
        let backend_for = |terms: &StoredPlan, endpoint: &Endpoint| {
            let settings = http_client::Settings {
                concurrency: terms.concurrency,
                ..http_client::Settings::new(endpoint.clone())
            };
            let earlier = self.backends.entry((terms.api.clone(), endpoint.origin()));
            let new =
                || Upstream::without_login(&terms.api, &settings, surroundings.connect_timeout());
            surroundings
                .backend(&terms.api, endpoint)
                .unwrap_or_else(|| earlier.or_insert_with(new).clone())
        };
        let plan = terms.and_then(|terms| {
            JobPlan::restore(digest, terms, service.transpose()?.as_deref(), backend_for)
        });
        self.plans.insert(digest, plan.map(Arc::new));
        Ok(())
    }

    async fn service(
        &mut self,
        digest: Digest,
        store: &dyn Store,
    ) -> store::Result<Result<Arc<soap::Service>, String>> {
        if let Some(service) = self.services.get(&digest) {
            return Ok(service.clone());
        }
        let content = store
            .document(digest)
            .await?
            .map(|document| document.content)
            .unwrap_or_default();
        let compiled =
            tokio::task::spawn_blocking(move || soap::Bundle::restore(&content).map(Arc::new))
                .await;
        Ok(self
            .services
            .entry(digest)
            .or_insert(compiled.unwrap_or_else(|error| Err(error.to_string())))
            .clone())
    }
}
