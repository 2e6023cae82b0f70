//! Cuts an `ipBlock` down to the ranges that the operator lists.

use std::net::{IpAddr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::IpBlock;
use crate::api::*;

/// These addresses are IPv4 addresses in IPv6 notation. Some network plugins read them as IPv4 addresses, and
/// a tenant could then reach those through a listed IPv6 range.
const MAPPED: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0, 0, 0, 0, 0, 0xffff, 0, 0), 96);

/// Holds the addresses of `cidr` that are in no range of `except`.
pub(super) struct Block {
    cidr: IpNet,
    except: Vec<IpNet>,
}

impl Block {
    /// Returns the two blocks that together hold every address.
    pub fn everything() -> [Self; 2] {
        [Ipv4Net::default().into(), Ipv6Net::default().into()].map(Self::of)
    }

    pub fn of(cidr: IpNet) -> Self {
        let except = Vec::new();
        Self { cidr, except }
    }

    pub fn read(block: &IpBlock) -> Result<Self, String> {
        let except = block.except().iter().map(|it| read_range(it.read()));
        Ok(Self {
            cidr: read_range(block.cidr())?,
            except: except.collect::<Result<_, _>>()?,
        })
    }

    pub fn holds(&self, address: IpAddr) -> bool {
        self.cidr.contains(&address) && !self.except.iter().any(|it| it.contains(&address))
    }

    /// Returns the part of this block that lies in `range`, if there is one.
    pub fn within(&self, range: IpNet) -> Option<Self> {
        // Two ranges that overlap always lie one inside the other.
        let cidr = [self.cidr, range]
            .into_iter()
            .find(|inner| self.cidr.contains(inner) && range.contains(inner))?;
        // A server accepts only exceptions that are smaller than their block.
        let except = self.except.iter().filter(|it| cidr.contains(*it));
        (!self.except.iter().any(|it| it.contains(&cidr))).then(|| Self {
            cidr,
            except: except.copied().collect(),
        })
    }

    /// Says whether each address of this block is in one of the ranges.
    pub fn is_covered_by(&self, ranges: impl IntoIterator<Item = IpNet>) -> bool {
        let all = Vec::from_iter(ranges.into_iter().chain(self.except.iter().copied()));
        (IpNet::aggregate(&all).iter()).any(|range| range.contains(&self.cidr))
    }

    pub fn to_ip_block(&self) -> IpBlock {
        let mut block = build!(IpBlock {
            cidr: self.cidr.to_string()
        });
        block.set_except(Vec::from_iter(self.except.iter().map(IpNet::to_string)));
        block
    }
}

/// Reads a range in the form that every server accepts. Servers before 1.33 store other forms too.
fn read_range(text: &str) -> Result<IpNet, String> {
    // Programs differ on whether a leading zero makes a number octal.
    let address = text.split('/').next().unwrap_or_default();
    let range = (address.parse::<IpAddr>().ok()).and_then(|_| text.parse::<IpNet>().ok());
    match range.map(|range| range.trunc()) {
        Some(range) if !IpNet::V6(MAPPED).contains(&range) => Ok(range),
        _ => Err(format!("has the ambiguous range {text:?}")),
    }
}
