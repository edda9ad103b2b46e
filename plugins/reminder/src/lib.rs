//! Reminds a new user five days after they signed up, unless they have subscribed by then.

use std::time::Duration;

use jobwick_sdk::{Context, Error};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct SignUp {
    user: i64,
}

#[derive(Deserialize)]
struct User {
    email: String,
    subscribed: bool,
}

fn sign_up(cx: &Context, sign_up: SignUp) -> Result<String, Error> {
    cx.job("remind", &sign_up)
        .delay(Duration::from_hours(5 * 24))
        .unique(&sign_up.user.to_string())
        .enqueue()
}

/// The payload holds only the id: five days on, a copy of the user would be stale.
fn remind(cx: &Context, SignUp { user }: SignUp) -> Result<bool, Error> {
    let user: Option<User> = cx
        .sql("app")
        .query_optional("SELECT email, subscribed FROM users WHERE id = $1", (user,))?;
    let Some(user) = user.filter(|user| !user.subscribed) else { return Ok(false) };
    cx.once("mail", || {
        cx.mail()
            .to(user.email)
            .subject("Still thinking it over?")
            .text("Your trial ends soon.")
            .send()
    })?;
    Ok(true)
}

jobwick_sdk::export!(sign_up, remind);

#[cfg(test)]
mod tests {
    use jobwick_sdk::testing::Harness;
    use serde_json::json;

    #[test]
    fn only_a_user_who_has_not_subscribed_is_mailed() {
        for (subscribed, mails) in [(false, 1), (true, 0)] {
            let row = json!([{ "email": "a@example.com", "subscribed": subscribed }]);
            let run = Harness::new()
                .sql("app", "FROM users", row)
                .run(super::remind, json!({ "user": 7 }));
            assert_eq!(run.mails.len(), mails);
        }
    }
}
