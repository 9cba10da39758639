//! A loopback TCP proxy that plays a bad network.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use url::Url;

use super::Db;

/// Each trap springs once, so a reconnection works. A pattern is case-sensitive and must end a word: `COMMIT` does
/// not match `READ COMMITTED`.
pub struct Proxy {
    address: SocketAddr,
    url: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    thawed: Condvar,
}

#[derive(Default)]
struct State {
    frozen: bool,
    delay: Duration,
    refusing: bool,
    closed: bool,
    sprung: bool,
    connections: usize,
    sockets: Vec<TcpStream>,
    server_bytes_left: Option<usize>,
    trap: Option<Trap>,
}

/// What a connection's next answer is replaced with.
type Forged = Mutex<Option<&'static [u8]>>;

struct Trap {
    pattern: Vec<u8>,
    /// Matches to let through first.
    skip: usize,
    fault: Fault,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    CutBefore,
    CutAfter,
    FreezeBefore,
    FreezeAfter,
    ReplaceAnswer(&'static [u8]),
}

impl Proxy {
    pub fn new(db: &Db) -> Self {
        Self::to(db.url())
    }

    /// A proxy before any address, such as a pooler's.
    pub fn to(url: &str) -> Self {
        let mut url = Url::parse(url).unwrap();
        let server = url.socket_addrs(|| None).unwrap()[0];
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        url.set_ip_host(address.ip()).and(url.set_port(Some(address.port()))).unwrap();
        url.set_query(Some(if url.scheme() == "mysql" { "ssl-mode=disabled" } else { "sslmode=disable" }));
        let shared = Arc::<Shared>::default();
        let accepting = shared.clone();
        thread::spawn(move || accepting.accept(&listener, server));
        Self { address, url: url.into(), shared }
    }

    /// The database's URL through the proxy, with TLS off so that patterns can be seen.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Forwards nothing more, and keeps every socket open.
    pub fn freeze(&self) {
        self.shared.lock().frozen = true;
    }

    /// Each request waits this long.
    pub fn delay(&self, delay: Duration) {
        self.shared.lock().delay = delay;
    }

    pub fn thaw(&self) {
        self.shared.lock().frozen = false;
        self.shared.thawed.notify_all();
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        self.shared.lock().sockets.drain(..).for_each(|socket| close(&socket));
    }

    /// While set, new connections are closed at once.
    pub fn refuse(&self, refusing: bool) {
        self.shared.lock().refusing = refusing;
    }

    /// Cuts the connection that carries the last of `count` more bytes from the server.
    pub fn cut_after_bytes(&self, count: usize) {
        let mut state = self.shared.lock();
        (state.server_bytes_left, state.sprung) = (Some(count), false);
    }

    /// The server never gets the `nth` request (from 1) that has the pattern.
    pub fn cut_before(&self, pattern: &str, nth: usize) {
        self.set_trap(pattern, nth, Fault::CutBefore);
    }

    /// The server gets that request, and the client never gets the answer.
    pub fn cut_after(&self, pattern: &str, nth: usize) {
        self.set_trap(pattern, nth, Fault::CutAfter);
    }

    /// Holds the client at a known point, such as for `kill -9`. Thawing delivers the request, unless it was cut.
    pub fn freeze_before(&self, pattern: &str, nth: usize) {
        self.set_trap(pattern, nth, Fault::FreezeBefore);
    }

    pub fn freeze_after(&self, pattern: &str, nth: usize) {
        self.set_trap(pattern, nth, Fault::FreezeAfter);
    }

    /// The server gets that request, and the client gets `answer` in place of the server's, as from a pooler.
    pub fn replace_answer(&self, pattern: &str, nth: usize, answer: &'static [u8]) {
        self.set_trap(pattern, nth, Fault::ReplaceAnswer(answer));
    }

    /// Whether the last trap has sprung.
    pub fn sprung(&self) -> bool {
        self.shared.lock().sprung
    }

    /// How many have been made so far.
    pub fn connections(&self) -> usize {
        self.shared.lock().connections
    }

