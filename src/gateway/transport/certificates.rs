//! The TLS settings in force, which follow their files.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use pingora::tls::TlsAcceptor;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::net::{Tls, TlsFiles};
use crate::telemetry::log;
use crate::telemetry::metrics::METRICS;

/// Reading them sees every way of replacing a file, on every file system.
const READ_EVERY: Duration = Duration::from_millis(500);

pub struct Certificates(ArcSwap<Tls>);

impl Certificates {
    pub fn new(tls: Tls) -> Self {
        publish_expiry(&tls);
        Self(ArcSwap::from_pointee(tls))
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.0.load().config.clone().into()
    }

    /// Takes up what the `files` hold whenever it changes, and can serve. Never ends.
    pub async fn follow(self: Arc<Self>, files: impl Fn() -> Option<TlsFiles>) {
        let (mut last_flaw, mut times_seen) = (None, 0_u64);
        loop {
            sleep(READ_EVERY).await;
            let (this, files) = (self.clone(), files());
            let renewed = spawn_blocking(move || this.renew(files?).err()).await;
            let flaw = renewed.unwrap_or_else(|panic| Some(panic.to_string()));
            times_seen = if flaw == last_flaw { times_seen + 1 } else { 1 };
            // A flaw that is seen only once was a pair caught between its two writes.
            if let (Some(flaw), 2) = (&flaw, times_seen) {
                METRICS
                    .certificate_reloads
                    .with_label_values(&["failed"])
                    .inc();
                log::event(
                    "certificate_refused",
                    &format!("{flaw}; the old one still serves"),
                );
            }
            last_flaw = flaw;
        }
    }

    fn renew(&self, files: TlsFiles) -> Result<(), String> {
        let old = self.0.load();
        let pems = files.read().map_err(|bad| bad.to_string())?;
        if pems == old.pems {
            return Ok(());
        }
        let new = Tls::new(files, pems).map_err(|bad| bad.to_string())?;
        if let (Some(flaw), None) = (new.out_of_date(), old.out_of_date()) {
            return Err(flaw);
        }
        let new = Arc::new(new);
        self.0.store(new.clone());
        publish_expiry(&new);
        METRICS.certificate_reloads.with_label_values(&["ok"]).inc();
        log::event(
            "certificate_changed",
            "new connections use the new TLS files",
        );
        Ok(())
    }
}

fn publish_expiry(tls: &Tls) {
    let no_labels: [&str; 0] = [];
    let expiry = METRICS.certificate_expiry.with_label_values(&no_labels);
    expiry.set(tls.not_after);
}
