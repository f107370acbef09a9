//! Tests of the real binary, against mock servers on loopback. They share one test binary, since
//! each one links Pingora.

mod auth;
mod backend_headers;
mod backends;
mod budget;
mod buffered;
mod capture;
mod commands;
mod connections;
mod cut_replies;
mod docs;
mod harness;
mod jobs;
mod keep_alive;
mod keys;
mod limits;
mod listening;
mod logins;
mod mappings;
mod operations;
mod pass_through;
mod policies;
mod protection;
mod reload;
mod replicas;
mod routing;
mod schemas;
mod soap;
mod streaming;
mod streams;
mod tokens;
mod upgrade;
