//! Sees what a program tries to reach from a network that has only loopback.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use simple_dns::{Packet, RCODE};
use socket2::{Domain, Protocol, Socket, Type};
use tokio::net::UdpSocket;
use tokio::sync::mpsc::UnboundedSender;

use super::link::Miss;

/// The name server in the Pod's `resolv.conf`.
pub(crate) const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);

const BETWEEN_COUNTS: Duration = Duration::from_millis(200);

/// Binds its sockets before it returns, so that the program's first try is seen.
pub(super) async fn watch(misses: UnboundedSender<Miss>) -> io::Result<impl Future<Output = io::Result<()>>> {
    let (names, connections) = (UdpSocket::bind((NAME_SERVER, 53)).await?, first_packets()?);
    Ok(async move {
        let watches = tokio::try_join!(lookups(names, &misses), dials(connections, &misses), unroutable(&misses));
        watches.map(drop)
    })
}

/// The names that lead somewhere are in `/etc/hosts`, so every query is for one that does not.
async fn lookups(socket: UdpSocket, misses: &UnboundedSender<Miss>) -> io::Result<()> {
    let mut bytes = [0; 1500];
    loop {
        let (length, client) = socket.recv_from(&mut bytes).await?;
        let Ok(query) = Packet::parse(&bytes[..length]) else { continue };
        query.questions.iter().for_each(|question| _ = misses.send(Miss::Name(question.qname.to_string())));
        // "No such name" could pass for proof that something has been deleted.
        let mut reply = query.into_reply();
        *reply.rcode_mut() = RCODE::ServerFailure;
        socket.send_to(&reply.build_bytes_vec().map_err(io::Error::other)?, client).await?;
    }
}

/// A socket that gets a copy of the packet with which each TCP connection begins.
fn first_packets() -> io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::TCP))?;
    // Load the TCP flags, and keep the headers if SYN is set and ACK is not.
    #[cfg(target_os = "linux")]
    socket.attach_filter(
        &[(0x30, 0, 33), (0x54, 0, 0x12), (0x15, 1, 0x02), (0x06, 0, 24), (0x06, 0, 0)]
            .map(|(code, if_false, value)| socket2::SockFilter::new(code, 0, if_false, value)),
    )?;
    socket.set_nonblocking(true)?;
    UdpSocket::from_std(socket.into())
}

/// A listener would show these too, but it would accept the connection, and take the port from the program.
async fn dials(socket: UdpSocket, misses: &UnboundedSender<Miss>) -> io::Result<()> {
    let mut headers = [0; 24];
    loop {
        socket.recv(&mut headers).await?;
        let [.., a, b, c, d, _, _, high, low] = headers;
        let target = SocketAddr::from(([a, b, c, d], u16::from_be_bytes([high, low])));
        if target.ip() != Ipv4Addr::LOCALHOST {
            let _ = misses.send(Miss::Connection(target));
        }
    }
}

/// A dial to any other address sends no packet, and the kernel only counts it.
async fn unroutable(misses: &UnboundedSender<Miss>) -> io::Result<()> {
    let mut last = "0".to_owned();
    loop {
        let table = std::fs::read_to_string("/proc/net/snmp")?;
        let row = |number| table.lines().nth(number).unwrap_or_default().split(' ');
        let count = row(0).zip(row(1)).find(|(name, _)| *name == "OutNoRoutes").map_or("0", |(_, count)| count);
        if std::mem::replace(&mut last, count.to_owned()) != count {
            let _ = misses.send(Miss::NoRoute);
        }
        tokio::time::sleep(BETWEEN_COUNTS).await;
    }
}
