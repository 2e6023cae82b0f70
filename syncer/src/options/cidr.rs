//! Defines a range of IP addresses, as the operator's lists of allowed addresses hold them.

use std::{fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;

use super::Error;

/// Holds a range of IP addresses, such as `192.0.2.0/24`. A plain address is the range of that one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cidr(pub(crate) IpNet);

impl Cidr {
    /// Says whether any of the ranges holds this address.
    pub(crate) fn any_holds(ranges: &[Self], address: IpAddr) -> bool {
        ranges.iter().any(|range| range.0.contains(&address))
    }
}

impl FromStr for Cidr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |problem| Error::Invalid {
            setting: "address range",
            problem,
        };
        let range = (text
            .parse()
            .or_else(|_| text.parse::<IpAddr>().map(IpNet::from)))
        .map_err(|_| {
            invalid(format!(
                "{text:?} is not written as 192.0.2.0/24 or 2001:db8::/32"
            ))
        })?;
        // `10.1.2.3/8` may be a slip for a much smaller range, so it is not silently widened.
        if range != range.trunc() {
            return Err(invalid(format!(
                "{text:?} does not begin at its first address; write {}",
                range.trunc()
            )));
        }
        Ok(Self(range))
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_read_only_if_it_is_unambiguous() {
        for (text, expected) in [
            ("10.0.0.0/8", Some("10.0.0.0/8")),
            ("192.0.2.7", Some("192.0.2.7/32")),
            ("2001:db8::/32", Some("2001:db8::/32")),
            ("10.1.2.3/8", None),
            ("10.0.0.0/33", None),
            ("*", None),
        ] {
            let range = text.parse::<Cidr>().ok().map(|it| it.to_string());
            assert_eq!(range.as_deref(), expected, "{text}");
        }
    }
}
