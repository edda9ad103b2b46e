//! Welcomes a new user, and reminds them after five days unless they subscribe before.

use std::time::Duration;

use jobwick_sdk::{Context, Error};
use serde::Deserialize;

#[derive(Deserialize)]
struct SignUp {
    user: i64,
    email: String,
}

#[derive(Deserialize)]
struct Subscribed {
    plan: String,
}

fn trial(cx: &Context, SignUp { user, email }: SignUp) -> Result<String, Error> {
    cx.once("welcome", || {
        cx.mail().to(&email).subject("Welcome").text("Your trial has begun.").send()
    })?;

    let five_days = Duration::from_hours(5 * 24);
    if let Some(Subscribed { plan }) = cx.wait_for("subscribed", user, five_days)? {
        return Ok(format!("subscribed to {plan}"));
    }

    cx.once("remind", || {
        cx.mail().to(&email).subject("Still thinking it over?").text("Your trial ends soon.").send()
    })?;
    Ok("reminded".into())
}

jobwick_sdk::export!(trial);

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jobwick_sdk::testing::{Harness, Outcome};
    use serde_json::json;

    #[test]
    fn only_a_user_who_has_not_subscribed_in_five_days_is_reminded() {
        for (day, result, mails) in [(4, "subscribed to pro", 1), (6, "reminded", 2)] {
            let run = Harness::new()
                .event_after(
                    Duration::from_hours(day * 24),
                    "subscribed",
                    7,
                    json!({ "plan": "pro" }),
                )
                .run(super::trial, json!({ "user": 7, "email": "a@example.com" }));
            assert_eq!((run.outcome, run.mails.len()), (Outcome::Ok(json!(result)), mails));
        }
    }
}