    fn set_trap(&self, pattern: &str, nth: usize, fault: Fault) {
        let mut state = self.shared.lock();
        (state.trap, state.sprung) = (Some(Trap { pattern: pattern.into(), skip: nth - 1, fault }), false);
    }
}

impl AsRef<str> for Proxy {
    fn as_ref(&self) -> &str {
        &self.url
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.lock().closed = true;
        self.cut();
        self.thaw();
        // Wakes the listener, which then ends.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn when_thawed(&self) -> MutexGuard<'_, State> {
        self.thawed.wait_while(self.lock(), |state| state.frozen).unwrap()
    }

    fn accept(self: Arc<Self>, listener: &TcpListener, server: SocketAddr) {
        for client in listener.incoming().flatten() {
            let mut state = self.lock();
            if state.closed {
                return;
            }
            if state.refusing {
                continue;
            }
            let Ok(server) = TcpStream::connect(server) else { continue };
            state.connections += 1;
            for socket in [&client, &server] {
                let _ = socket.set_nodelay(true);
                state.sockets.push(socket.try_clone().unwrap());
            }
            let shared = self.clone();
            thread::spawn(move || {
                let forged = Forged::default();
                thread::scope(|scope| {
                    scope.spawn(|| shared.forward_requests(&client, &server, &forged));
                    shared.forward_answers(&server, &client, &forged);
                });
            });
        }
    }

    fn forward_requests(&self, mut client: &TcpStream, mut server: &TcpStream, forged: &Forged) {
        let (mut buffer, mut recent) = (vec![0; 1 << 16], Vec::new());
        while let Ok(len @ 1..) = client.read(&mut buffer) {
            let delay = self.lock().delay;
            thread::sleep(delay);
            let fault = self.when_thawed().inspect(&mut recent, &buffer[..len]);
            match fault {
                Some(Fault::CutBefore) => break,
                Some(Fault::CutAfter) => close(client),
                Some(Fault::FreezeBefore) => drop(self.when_thawed()),
                Some(Fault::ReplaceAnswer(answer)) => *forged.lock().unwrap() = Some(answer),
                Some(Fault::FreezeAfter) | None => {}
            }
            if server.write_all(&buffer[..len]).is_err() {
                break;
            }
        }
        drop(self.when_thawed());
        close(client);
        // Only the sending half, so that the server still runs what it was sent.
        let _ = server.shutdown(Shutdown::Write);
    }

    fn forward_answers(&self, mut server: &TcpStream, mut client: &TcpStream, forged: &Forged) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(len @ 1..) = server.read(&mut buffer) {
            let last = self.when_thawed().spend(len);
            let answer = forged.lock().unwrap().take().unwrap_or(&buffer[..last.unwrap_or(len)]);
            if client.write_all(answer).is_err() || last.is_some() {
                break;
            }
        }
        // The server is reset, and so stops sending, only once no copy of its socket is open.
        let ends = [server, client].map(|socket| (socket.local_addr().ok(), socket.peer_addr().ok()));
        self.when_thawed().sockets.retain(|it| !ends.contains(&(it.local_addr().ok(), it.peer_addr().ok())));
        close(client);
        close(server);
    }
}

impl State {
    /// `recent` carries the end of the previous read, since a pattern may straddle two.
    fn inspect(&mut self, recent: &mut Vec<u8>, bytes: &[u8]) -> Option<Fault> {
        let trap = self.trap.as_mut()?;
        recent.drain(..recent.len().saturating_sub(trap.pattern.len() - 1));
        recent.extend_from_slice(bytes);
        let in_word = |at: usize| recent.get(at).is_some_and(u8::is_ascii_alphabetic);
        let ends = memchr::memmem::find_iter(recent, &trap.pattern).map(|at| at + trap.pattern.len());
        let matches = ends.filter(|end| !(in_word(end - 1) && in_word(*end))).count();
        if matches <= trap.skip {
            trap.skip -= matches;
            return None;
        }
        let fault = self.trap.take()?.fault;
        self.sprung = true;
        self.frozen = matches!(fault, Fault::FreezeBefore | Fault::FreezeAfter);
        Some(fault)
    }

    /// If the allowance ends within these `len` bytes, how many of them still pass.
    fn spend(&mut self, len: usize) -> Option<usize> {
        let left = self.server_bytes_left?;
        self.server_bytes_left = left.checked_sub(len).filter(|left| *left > 0);
        self.sprung |= left <= len;
        (left <= len).then_some(left)
    }
}

fn close(socket: &TcpStream) {
    let _ = socket.shutdown(Shutdown::Both);
}
