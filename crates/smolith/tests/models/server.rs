//! An HTTP server on loopback that plays a script, down to the way the connection ends.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use smolith::Json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Clean,
    Drop,
    Stall,
}

#[derive(Clone)]
pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub chunks: Vec<Vec<u8>>,
    pub end: End,
}

impl Answer {
    pub fn new(status: u16, kind: &str, chunks: Vec<Vec<u8>>) -> Self {
        Self { status, headers: vec![("content-type", kind.into())], chunks, end: End::Clean }
    }

    pub fn json(status: u16, body: &Json) -> Self {
        let body = body.to_string().into_bytes();
        Self::new(status, "application/json", body.chunks(40).map(Vec::from).collect())
    }

    /// No response at all.
    pub fn silence(end: End) -> Self {
        Self { status: 0, headers: Vec::new(), chunks: Vec::new(), end }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// The first half alone.
    pub fn cut(mut self, end: End) -> Self {
        self.chunks.truncate(self.chunks.len() / 2);
        Self { end, ..self }
    }
}

#[derive(Clone)]
pub struct Received {
    pub head: String,
    pub body: Json,
    pub text: String,
    pub at: Instant,
}

#[derive(Default)]
struct State {
    script: VecDeque<Answer>,
    received: Vec<Received>,
    connections: usize,
}

pub struct Server {
    pub base: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                shared.lock().unwrap().connections += 1;
                tokio::spawn(serve(socket, shared.clone()));
            }
        });
        Self { base, state }
    }

    pub fn will(&self, answer: Answer) {
        self.state.lock().unwrap().script.push_back(answer);
    }

    pub fn received(&self) -> Vec<Received> {
        self.state.lock().unwrap().received.clone()
    }

    pub fn bodies(&self) -> Vec<Json> {
        self.received().into_iter().map(|request| request.body).collect()
    }

    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().connections
    }
}

async fn serve(socket: TcpStream, state: Arc<Mutex<State>>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    loop {
        let request = read_request(&mut socket).await?;
        let answer = {
            let mut state = state.lock().unwrap();
            state.received.push(request);
            state.script.pop_front().unwrap_or_else(|| Answer::json(418, &"the script is over".into()))
        };
        if answer.status != 0 {
            let headers: String =
                answer.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
            let mut response =
                format!("HTTP/1.1 {} X\r\n{headers}transfer-encoding: chunked\r\n\r\n", answer.status)
                    .into_bytes();
            // Odd sizes split events, frames and characters.
            for piece in
                answer.chunks.concat().chunks(37).chain((answer.end == End::Clean).then_some(&[][..]))
            {
                response.extend([format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
            }
            socket.write_all(&response).await?;
        }
        match answer.end {
            End::Clean => {}
            End::Drop => return Ok(()),
            End::Stall => return socket.read_u8().await.map(drop),
        }
    }
}

async fn read_request(socket: &mut BufReader<TcpStream>) -> io::Result<Received> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if socket.read_line(&mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    socket.read_exact(&mut body).await?;
    Ok(Received {
        head,
        text: String::from_utf8_lossy(&body).into(),
        body: serde_json::from_slice(&body)?,
        at: Instant::now(),
    })
}
