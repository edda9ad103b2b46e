//! Takes the payment for an order and has it shipped. If it cannot be shipped, the payment is refunded.

use jobwick_sdk::{Context, Error};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Serialize, Deserialize)]
struct Order {
    order: u64,
    cents: u64,
}

#[derive(Deserialize)]
struct Created {
    id: String,
}

/// The key lets the shop's API drop a repeat, should a crash come between a call and its record.
fn create(cx: &Context, path: &str, body: &impl Serialize) -> Result<String, Error> {
    let request = cx.http().post(format!("{}/{path}", cx.require_var("api")?));
    let request = request.header("idempotency-key", format!("{} {path}", cx.job_id()));
    let Created { id } = request.json(body).send()?.error_for_status()?.json()?;
    Ok(id)
}

fn checkout(cx: &Context, order: Order) -> Result<Value, Error> {
    let charge = cx.once("charge", || create(cx, "charges", &order))?;
    match cx.call::<String>("ship", "ship", &order) {
        Ok(parcel) => Ok(json!({ "parcel": parcel })),
        Err(error) => {
            let refund =
                cx.once("refund", || create(cx, "refunds", &json!({ "charge": charge })))?;
            Ok(json!({ "refund": refund, "why": error.to_string() }))
        }
    }
}

fn ship(cx: &Context, order: Order) -> Result<String, Error> {
    create(cx, "parcels", &order)
}

jobwick_sdk::export!(checkout, ship);

#[cfg(test)]
mod tests {
    use jobwick_sdk::testing::Harness;
    use serde_json::json;

    #[test]
    fn an_order_that_cannot_be_shipped_is_charged_once_and_refunded() {
        let run = Harness::new()
            .var("api", "https://shop.test")
            .http("POST", "https://shop.test/charges", 200, r#"{"id": "ch_1"}"#)
            .http("POST", "https://shop.test/refunds", 200, r#"{"id": "re_1"}"#)
            .child_fails("ship", "out of stock")
            .run(super::checkout, json!({ "order": 7, "cents": 1999 }));
        assert_eq!(run.steps, ["charge", "ship", "refund"]);
        assert_eq!(run.requests.len(), 2);
        assert_eq!(run.requests[1].body, br#"{"charge":"ch_1"}"#);
    }
}
