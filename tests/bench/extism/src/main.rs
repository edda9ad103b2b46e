//! `extism-bench ROUNDS`: a small JSON job on a fresh Extism instance, compiled once.

use std::time::Instant;

use extism::{Error, Plugin, PluginBuilder};
use serde_json::{Value, json};

const CALLS: u32 = 2000;

fn main() -> Result<(), Error> {
    let rounds: u32 = std::env::args().nth(1).unwrap_or_default().parse()?;
    let guest =
        std::env::current_exe()?.with_file_name("../wasm32-unknown-unknown/release/guest.wasm");
    let compiled = PluginBuilder::new(std::fs::read(guest)?).with_wasi(false).compile()?;
    let payload = json!({ "order": 7, "email": "a@example.com", "items": [1, 2, 3] });
    for _ in 0..rounds {
        let began = Instant::now();
        for _ in 0..CALLS {
            let result: String =
                Plugin::new_from_compiled(&compiled)?.call("run", payload.to_string())?;
            assert_eq!(serde_json::from_str::<Value>(&result)?, payload);
        }
        println!(
            "{}",
            json!({ "case": "extism", "micros": began.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS) })
        );
    }
    Ok(())
}
