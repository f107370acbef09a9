//! OpenAPI 3.1 for a catalog, built with utoipa.

pub mod diff;
mod exact;
mod example;
mod interface;
mod jobs;
mod json_schema;
mod login;
mod operation;
mod paths;
mod problems;
mod sample;
mod schema;
mod security;
pub mod site;

use utoipa::openapi::tag::TagBuilder;
use utoipa::openapi::{Components, Info, OpenApi, OpenApiBuilder, Paths};

pub use self::exact::Document;
use self::operation::Describer;
use self::paths::PathTable;
use self::schema::Schemas;
pub use self::schema::markdown;
use self::security::Schemes;
use crate::catalog::{Api, Catalog, Kind, Operation};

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
        .filter(|operation| operation.job.is_some())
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
    Document(own_apis.into_iter().fold(document, OpenApi::merge_from))
}

fn describe(
    api: &Api,
    operations: &[&Operation],
    prefix: &str,
    schemes: &Schemes,
    paths: &mut PathTable,
    components: &mut Components,
) {
    let contracts: Vec<_> = operations
        .iter()
        .filter_map(|operation| match &operation.kind {
            Kind::Soap(soap) => Some(&*soap.contract),
            Kind::Http(_) => None,
        })
        .collect();
    let reserved: Vec<&str> = components.schemas.keys().map(String::as_str).collect();
    let schemas = contracts
        .first()
        .map(|first| Schemas::new(&first.plans, &contracts, prefix, &reserved));
    let interface = operations
        .iter()
        .find_map(|operation| operation.interface.as_ref());
    let mut describer = Describer {
        writer: interface
            .map(|interface| json_schema::Writer::new(&interface.schemas, prefix, &reserved)),
        api,
        schemes,
        schemas,
    };
    for operation in operations {
        for route in &operation.routes {
            paths.add(
                api,
                route,
                &format!("{prefix}{}", operation.name),
                |method, names| describer.describe(operation, route, method, names),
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
