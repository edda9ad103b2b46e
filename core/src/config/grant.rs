//! Which origins a job type may call, and which addresses a wildcard may reach.

use std::net::{IpAddr, Ipv4Addr};

use serde::Deserialize;
use url::{Origin, Url};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Grant {
    /// `*`
    AnyPublic,
    /// `https://*.example.com`. The suffix starts with its dot.
    Subdomains { scheme: String, suffix: String, port: Option<u16> },
    /// `https://example.com`
    Exact(Origin),
    /// Holds a reference that this command did not need to resolve. It allows nothing.
    Unresolved,
}

/// How far a URL may be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// A wildcard matched, so the address must be public.
    Public,
    /// Its exact origin is granted, wherever that leads.
    Anywhere,
}

impl Grant {
    pub fn access(grants: &[Self], url: &Url) -> Option<Access> {
        if !matches!(url.scheme(), "http" | "https") {
            return None;
        }
        let origin = url.origin();
        let matches = |grant: &Self| match grant {
            Self::Exact(exact) => (*exact == origin).then_some(Access::Anywhere),
            Self::Subdomains { scheme, suffix, port } => (url.scheme() == scheme
                && url.port_or_known_default() == *port
                && url.domain().is_some_and(|host| host.ends_with(suffix)))
            .then_some(Access::Public),
            Self::AnyPublic => Some(Access::Public),
            Self::Unresolved => None,
        };
        grants.iter().filter_map(matches).max()
    }

    pub fn exact_origin(&self) -> Option<String> {
        match self {
            Self::Exact(origin) => Some(origin.ascii_serialization()),
            _ => None,
        }
    }
}

impl TryFrom<String> for Grant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        if text == "*" {
            return Ok(Self::AnyPublic);
        }
        if text.contains("${") {
            return Ok(Self::Unresolved);
        }
        let wildcard = text.contains("://*.");
        let url = Url::parse(&text.replacen("://*.", "://", 1)).ok();
        let usable = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.host_str().is_some_and(|host| !host.contains('*'))
                && (!wildcard || url.domain().is_some())
        };
        let Some(url) = url.filter(usable) else {
            return Err(format!(
                "{text:?} is not an origin; write \"https://example.com\", \
                 \"https://*.example.com\", or \"*\" for any public host"
            ));
        };
        let origin = url.origin().ascii_serialization();
        if url.as_str() != format!("{origin}/") {
            return Err(format!(
                "a grant covers a whole origin, with no path or user; write \"{origin}\""
            ));
        }
        Ok(match url.domain().filter(|_| wildcard) {
            Some(domain) => Self::Subdomains {
                scheme: url.scheme().into(),
                suffix: format!(".{domain}"),
                port: url.port_or_known_default(),
            },
            None => Self::Exact(url.origin()),
        })
    }
}

/// Whether an address is on the public internet, by IANA's special-purpose registries.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => !matches!(
            v4.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0 | 2, _]
                | [192, 88, 99, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
        ),
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 lead to the IPv4 address inside them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(grant: &str, url: &str) -> Option<Access> {
        Grant::access(&[grant.to_owned().try_into().unwrap()], &url.parse().unwrap())
    }

    #[test]
    fn a_grant_matches_scheme_host_and_port() {
        let exact = "https://API.example.com";
        assert_eq!(access(exact, "https://api.example.com:443/x?y"), Some(Access::Anywhere));
        for other in [
            "http://api.example.com",
            "https://api.example.com:8443",
            "https://api.example.com.test",
            "https://api.example.com@other.test",
        ] {
            assert_eq!(access(exact, other), None, "{other}");
        }
        let wildcard = "https://*.example.com";
        assert_eq!(access(wildcard, "https://a.b.example.com"), Some(Access::Public));
        for other in ["https://example.com", "https://badexample.com", "https://a.example.com:1"] {
            assert_eq!(access(wildcard, other), None, "{other}");
        }
        assert_eq!(access("*", "file:///etc/hosts"), None);
    }

    #[test]
    fn only_addresses_on_the_internet_are_public() {
        let private = "0.0.0.0 127.8.0.1 10.1.2.3 100.64.0.1 169.254.1.1 172.31.0.1 192.168.0.1 \
            198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 fe80::1 \
            fd00::1 ff02::1 64:ff9b::a00:1 2002:7f00:1:: 2001::1 2001:db8::1";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::808:808"]
        {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
