//! OpenAPI 3.1 for a catalog, built with utoipa.

mod compat;
mod contract;
pub mod diff;
mod exact;
mod jobs;
mod json_schema;
mod login;
mod mapped;
mod operation;
mod paths;
mod problems;
mod security;
pub mod site;
mod soap;
mod streams;

use utoipa::openapi::tag::TagBuilder;
use utoipa::openapi::{Components, Info, OpenApi, OpenApiBuilder, Paths};

pub use self::exact::Document;
use self::mapped::Mapped;
use self::operation::Describer;
use self::paths::PathTable;
use self::security::Schemes;
pub use self::streams::asyncapi;
use crate::config::catalog::{Api, Catalog, Operation, OperationKind, StreamEndpoint};
use crate::soap::json_schema::Schemas;

const DEFAULT_VERSION: &str = "1.0.0";

/// What a document covers. APIs and operations go by their index in the catalog.
pub enum Selection {
    /// Every API but those with `docs: false`.
    All,
    Api(usize),
}

pub fn document(catalog: &Catalog, selection: &Selection) -> Document {
    let whole = |api| -> (&Api, Vec<&Operation>) { (api, api.operations.iter().collect()) };
    let apis: Vec<_> = match selection {
        Selection::All => catalog
            .apis
            .iter()
            .filter(|api| api.docs)
            .map(whole)
            .collect(),
        Selection::Api(index) => vec![whole(&catalog.apis[*index])],
    };
    let schemes = Schemes::new(
        catalog,
        apis.iter().flat_map(|(_, operations)| operations).copied(),
    );
    let (mut paths, mut components) = (PathTable::default(), problems::components());
    let with_jobs: Vec<_> = apis
        .iter()
        .flat_map(|(_, operations)| operations)
        .filter(|operation| {
            operation.job.is_some() || matches!(operation.kind, OperationKind::Job(_))
        })
        .collect();
    let jobs_api = (!with_jobs.is_empty()).then(|| {
        jobs::document(
            &schemes.any_of(with_jobs.iter().map(|operation| operation.auth.as_ref())),
            with_jobs.iter().any(|operation| operation.auth.is_some()),
        )
    });
    let mut own_apis = Vec::from_iter(
        jobs_api
            .into_iter()
            .chain(schemes.has_login().then(login::document)),
    );
    // Their schemas come first, so that a contract's own `Job` gets another name.
    components.schemas.extend(
        own_apis
            .iter_mut()
            .flat_map(|api| api.components.take())
            .flat_map(|components| components.schemas),
    );
    let mut with_mappings = Vec::new();
    for (api, operations) in &apis {
        // With several APIs in one document, each one's names start with its own.
        let prefix = if apis.len() > 1 {
            format!("{}.", api.name)
        } else {
            String::new()
        };
        describe(
            api,
            operations,
            &prefix,
            &schemes,
            &mut paths,
            &mut components,
            &mut with_mappings,
        );
    }
    components
        .security_schemes
        .extend(schemes.into_components());

    let mut info = Info::new("Foregate", DEFAULT_VERSION);
    if let [(api, _)] = &apis[..] {
        info = Info::new(
            api.title.as_str(),
            api.version.as_deref().unwrap_or(DEFAULT_VERSION),
        );
        info.description.clone_from(&api.description);
    }
    let tag = |(api, _): &(&Api, _)| {
        TagBuilder::new()
            .name(&api.name)
            .description(
                api.description
                    .as_ref()
                    .or(Some(&api.title))
                    .filter(|_| apis.len() > 1),
            )
            .build()
    };
    let document = OpenApiBuilder::new()
        .info(info)
        .paths(Paths::from(paths))
        .components(Some(components))
        .tags(Some(apis.iter().map(tag)))
        .build();
    let mut document = Document::from(own_apis.into_iter().fold(document, OpenApi::merge_from));
    mapped::rewrite(&mut document.0, &with_mappings);
    document
}

fn describe<'c>(
    api: &Api,
    operations: &[&'c Operation],
    prefix: &str,
    schemes: &Schemes,
    paths: &mut PathTable,
    components: &mut Components,
    with_mappings: &mut Vec<Mapped<'c>>,
) {
    let contracts: Vec<_> = operations
        .iter()
        .filter_map(|operation| match &operation.kind {
            OperationKind::Soap(soap) => Some(&*soap.contract),
            _ => None,
        })
        .collect();
    let reserved: Vec<&str> = components.schemas.keys().map(String::as_str).collect();
    let schemas = contracts
        .first()
        .map(|first| Schemas::new(&first.plans, &contracts, prefix, &reserved));
    let interface = operations
        .iter()
        .find_map(|operation| operation.contract.as_ref());
    // A policy's schemas and a WSDL's may have the same names.
    let own_prefix = format!("{prefix}{}", if schemas.is_some() { "policy." } else { "" });
    let mut describer = Describer {
        writer: interface
            .map(|interface| json_schema::Writer::new(&interface.schemas, &own_prefix, &reserved)),
        api,
        schemes,
        schemas,
    };
    // OpenAPI cannot describe a WebSocket.
    let is_http = |operation: &&&Operation| {
        !matches!(
            operation.kind,
            OperationKind::Stream(StreamEndpoint::Socket)
        )
    };
    for operation in operations.iter().filter(is_http) {
        for route in &operation.routes {
            paths.add(
                api,
                route,
                &format!("{prefix}{}", operation.name),
                |method, names| {
                    let index = mapped::has_mappings(operation).then(|| {
                        let params = route
                            .param_names()
                            .map(str::to_owned)
                            .zip(names.iter().cloned())
                            .collect();
                        with_mappings.push(Mapped {
                            operation,
                            params,
                            takes_body: route.carries_body(method),
                        });
                        with_mappings.len() - 1
                    });
                    describer.describe(operation, route, method, names, index)
                },
            );
        }
    }
    components.schemas.extend(
        describer
            .schemas
            .into_iter()
            .flat_map(Schemas::into_components)
            .chain(
                describer
                    .writer
                    .into_iter()
                    .flat_map(json_schema::Writer::into_components),
            ),
    );
}
