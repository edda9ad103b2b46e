//! Sums each customer's orders in a job of its own, and mails the grand total when all are done.

use jobwick_sdk::{BatchEnded, Context, Error, Page};

/// One page of customers. It enqueues the next page, and the last one seals the batch.
fn nightly(cx: &Context, mut page: Page<i64>) -> Result<(), Error> {
    let batch = page.batch(|| cx.batch("totals").then("report").open())?;
    let size: i64 = cx.var("page_size").unwrap_or("500").parse()?;
    let select = "SELECT id FROM customers WHERE id > $1 ORDER BY id LIMIT $2";
    let customers: Vec<i64> =
        cx.sql("app").query(select, (page.after.unwrap_or(i64::MIN), size))?;
    for customer in &customers {
        batch.add("customer-total", customer)?;
    }
    page.next(cx, customers.last().copied())
}

/// Returns cents. It sets the total and does not add to it, so running twice does no harm.
fn customer_total(cx: &Context, customer: i64) -> Result<i64, Error> {
    let update = "UPDATE customers SET total = (SELECT coalesce(sum(amount), 0) FROM orders WHERE customer = $1) \
        WHERE id = $1 RETURNING (total * 100)::bigint";
    Ok(cx.sql("app").query_optional(update, (customer,))?.unwrap_or(0))
}

fn report(cx: &Context, ended: BatchEnded) -> Result<(), Error> {
    let mut cents = 0;
    for member in ended.members() {
        cents += member?.result::<i64>()?.unwrap_or(0);
    }
    let total = format!(
        "{}{}.{:02}",
        if cents < 0 { "-" } else { "" },
        cents.abs() / 100,
        cents.abs() % 100
    );
    let text = format!(
        "{} customers ordered for {total}. {} could not be summed.",
        ended.succeeded,
        ended.total - ended.succeeded
    );
    cx.once("mail", || {
        cx.mail()
            .to(cx.require_var("to")?)
            .subject(format!("Nightly total: {total}"))
            .text(text)
            .send()
    })
}

jobwick_sdk::export!(nightly, customer_total, report);

#[cfg(test)]
mod tests {
    use jobwick_sdk::testing::Harness;
    use serde_json::json;

    #[test]
    fn only_an_empty_page_seals_the_batch() {
        let mut job = Harness::new();
        job.job_type("nightly")
            .sql("app", "FROM customers", json!([{ "id": 4 }, { "id": 9 }]))
            .sql("app", "FROM customers", json!([]));
        let first = job.run(super::nightly, json!({}));
        assert_eq!(
            first.enqueued.iter().map(|next| &next.job).collect::<Vec<_>>(),
            ["customer-total", "customer-total", "nightly"]
        );
        assert!(first.sealed.is_empty());

        let last = job.run(super::nightly, &first.enqueued[2].payload);
        assert_eq!(last.statements[0].parameters, json!([9, 500]));
        assert_eq!((last.enqueued.len(), last.sealed), (0, vec!["totals-test".to_owned()]));
    }

    #[test]
    fn the_report_is_right_to_the_cent() {
        let ended =
            json!({ "batch": "totals", "total": 2, "succeeded": 2, "failed": 0, "cancelled": 0 });
        let run = Harness::new()
            .var("to", "a@example.com")
            .batch_member(1, 10)
            .batch_member(2, -15)
            .run(super::report, ended);
        assert_eq!(run.mails[0]["subject"], "Nightly total: -0.05");
    }
}
