//! The `probe` guest's `price` handler, with its bug fixed.

use jobwick_sdk::{Context, Error};

#[derive(serde::Deserialize)]
pub struct Quote {
    price: String,
    /// Where to look up the exchange rate: a call that the old code never made.
    rate: Option<String>,
}

pub fn price(cx: &Context, url: String) -> Result<u64, Error> {
    let quote: Quote = cx.http().get(url).send()?.json()?;
    if let Some(rate) = quote.rate {
        // Swallowing the answer must not turn an unrecorded call into a pass.
        let _ = cx.http().get(rate).send();
    }
    Ok((quote.price.parse::<f64>()? * 100.0).round() as u64)
}

jobwick_sdk::export!(price);
