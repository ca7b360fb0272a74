//! Loopback ports that stay free until a child binds them.
//!
//! A port from `bind(0)` may go to any outgoing connection once it is closed. These lie below the
//! kernel's ephemeral range, and runs keep out of each other's way by holding the UDP port of the
//! same number, which needs no shared file and ends with the process.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

use crate::{Context, Result};

/// Clear of well-known services below it, and of node ports above it.
const RANGE: Range<u16> = 20_000..30_000;

/// A TCP port that no other run takes while this value lives.
pub(super) struct Port {
    pub number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let offset = RandomState::new().hash_one(()) as usize % RANGE.len();
        let mut candidates = RANGE.cycle().skip(offset).take(RANGE.len());
        candidates
            .find_map(|number| Self::claim(number).ok())
            .context(format_args!("cannot bind any loopback port in {RANGE:?}"))
    }

    fn claim(number: u16) -> std::io::Result<Self> {
        let address = (Ipv4Addr::LOCALHOST, number);
        let claim = UdpSocket::bind(address)?;
        // It never listens, so a copy that lingers in another thread's fork blocks nobody.
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(address.into())?;
        Ok(Self { number, _claim: claim })
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_reserved_port_can_be_bound_but_not_reserved_again() {
        let port = Port::reserve().unwrap();
        assert!(Port::claim(port.number).is_err());
        TcpListener::bind((Ipv4Addr::LOCALHOST, port.number)).unwrap();
    }

    #[test]
    fn a_port_in_use_is_passed_over() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        assert!(Port::claim(listener.local_addr().unwrap().port()).is_err());
    }
}
