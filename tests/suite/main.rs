//! The one integration binary. `make test` runs it beside LocalStack, with the plugins built.

#[macro_use]
mod support;

mod alerts;
mod backends;
mod batches;
mod breakers;
mod commands;
mod config;
mod files;
mod flow;
mod foreign;
mod harness;
mod http;
mod layers;
mod parsers;
mod processes;
mod repair;
mod retries;
mod sandbox;
mod services;
mod simulation;
mod sqs;
mod stored;
mod stories;
mod time;
mod web;
