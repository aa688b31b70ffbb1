//! Loopback ports that stay ours while their server is down.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the ports that Linux and macOS hand to outgoing connections.
const RANGE: Range<u16> = 20_000..30_000;

/// A free TCP port on loopback. It displays as `127.0.0.1:<port>`.
///
/// The UDP port of the same number is the claim on it: tests in other processes see that claim,
/// and the kernel drops it however we exit.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _claim: UdpSocket,
}

impl Port {
    /// Claims a port.
    pub fn claim() -> Result<Self> {
        let start = RandomState::new().hash_one(()) as usize % RANGE.len();
        let claim = |number| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim: claim })
        };
        RANGE.cycle().skip(start).take(RANGE.len()).find_map(claim).context("no free port")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "127.0.0.1:{}", self.number)
    }
}
