//! Mails a newsletter to a chunk of users. A job that fails at its 60th user starts there next time.

use std::time::Duration;

use jobwick_sdk::{Context, Error};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Recipient {
    id: i64,
}

#[derive(Serialize, Deserialize)]
struct Issue {
    subject: String,
    body: String,
}

/// Returns how many were mailed.
fn newsletter(cx: &Context, recipients: Vec<Recipient>) -> Result<usize, Error> {
    let db = cx.sql("app");
    let issue: Issue = cx.cache("newsletter").remember("issue", Duration::from_mins(10), || {
        db.query_one("SELECT subject, body FROM issue", ())
    })?;
    let mut mailed = 0;
    for Recipient { id } in recipients {
        let sent = cx.once(&format!("user {id}"), || {
            let user: Option<(String, String)> =
                db.query_optional("SELECT name, email FROM users WHERE id = $1", (id,))?;
            let Some((name, email)) = user else { return Ok(false) };
            match cx
                .mail()
                .to(email)
                .subject(&issue.subject)
                .text(issue.body.replace("{name}", &name))
                .send()
            {
                // One bad address must not cost the rest of the chunk their mail.
                Err(error) if error.kind() == Some("permanent") => {
                    cx.log(format_args!("user {id}: {error}"))
                }
                sent => return sent.map(|()| true),
            }
            Ok(false)
        })?;
        mailed += usize::from(sent);
    }
    Ok(mailed)
}

fn edit_issue(cx: &Context, issue: Issue) -> Result<(), Error> {
    cx.sql("app")
        .execute("UPDATE issue SET subject = $1, body = $2", (issue.subject, issue.body))?;
    cx.cache("newsletter").delete("issue")
}

jobwick_sdk::export!(newsletter, edit_issue);

#[cfg(test)]
mod tests {
    use jobwick_sdk::testing::{Harness, Outcome};
    use serde_json::json;

    #[test]
    fn a_retry_does_not_mail_anyone_again() {
        let mut job = Harness::new();
        job.sql("app", "FROM issue", json!([{ "subject": "News", "body": "Dear {name}" }]));
        job.sql("app", "FROM users", json!([{ "name": "A", "email": "a@example.com" }]));
        job.sql_down("app", "FROM users");
        job.sql("app", "FROM users", json!([{ "name": "B", "email": "b@example.com" }]));
        let chunk = json!([{ "ID": "1" }, { "ID": "2" }]);

        let first = job.run(super::newsletter, &chunk);
        assert!(matches!(first.outcome, Outcome::Retry(_)));
        assert_eq!(first.mails[0]["text"], "Dear A");
        let second = job.run(super::newsletter, &chunk);
        assert_eq!(second.outcome, Outcome::Ok(json!(2)));
        assert_eq!(second.mails.iter().map(|mail| &mail["text"]).collect::<Vec<_>>(), ["Dear B"]);
    }
}
