//! What a member that loses requests gets from us.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fleet_metrics::server::tls::TlsOptions;
use fleet_metrics::sim::{LocalPki, tls_config};
use futures::future::{join_all, poll_fn};
use h2::Reason;
use http::{Request, Response};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

/// Each request's path, with the number of its connection.
type Heard = Arc<Mutex<Vec<(String, usize)>>>;

/// On its first connection, it does to a request what the path says. On later ones it answers.
async fn unreliable_server(pki: &LocalPki, heard: Heard) -> (SocketAddr, AbortOnDropHandle<()>) {
    let tls = TlsAcceptor::from(tls_config(&pki.serving, &TlsOptions::default()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, mut connections) = (listener.local_addr().unwrap(), JoinSet::new());
    let serve = async move {
        for number in 0.. {
            let (stream, heard) = (tls.accept(listener.accept().await.unwrap().0), Arc::clone(&heard));
            connections.spawn(async move {
                let mut server = h2::server::handshake(stream.await.unwrap()).await.unwrap();
                while let Some(Ok((request, mut respond))) = server.accept().await {
                    heard.lock().push((request.uri().path().into(), number));
                    match (number, request.uri().path()) {
                        (0, "/abort") => respond.send_reset(Reason::INTERNAL_ERROR),
                        (0, "/refuse") => respond.send_reset(Reason::REFUSED_STREAM),
                        (0, "/freeze") => std::future::pending().await,
                        (0, "/crash") => {
                            let work = poll_fn(|context| server.poll_closed(context));
                            _ = tokio::time::timeout(Duration::from_millis(1500), work).await;
                            return;
                        }
                        _ => drop(respond.send_response(Response::new(()), true)),
                    }
                }
            });
        }
    };
    (address, AbortOnDropHandle::new(tokio::spawn(serve)))
}

#[tokio::test]
async fn a_request_that_a_server_may_have_worked_on_is_not_sent_again() {
    let pki = &LocalPki::new().unwrap();
    let check = async |(path, is_answered, on_connections, next_on): (&str, bool, &[usize], usize)| {
        let heard = Heard::default();
        let (address, _server) = unreliable_server(pki, Arc::clone(&heard)).await;
        let client = pki.client(address, None).unwrap();
        let get = async |path| client.send(&Request::get(path).body(Bytes::new()).unwrap()).await.is_ok();
        assert_eq!(
            [get("/first").await, get(path).await, get("/next").await],
            [true, is_answered, true],
            "{path}"
        );
        let connections_of =
            |path: &str| heard.lock().iter().filter(|one| one.0 == path).map(|one| one.1).collect::<Vec<_>>();
        assert_eq!(
            (connections_of(path), connections_of("/next")),
            (on_connections.to_vec(), vec![next_on]),
            "{path}"
        );
    };
    let cases: [(_, _, &[usize], _); _] = [
        ("/abort", false, &[0], 0),
        ("/freeze", false, &[0], 1),
        ("/crash", false, &[0], 1),
        ("/refuse", true, &[0, 1], 1),
    ];
    join_all(cases.map(check)).await;
}
