//! The limits on time and on connections, set low so that the tests are quick.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::routing::{get, post};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use super::*;

const SHORT: Duration = Duration::from_millis(300);
const LONG: Duration = Duration::from_secs(600);

async fn start(change: impl FnOnce(&mut ConnectionLimits, &mut BodyLimits)) -> SocketAddr {
    let mut listener = HttpListener::open(&Options::new().port(0).token("t")).await.unwrap();
    let mut connections = ConnectionLimits { count: 2, head: LONG, write: LONG };
    let mut bodies = BodyLimits { delay: LONG, ..BodyLimits::default() };
    change(&mut connections, &mut bodies);
    let endless =
        || futures_util::stream::repeat(Ok::<_, std::convert::Infallible>(Bytes::from(vec![0; 1 << 16])));
    let routes = Router::new()
        .route(
            "/",
            post(async |body: Bytes| tokio::time::sleep(SHORT * 2 * body.starts_with(b"wait").into()).await),
        )
        .route("/endless", get(async move || Body::from_stream(endless())));
    let address = listener.address;
    tokio::spawn(async move { listener.serve_within(routes, connections, bodies).await });
    address
}

async fn send(address: SocketAddr, text: &str) -> TcpStream {
    let mut client = TcpStream::connect(address).await.unwrap();
    client.write_all(text.as_bytes()).await.unwrap();
    client
}

fn request(length: usize, body: &str) -> String {
    format!("POST /?token=t HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n{body}")
}

/// The status of the next response, or `None` if the server closes the connection.
async fn status(client: &mut TcpStream) -> Option<u16> {
    let mut response = [0; 4096];
    let read = tokio::time::timeout(Duration::from_secs(60), client.read(&mut response)).await.unwrap();
    String::from_utf8_lossy(&response[..read.ok()?]).split(' ').nth(1)?.parse().ok()
}

async fn until_status(address: SocketAddr, request: &str, expected: u16) {
    for _ in 0..1000 {
        if status(&mut send(address, request).await).await == Some(expected) {
            return;
        }
        tokio::time::sleep(SHORT / 10).await;
    }
    panic!("the server never answered {expected}");
}

#[tokio::test]
async fn silent_half_sent_and_idle_connections_are_closed_but_a_slow_handler_is_not() {
    let address = start(|connections, _| connections.head = SHORT).await;
    assert_eq!(status(&mut send(address, "").await).await, None);
    assert_eq!(status(&mut send(address, "GET / HTTP/1.1\r\nHost: loc").await).await, None);
    let mut client = send(address, &request(4, "wait")).await;
    assert_eq!(status(&mut client).await, Some(200));
    assert_eq!(status(&mut client).await, None);
}

#[tokio::test]
async fn clients_without_the_token_displace_only_each_other() {
    let address = start(|_, _| {}).await;
    let mut known = send(address, &request(0, "")).await;
    assert_eq!(status(&mut known).await, Some(200));
    let mut stalled = Vec::new();
    for _ in 0..10 {
        stalled.push(send(address, "GET / HT").await);
    }
    assert_eq!(status(&mut send(address, &request(0, "")).await).await, Some(200));
    assert_eq!(status(&mut stalled[0]).await, None);
    known.write_all(request(0, "").as_bytes()).await.unwrap();
    assert_eq!(status(&mut known).await, Some(200));
}

#[tokio::test]
async fn a_connection_past_the_cap_is_refused_until_another_closes() {
    let address = start(|connections, _| connections.count = 1).await;
    let mut first = send(address, &request(0, "")).await;
    assert_eq!(status(&mut first).await, Some(200));
    assert_eq!(status(&mut send(address, &request(0, "")).await).await, Some(503));
    drop(first);
    until_status(address, &request(0, ""), 200).await;
}

#[tokio::test]
async fn a_client_that_stops_reading_loses_its_connection() {
    let address = start(|connections, _| (connections.count, connections.write) = (1, SHORT)).await;
    let mut stalled = send(address, "GET /endless?token=t HTTP/1.1\r\nHost: localhost\r\n\r\n").await;
    assert_eq!(status(&mut stalled).await, Some(200));
    until_status(address, &request(0, ""), 200).await;
}

#[tokio::test]
async fn a_body_that_stops_or_trickles_is_refused() {
    let address = start(|_, bodies| bodies.delay = SHORT).await;
    assert_eq!(status(&mut send(address, &request(1 << 20, &"x".repeat(1 << 19))).await).await, Some(408));
    let mut client = send(address, &request(1000, "")).await;
    let mut sent = 0;
    while tokio::time::timeout(SHORT / 6, client.peek(&mut [0])).await.is_err() {
        client.write_all(b"x").await.unwrap();
        sent += 1;
    }
    assert_eq!(status(&mut client).await, Some(408));
    assert!(sent < 100, "each byte renewed the deadline");
}

#[tokio::test]
async fn bodies_share_a_limited_memory() {
    let address = start(|_, bodies| bodies.memory = Semaphore::new(10)).await;
    let unfinished = send(address, &request(9, "12345678")).await;
    until_status(address, &request(5, "12345"), 503).await;
    drop(unfinished);
    until_status(address, &request(5, "12345"), 200).await;
}
