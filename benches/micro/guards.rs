//! What comes before a call: finding its operation, and checking its token.

use std::hint::black_box;
use std::sync::Arc;

use criterion::{BatchSize, Criterion, Throughput};
use foregate::internals::{Catalog, Client, Issuer, Network};
use http::header::AUTHORIZATION;
use http::{HeaderMap, Method};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rcgen::KeyPair;
use serde_json::json;

use crate::FIXTURES;

const TOKENS: usize = 100;
const APIS: usize = 100;

pub fn tokens(criterion: &mut Criterion) {
    let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    let catalog = catalog([
        ("public.pem".to_owned(), key.public_key_pem()),
        (
            "gateway.yaml".to_owned(),
            "issuers: { bench: { issuer: bench, public_key: public.pem } }".to_owned(),
        ),
        (
            "orders.yaml".to_owned(),
            policy("{ issuer: bench, audience: orders }"),
        ),
    ]);
    let signer = EncodingKey::from_rsa_pem(key.serialize_pem().as_bytes()).unwrap();
    let expiry = jsonwebtoken::get_current_timestamp() + 3600;
    let requests = Vec::from_iter((0..TOKENS).map(|number| {
        let claims =
            json!({"iss": "bench", "aud": "orders", "sub": format!("user{number}"), "exp": expiry});
        let token = jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &signer).unwrap();
        HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {token}").parse().unwrap())])
    }));

    let found = catalog.find(&Method::POST, "/orders/GetOrders").unwrap();
    let (rule, client) = (
        found.operation.auth.as_ref().unwrap(),
        Client::new([127, 0, 0, 1].into()),
    );
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let new_issuer = || [Arc::new(Issuer::new(catalog.issuers[0].clone()))];
    let check_all = |issuers: &mut [Arc<Issuer>; 1]| {
        runtime.block_on(async {
            for headers in &requests {
                black_box(rule.authenticate(issuers, headers, &client).await.unwrap());
            }
        })
    };
    let mut group = criterion.benchmark_group(format!("{TOKENS} RS256 tokens"));
    group.throughput(Throughput::Elements(TOKENS as u64));
    group.bench_function("new", |bencher| {
        bencher.iter_batched_ref(new_issuer, check_all, BatchSize::PerIteration)
    });
    let mut issuers = new_issuer();
    check_all(&mut issuers);
    group.bench_function("known", |bencher| bencher.iter(|| check_all(&mut issuers)));
}

pub fn routing(criterion: &mut Criterion) {
    let catalog = catalog((0..APIS).map(|number| (format!("api{number}.yaml"), policy("none"))));
    let mut group = criterion.benchmark_group(format!("routing among {APIS} APIs"));
    for (name, path, expected) in [
        ("found", "/api57/EchoLedger", Some("EchoLedger")),
        ("not found", "/api57/Missing", None),
    ] {
        let find = || catalog.find(&Method::POST, black_box(path)).ok();
        assert_eq!(find().map(|found| &*found.operation.name), expected);
        group.bench_function(name, |bencher| bencher.iter(find));
    }
}

/// An API's policy, with a backend that is never called.
fn policy(auth: &str) -> String {
    format!(
        "auth: {auth}\nbackend: {{ url: 'http://127.0.0.1:9/' }}\nsoap: {{ wsdl: '{FIXTURES}/literal.wsdl' }}\n"
    )
}

fn catalog(files: impl IntoIterator<Item = (String, String)>) -> Catalog {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    Catalog::load(folder.path(), Network::Offline)
        .catalog
        .unwrap()
}
