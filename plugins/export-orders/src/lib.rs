//! Streams every order from the database to a CSV file, and mails a link to it.

use std::time::Duration;

use jobwick_sdk::{Context, Error};
use serde::{Deserialize, Serialize};

const LINK_LASTS: Duration = Duration::from_secs(6 * 3600);

#[derive(Deserialize)]
struct Request {
    to: String,
}

#[derive(Serialize, Deserialize)]
struct Order {
    id: i64,
    customer: String,
    total: String,
    placed: String,
}

/// Returns the number of orders.
fn write_csv(cx: &Context, key: &str) -> Result<u64, Error> {
    let statement = "SELECT id, customer, total, placed FROM orders ORDER BY id";
    let mut file = cx.files("exports").write(key)?;
    let mut csv = csv::Writer::from_writer(&mut file);
    let mut count = 0;
    for order in cx.sql("shop").stream::<Order>(statement, ())? {
        let mut order = order?;
        // A spreadsheet would run such a name as a formula.
        if order.customer.starts_with(['=', '+', '-', '@', '\t', '\r']) {
            order.customer.insert(0, '\'');
        }
        csv.serialize(order)?;
        count += 1;
    }
    csv.flush()?;
    drop(csv);
    file.finish().map(|()| count)
}

fn export_orders(cx: &Context, request: Request) -> Result<u64, Error> {
    let key = format!("orders-{}.csv", cx.job_id());
    // If the mail fails, the retry does not export again.
    let count = cx.once("export", || write_csv(cx, &key))?;
    let link = cx.files("exports").url(&key, LINK_LASTS)?;
    let text = format!("{count} orders are ready. The link lasts six hours.\n\n{link}");
    cx.mail().to(request.to).subject("Your export").text(text).send()?;
    Ok(count)
}

jobwick_sdk::export!(export_orders);

#[cfg(test)]
mod tests {
    use jobwick_sdk::testing::{Harness, Outcome};
    use serde_json::json;

    use super::*;

    #[test]
    fn an_outage_leaves_no_file_and_the_retry_mails_a_link_to_the_whole() {
        let order =
            json!({ "id": 1, "customer": "=1, Ltd", "total": "9.50", "placed": "2027-01-02" });
        let mut harness = Harness::new();
        harness.sql_down("shop", "orders").sql("shop", "orders", json!([order]));
        let request = json!({ "to": "finance@example.com" });

        assert!(matches!(harness.run(export_orders, &request).outcome, Outcome::Retry(_)));
        assert_eq!(harness.stored("exports", "orders-test-job.csv"), None);
        let run = harness.run(export_orders, &request);
        let csv = harness.stored("exports", "orders-test-job.csv").unwrap();
        assert_eq!(csv, b"id,customer,total,placed\n1,\"'=1, Ltd\",9.50,2027-01-02\n");
        assert!(run.mails[0]["text"].as_str().unwrap().ends_with("exports/orders-test-job.csv"));
    }
}
