use jobwick_sdk::{Context, Error};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Payload {
    name: Option<String>,
}

fn handle(cx: &Context, payload: Payload) -> Result<String, Error> {
    let greeting = format!("Hello, {}!", payload.name.as_deref().unwrap_or("world"));
    cx.log(&greeting);
    Ok(greeting)
}

// With `#[schema]`, `jobwick send` refuses a payload that does not fit.
jobwick_sdk::export!(
    #[schema]
    handle
);

#[cfg(test)]
mod tests {
    use jobwick_sdk::testing::{Harness, Outcome};
    use serde_json::json;

    #[test]
    fn it_greets_by_name() {
        let run = Harness::new().run(super::handle, json!({ "name": "Jobwick" }));
        assert_eq!(run.outcome, Outcome::Ok(json!("Hello, Jobwick!")));
    }
}
