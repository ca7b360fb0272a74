//! What the simulated node and an agent say to each other. A connection begins with one line of JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

/// Where the agent finds the folder of the two sockets.
pub(crate) const SOCKETS_IN_POD: &str = "/run/orphanproof/sockets";
/// The node listens here for a [`Call`].
pub(crate) const NODE_SOCKET: &str = "node";
/// The agent listens here for the number of a port in the Pod.
pub(crate) const AGENT_SOCKET: &str = "agent";

/// Why an agent calls the node.
#[derive(Serialize, Deserialize)]
pub(crate) enum Call {
    /// The node answers with [`Orders`], again whenever they change.
    Orders,
    /// The program has connected to this address. The rest of the stream is that connection.
    Connect(SocketAddr),
    Missed(Miss),
    /// The agent that holds a Pod's network listens on its addresses.
    Listening,
}

/// What the program has tried to reach from its own network.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Miss {
    /// It has asked the name server.
    Name(String),
    /// It has dialled an address of loopback, where those of Services lie.
    Connection(SocketAddr),
    /// It has dialled some other address.
    NoRoute,
}

/// They come this way so that the container's variables, which may hold Secrets, are in no command line.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Orders {
    /// Empty for the agent that holds a Pod's network.
    pub command: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// What the agent listens on in the Pod's network, in place of the API server and of Services.
    pub addresses: BTreeSet<SocketAddr>,
    /// Whether the program is to get SIGTERM.
    pub terminate: bool,
}

pub(crate) struct Stream(pub BufReader<UnixStream>);

impl Stream {
    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        Ok(serde_json::from_str(&line)?)
    }
}

/// The folder of the sockets. It is reached through its descriptor, since a socket's path must fit in about 100 bytes.
pub(crate) struct Sockets(File);

impl Sockets {
    pub fn open(dir: &Path) -> io::Result<Self> {
        File::open(dir).map(Self)
    }

    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd()).into()
    }

    /// Takes the place of an earlier process's socket.
    pub fn listen(&self, name: &str) -> io::Result<Listener> {
        let _ = std::fs::remove_file(self.path(name));
        UnixListener::bind(self.path(name)).map(Listener)
    }

    pub async fn connect(&self, name: &str, greeting: &impl Serialize) -> io::Result<Stream> {
        let mut stream = Stream(BufReader::new(UnixStream::connect(self.path(name)).await?));
        stream.send(greeting).await?;
        Ok(stream)
    }

    /// A connection to a port in the Pod. It fails if nothing listens there.
    pub async fn dial(&self, port: u16) -> io::Result<Stream> {
        let mut stream = self.connect(AGENT_SOCKET, &port).await?;
        stream.receive::<Result<(), String>>().await?.map_err(io::Error::other)?;
        Ok(stream)
    }
}

pub(crate) struct Listener(UnixListener);

impl Listener {
    pub async fn accept(&self) -> io::Result<Stream> {
        Ok(Stream(BufReader::new(self.0.accept().await?.0)))
    }
}
