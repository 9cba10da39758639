//! Two servers behind one address.

use std::io;
use std::net::{Shutdown, TcpListener};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::support::{Client, Engine, Server, Xdb};

const WAIT: &str = "SELECT GET_LOCK('gate', 600)";
const WAITING: &str = "SELECT count(*) FROM information_schema.processlist WHERE state = 'User lock'";

/// Takes the servers' Unix sockets in turn, so each of them sees every client as `localhost`. Returns the URL, and
/// the count of connections.
fn round_robin(sockets: [String; 2]) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("mysql://root@{}?ssl-mode=disabled", listener.local_addr().unwrap());
    let connections = Arc::new(AtomicUsize::new(0));
    let count = connections.clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = UnixStream::connect(&sockets[count.fetch_add(1, Ordering::SeqCst) % 2]) else { return };
            thread::spawn(move || {
                thread::scope(|scope| {
                    scope.spawn(|| io::copy(&mut &client, &mut &server).and(server.shutdown(Shutdown::Write)));
                    let _ = io::copy(&mut &server, &mut &client);
                    let _ = client.shutdown(Shutdown::Both);
                });
            });
        }
    });
    (url, connections)
}

fn id(client: &Client) -> u64 {
    client.value("SELECT CONNECTION_ID()").parse().unwrap()
}

#[test]
fn a_silent_statement_runs_on_and_only_its_own_server_cancels_it() {
    let Some(servers) = Server::start(Engine::MariaDb, "").zip(Server::start(Engine::MariaDb, "")) else { return };
    let urls = [servers.0.url(), servers.1.url()];
    let [ours, other] = urls.each_ref().map(|url| Client::connect(url));
    let sockets = [&ours, &other].map(|admin| admin.value("SELECT @@socket"));
    for admin in [&ours, &other] {
        admin.exec(WAIT);
    }
    // On the other server, a bystander has the id and the host that xdb will get.
    let bystanders_url = format!("mysql://root@localhost?ssl-mode=disabled&socket={}", sockets[1]);
    let mut bystander = Client::connect(&bystanders_url);
    while id(&bystander) <= id(&ours) + 1 {
        bystander = Client::connect(&bystanders_url);
    }
    let shared_id = id(&bystander);
    while id(&Client::connect(&urls[0])) < shared_id - 1 {}
    let bystander = thread::spawn(move || bystander.value(WAIT));
    other.wait_for(WAITING, "1");

    let (url, connections) = round_robin(sockets);
    let script = format!("CREATE LINK a AS '{url}' OPTIONS (stall_timeout = '2s'); USE a; {WAIT}");
    let mut running = Xdb::new().sql(&script).spawn();
    ours.wait_for(&format!("{WAITING} AND id = {shared_id}"), "1");
    running.wait_until("it has asked twice about the statement", || connections.load(Ordering::SeqCst) >= 5);
    running.signal(libc::SIGINT);
    running.wait().exits(130).never_says("stalled");
    ours.wait_for(WAITING, "0");
    other.exec("DO RELEASE_LOCK('gate')");
    assert_eq!(bystander.join().unwrap(), "1");
}
