//! W3C trace context, and the spans that wait to be exported.
//!
//! A request's span id is derived from the request id, and so is the id of a trace that starts
//! here. So the context needs no state: a stored call carries it in its `traceparent`, through any
//! restart.

mod otlp;

use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use prometheus::{IntCounter, register_int_counter_vec};
use tokio::sync::Notify;

pub use self::otlp::{Span, SpanKind, encode};
use super::RequestId;

pub const TRACEPARENT: &str = "traceparent";
pub const TRACESTATE: &str = "tracestate";

/// The most spans in one export.
pub const BATCH: usize = 512;
const MAX_QUEUED: usize = 16 * BATCH;

/// The share of new traces that is recorded. It is set only if spans are exported.
static SAMPLE: OnceLock<f64> = OnceLock::new();
static WAITING: Mutex<Vec<Span>> = Mutex::new(Vec::new());
/// Wakes the exporter when a full batch is queued.
pub static HAS_BATCH: Notify = Notify::const_new();

/// The counters of spans that were exported, and of those that were dropped.
pub static SPANS: LazyLock<[IntCounter; 2]> = LazyLock::new(|| {
    let family = register_int_counter_vec!(
        "foregate_spans_total",
        "Spans for the collector of traces.",
        &["result"]
    );
    let family = family.expect("the name is valid and distinct");
    ["exported", "dropped"].map(|result| family.with_label_values(&[result]))
});

/// Enables tracing, with the share of new traces that is recorded.
pub fn turn_on(sample: f64) {
    LazyLock::force(&SPANS);
    SAMPLE.get_or_init(|| sample);
}

pub fn is_on() -> bool {
    SAMPLE.get().is_some()
}

/// A span's trace context: its ids, and whether it is sampled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Context {
    pub trace: [u8; 16],
    pub span: [u8; 8],
    pub is_sampled: bool,
}

impl Context {
    /// Parses `traceparent` (Trace Context, 3.2). A later version may have more fields.
    pub fn parse(traceparent: &HeaderValue) -> Option<Self> {
        let mut fields = traceparent.to_str().ok()?.splitn(5, '-');
        let ([version], trace) = (digits(fields.next())?, digits(fields.next())?);
        let (span, [flags]) = (digits(fields.next())?, digits(fields.next())?);
        let is_known = version != 0xff && (version > 0 || fields.next().is_none());
        (is_known && trace != [0; 16] && span != [0; 8]).then_some(Self {
            trace,
            span,
            is_sampled: flags & 1 == 1,
        })
    }

    /// The caller's context, if it has sent exactly one and that is valid.
    pub fn of_caller(headers: &HeaderMap) -> Option<Self> {
        let mut values = headers.get_all(TRACEPARENT).iter();
        values
            .next()
            .filter(|_| values.next().is_none())
            .and_then(Self::parse)
    }

    /// The context of the gateway's span for a request. `None` if tracing is off.
    pub fn of_request(headers: &HeaderMap, id: &RequestId) -> Option<Self> {
        let sample = *SAMPLE.get()?;
        let own: [u8; 16] = digits(Some(id.as_str()))?;
        let (span, draw) = (*own.first_chunk()?, u64::from_be_bytes(*own.last_chunk()?));
        Some(match Self::of_caller(headers) {
            Some(parent) => Self { span, ..parent },
            None => Self {
                trace: own,
                span,
                is_sampled: sample >= 1.0 || (draw as f64) < sample * u64::MAX as f64,
            },
        })
    }

    pub fn child(self) -> Self {
        Self {
            span: rand::random_range(1..=u64::MAX).to_be_bytes(),
            ..self
        }
    }

    pub fn header_value(self) -> HeaderValue {
        let text = format!(
            "00-{}-{}-0{}",
            hex::encode(self.trace),
            hex::encode(self.span),
            u8::from(self.is_sampled)
        );
        HeaderValue::try_from(text).expect("hexadecimal digits are a header value")
    }
}

fn digits<const BYTES: usize>(field: Option<&str>) -> Option<[u8; BYTES]> {
    let (field, mut bytes) = (field?, [0; BYTES]);
    let is_lower = !field.bytes().any(|byte| byte.is_ascii_uppercase());
    (is_lower && hex::decode_to_slice(field, &mut bytes).is_ok()).then_some(bytes)
}

/// Ends a span and queues it for export. It is dropped if the collector has fallen too far behind.
pub fn finish(mut span: Span, duration: Duration) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (span.start, span.end) = (
        now.saturating_sub(duration).as_nanos() as u64,
        now.as_nanos() as u64,
    );
    let mut waiting = WAITING.lock();
    if waiting.len() == MAX_QUEUED {
        return SPANS[1].inc();
    }
    waiting.push(span);
    if waiting.len() == BATCH {
        HAS_BATCH.notify_one();
    }
}

/// Takes the oldest queued spans, up to one batch.
pub fn take_batch() -> Vec<Span> {
    let mut waiting = WAITING.lock();
    let count = waiting.len().min(BATCH);
    waiting.drain(..count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_traceparent_is_read() {
        let (trace, span) = ("0a".repeat(16), "0b".repeat(8));
        let parse = |text: String| Context::parse(&text.try_into().unwrap());
        let context = parse(format!("00-{trace}-{span}-09")).unwrap();
        assert_eq!(context.header_value(), format!("00-{trace}-{span}-01"));
        assert_eq!(
            parse(format!("cc-{trace}-{span}-01-more-to-come")),
            Some(context)
        );
        for wrong in [
            format!("00-{trace}-{span}-01-more"),
            format!("ff-{trace}-{span}-01"),
            format!("00-{}-{span}-01", trace.to_uppercase()),
            format!("00-{}-{span}-01", "0".repeat(32)),
            format!("00-{trace}-{}-01", "0".repeat(16)),
            format!("00-{trace}0-{span}-01"),
            format!("00-{trace}-{span}"),
        ] {
            assert_eq!(parse(wrong.clone()), None, "{wrong}");
        }
    }
}
