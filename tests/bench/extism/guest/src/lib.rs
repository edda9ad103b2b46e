//! Does what `drill` does with a plain payload: reads the JSON, and returns it.

use extism_pdk::{FnResult, Json, plugin_fn};
use serde_json::Value;

#[plugin_fn]
pub fn run(payload: Json<Value>) -> FnResult<Json<Value>> {
    Ok(payload)
}
