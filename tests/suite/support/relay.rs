//! A TCP relay to one address. It can act as a proxy, and can let its connections go silent.

use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy)]
pub enum Greeting {
    None,
    Connect,
    /// With a user and password.
    Socks5,
}

pub struct Relay {
    pub address: SocketAddr,
    /// All that clients have said before their traffic.
    pub heard: Arc<Mutex<String>>,
    silence: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn start(target: SocketAddr, greeting: Greeting) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, heard, silence) =
            (listener.local_addr().unwrap(), Arc::<Mutex<String>>::default(), Arc::<Notify>::default());
        let shared = (Arc::clone(&heard), Arc::clone(&silence));
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut client, _)) = listener.accept().await {
                let (heard, silence) = shared.clone();
                connections.spawn(async move {
                    let said = greet(&mut client, greeting).await?;
                    heard.lock().push_str(&String::from_utf8_lossy(&said));
                    let mut server = TcpStream::connect(target).await?;
                    tokio::select! {
                        copied = copy_bidirectional(&mut client, &mut server) => copied,
                        () = silence.notified() => std::future::pending().await,
                    }
                });
            }
        });
        Self { address, heard, silence, _task: AbortOnDropHandle::new(task) }
    }

    /// Open connections stay open and pass nothing more, as after a NAT has forgotten them. New ones work.
    pub fn silence(&self) {
        self.silence.notify_waiters();
    }
}

async fn greet(client: &mut TcpStream, greeting: Greeting) -> std::io::Result<Vec<u8>> {
    let mut said = Vec::new();
    match greeting {
        Greeting::None => {}
        Greeting::Connect => {
            while !said.ends_with(b"\r\n\r\n") {
                said.push(client.read_u8().await?);
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        }
        Greeting::Socks5 => {
            // The client waits for each answer: to its methods, its password, and its destination.
            for answer in [&[5, 2][..], &[1, 0], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                said.reserve(512);
                client.read_buf(&mut said).await?;
                client.write_all(answer).await?;
            }
        }
    }
    Ok(said)
}
