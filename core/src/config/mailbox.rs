//! Mail addresses as people write them.

use lettre::Address;
use lettre::message::Mailbox;

use crate::limits;

/// Reads `ann@example.com`, `Ann (Sales) <ann@example.com>` or `ann@example.com (Ann)`.
///
/// A name need not be quoted as RFC 5322 asks. A domain beyond ASCII becomes Punycode, which
/// every server takes.
pub fn mailbox(text: &str) -> Result<Mailbox, String> {
    let read = || {
        let (name, address) = split(text.trim())?;
        let (user, domain) = address.trim().rsplit_once('@')?;
        let domain = match domain.is_ascii() {
            true => domain.to_owned(),
            false => url::Host::parse(domain).ok()?.to_string(),
        };
        let name = Some(name).filter(|name| !name.is_empty());
        Some(Mailbox::new(name, Address::new(user, domain).ok()?))
    };
    read().filter(|_| !text.trim().contains(char::is_control)).ok_or_else(|| {
        let text = limits::shorten(text, 200);
        format!("{text:?} is not a mail address; write it like \"Name <name@example.com>\"")
    })
}

/// The name, which may be empty, and the address.
fn split(text: &str) -> Option<(String, &str)> {
    if let Some((name, address)) = text.strip_suffix('>').and_then(|text| text.rsplit_once('<')) {
        return Some((display_name(name.trim())?, address));
    }
    match text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        Some((address, comment)) => Some((display_name(comment.trim())?, address)),
        None => Some((String::new(), text)),
    }
}

fn display_name(name: &str) -> Option<String> {
    let quoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    if let Some(inside) = quoted.filter(|inside| !inside.replace("\\\"", "").contains('"')) {
        return Some(inside.replace("\\\"", "\"").replace("\\\\", "\\"));
    }
    // In a list of addresses, all but the last would pass for its name and get no mail.
    let is_list = name.contains('@') && name.contains([',', ';', '<', ' ']);
    (!is_list).then(|| name.into())
}
