//! Sends mail through SMTP or SES, or in development into a folder.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use aws_sdk_ses::error::ProvideErrorMetadata;
use aws_sdk_ses::types::RawMessage;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Mailbox, MultiPart, SinglePart};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::{Trouble, is_local, root_cause};
use crate::backend::aws::{Aws, explain};
use crate::config::{Config, Transport};
use crate::job::{Fault, Kind, new_id};
use crate::limits::{self, MIB};

const LARGEST: usize = 25 * MIB;
const MOST_RECIPIENTS: usize = 50;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Letter {
    pub from: Option<String>,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub bcc: Vec<String>,
    pub reply_to: Option<String>,
    pub subject: String,
    pub text: Option<String>,
    pub html: Option<String>,
    pub headers: Vec<(String, String)>,
}

pub struct Enclosure {
    pub name: String,
    pub content_type: String,
    pub content: Vec<u8>,
}

pub struct Mailer {
    transport: Transport,
    from: Option<String>,
    folder: PathBuf,
    aws: Aws,
    smtp: OnceCell<AsyncSmtpTransport<Tokio1Executor>>,
}

fn permanent(message: impl std::fmt::Display) -> Fault {
    Fault::new(Kind::Permanent, message)
}

fn mailbox(text: &str) -> Result<Mailbox, Fault> {
    let parsed = text.trim().parse().ok().filter(|_| !text.trim().contains(char::is_control));
    parsed
        .ok_or_else(|| permanent(format!("{:?} is not a mail address", limits::shorten(text, 200))))
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl Mailer {
    pub fn new(config: &Config, aws: Aws) -> Self {
        Self {
            transport: config.mail.transport.clone().unwrap_or(Transport::Folder),
            from: config.mail.from.clone(),
            folder: Self::folder(config),
            aws,
            smtp: OnceCell::new(),
        }
    }

    pub fn folder(config: &Config) -> PathBuf {
        config.state_folder().join("mail")
    }

    pub async fn send(&self, letter: Letter, enclosures: Vec<Enclosure>) -> Result<(), Trouble> {
        let message = self.compose(letter, enclosures)?;
        match &self.transport {
            Transport::Smtp(url) => self.by_smtp(url, message).await,
            Transport::Ses => Box::pin(self.by_ses(message)).await,
            Transport::Folder => {
                let path = self.folder.join(format!("{}.eml", new_id()));
                let written = crate::files::create_private_folder(&self.folder)
                    .and_then(|()| std::fs::write(&path, message.formatted()));
                tracing::info!(path = %path.display(), "mail goes to a folder, since [mail] names no server");
                written.map_err(|error| {
                    Trouble::down(format!("cannot write {}: {error}", path.display()))
                })
            }
        }
    }

    fn sender(&self, chosen: Option<&str>) -> Result<Mailbox, Fault> {
        let usual = self.from.as_deref().map(mailbox).transpose()?;
        match (chosen.map(mailbox).transpose()?, usual) {
            (Some(chosen), Some(usual))
                if !chosen.email.domain().eq_ignore_ascii_case(usual.email.domain()) =>
            {
                let domain = usual.email.domain();
                Err(Fault::new(
                    Kind::Denied,
                    format!("mail may only come from {domain}, the domain of `from` under [mail]"),
                ))
            }
            (Some(sender), _) | (None, Some(sender)) => Ok(sender),
            (None, None) if self.transport == Transport::Folder => mailbox("jobwick@localhost"),
            (None, None) => Err(permanent("the mail has no sender; set `from` under [mail]")),
        }
    }

    fn compose(&self, letter: Letter, enclosures: Vec<Enclosure>) -> Result<Message, Fault> {
        let bodies = [&letter.text, &letter.html].into_iter().flatten().map(String::len);
        let size: usize = bodies.chain(enclosures.iter().map(|file| file.content.len())).sum();
        if size > LARGEST {
            return Err(permanent(format!(
                "the mail is {size} bytes; the limit is {}",
                limits::bytes(LARGEST)
            )));
        }
        if !(1..=MOST_RECIPIENTS).contains(&(letter.to.len() + letter.cc.len() + letter.bcc.len()))
        {
            return Err(permanent(format!("a mail needs 1 to {MOST_RECIPIENTS} recipients")));
        }
        let from = self.sender(letter.from.as_deref())?;
        let id = format!("<{}@{}>", new_id(), from.email.domain());
        let mut head =
            Message::builder().from(from).message_id(Some(id)).subject(one_line(&letter.subject));
        head = letter.to.iter().try_fold(head, |head, to| mailbox(to).map(|to| head.to(to)))?;
        head = letter.cc.iter().try_fold(head, |head, cc| mailbox(cc).map(|cc| head.cc(cc)))?;
        head =
            letter.bcc.iter().try_fold(head, |head, bcc| mailbox(bcc).map(|bcc| head.bcc(bcc)))?;
        head = letter
            .reply_to
            .iter()
            .try_fold(head, |head, to| mailbox(to).map(|to| head.reply_to(to)))?;
        for (name, value) in letter.headers {
            let lower = name.to_ascii_lowercase();
            let extra =
                ["x-", "list-", "in-reply-to", "references"].iter().any(|p| lower.starts_with(p));
            let legal = extra && name.bytes().all(|byte| byte.is_ascii_graphic());
            let Some(name) = HeaderName::new_from_ascii(name).ok().filter(|_| legal) else {
                return Err(permanent(
                    "a mail's extra headers may be X-…, List-…, In-Reply-To and References",
                ));
            };
            head = head.raw_header(HeaderValue::new(name, one_line(&value)));
        }

        let mixed = match (letter.text, letter.html) {
            (Some(text), Some(html)) => {
                let both = MultiPart::alternative_plain_html(text, html);
                if enclosures.is_empty() {
                    return head.multipart(both).map_err(permanent);
                }
                MultiPart::mixed().multipart(both)
            }
            (text, html) => {
                let body = html
                    .map_or_else(|| SinglePart::plain(text.unwrap_or_default()), SinglePart::html);
                if enclosures.is_empty() {
                    return head.singlepart(body).map_err(permanent);
                }
                MultiPart::mixed().singlepart(body)
            }
        };
        let mixed = enclosures.into_iter().try_fold(mixed, |mixed, file| {
            let kind = ContentType::parse(&file.content_type)
                .map_err(|_| permanent("an attachment's content type is not valid"))?;
            Ok(mixed.singlepart(Attachment::new(one_line(&file.name)).body(file.content, kind)))
        })?;
        head.multipart(mixed).map_err(permanent)
    }

    async fn by_smtp(&self, url: &str, message: Message) -> Result<(), Trouble> {
        let connect = async || {
            super::choose_crypto();
            let mut url: url::Url = url.parse()?;
            // A password crosses a network only inside TLS, unless the URL itself says otherwise.
            let remote = !is_local(&url) && url.scheme() == "smtp";
            match url.query() {
                Some("tls=none") => url.set_query(None),
                None if remote => url.set_query(Some("tls=required")),
                _ => {}
            }
            let builder = AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str())
                .context("`transport` under [mail] is not usable")?;
            anyhow::Ok(builder.timeout(Some(Duration::from_secs(10))).build())
        };
        let smtp = self
            .smtp
            .get_or_try_init(connect)
            .await
            .map_err(|e| Trouble::down(format!("{e:#}")))?;
        smtp.send(message).await.map(drop).map_err(|error| {
            let code = error.status().map(u16::from);
            let text = match code {
                Some(_) => format!("the mail server refused: {error}"),
                None => format!("cannot reach the mail server: {}", root_cause(&error)),
            };
            match code {
                // The server is closing, or refuses our login: no mail would fare better.
                None | Some(421 | 454 | 530 | 534 | 535) => Trouble::down(text),
                Some(500..) => Trouble::refused(permanent(text)),
                Some(_) => Trouble::refused(Fault::new(Kind::Error, text)),
            }
        })
    }

    async fn by_ses(&self, message: Message) -> Result<(), Trouble> {
        let client = aws_sdk_ses::Client::new(self.aws.settings().await.map_err(Trouble::down)?);
        let raw =
            RawMessage::builder().data(message.formatted().into()).build().map_err(permanent)?;
        let recipients = message.envelope().to().iter().map(ToString::to_string).collect();
        let call = client.send_raw_email().raw_message(raw).set_destinations(Some(recipients));
        call.send().await.map(drop).map_err(|error| {
            let this_mail =
                matches!(error.code(), Some("MessageRejected" | "InvalidParameterValue"));
            let text = format!("SES did not take the mail: {}", explain(error));
            if this_mail { Trouble::refused(permanent(text)) } else { Trouble::down(text) }
        })
    }
}
