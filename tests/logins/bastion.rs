//! A real sshd on loopback, and an `ssh` on the `PATH` that reads only this folder's config and keys.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};

use tempfile::TempDir;

use super::set_mode;
use crate::support::{Call, wait_until};

const SSHD: &str = "/usr/sbin/sshd";

/// The config knows it as `bastion` and `other-bastion`. As `stranger`, it is offered a key that it does not know.
pub struct Bastion {
    pub port: u16,
    folder: TempDir,
    sshd: Child,
}

impl Bastion {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().display().to_string();
        fs::create_dir(format!("{root}/bin")).unwrap();
        fs::write(format!("{root}/bin/ssh"), format!("#!/bin/sh\nexec /usr/bin/ssh -F {root}/config \"$@\"\n"))
            .unwrap();
        set_mode(&folder.path().join("bin/ssh"), 0o755);
        for key in ["host", "user", "stranger"] {
            let mut keygen = Command::new("ssh-keygen");
            keygen.args(["-q", "-t", "ed25519", "-N", "", "-f", &format!("{root}/{key}")]);
            assert!(keygen.status().unwrap().success());
        }
        // sshd needs this folder only when it runs as root, and only root can create it.
        let _ = fs::create_dir("/run/sshd");
        let (port, sshd) = (0..5).find_map(|_| listen(&root)).expect("sshd does not start");
        let host_key = fs::read_to_string(format!("{root}/host.pub")).unwrap();
        fs::write(format!("{root}/known_hosts"), format!("[127.0.0.1]:{port} {host_key}")).unwrap();
        // Users' configs often share connections like this, and leave them open.
        let config = format!(
            "Host bastion other-bastion stranger\n Port {port}\n\
             Host stranger\n IdentityFile {root}/stranger\n\
             Host * !stranger\n IdentityFile {root}/user\n\
             Host *\n HostName 127.0.0.1\n IdentitiesOnly yes\n IdentityAgent none\n KexAlgorithms curve25519-sha256\n \
             UserKnownHostsFile {root}/known_hosts\n GlobalKnownHostsFile none\n \
             ControlMaster auto\n ControlPersist 60\n ControlPath {root}/%n.shared\n"
        );
        fs::write(format!("{root}/config"), config).unwrap();
        Self { port, folder, sshd }
    }

    pub fn on_path(&self, call: Call) -> Call {
        call.env("PATH", format!("{}/bin:/usr/bin:/bin", self.folder.path().display()))
    }

    pub fn logins(&self) -> usize {
        fs::read_to_string(self.folder.path().join("log")).unwrap().matches("Accepted publickey").count()
    }

    pub fn forget_host_key(&self) {
        fs::write(self.folder.path().join("known_hosts"), "").unwrap();
    }
}

/// Returns `None` if sshd ends, as it does when another process has taken the port meanwhile.
fn listen(root: &str) -> Option<(u16, Child)> {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nAuthorizedKeysFile {root}/user.pub\nPidFile none\n\
         StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nMaxStartups 10\n"
    );
    fs::write(format!("{root}/sshd_config"), config).unwrap();
    let mut command = Command::new(SSHD);
    command
        .args(["-D", "-e", "-f", &format!("{root}/sshd_config")])
        .stderr(File::create(format!("{root}/log")).unwrap());
    let mut sshd = command.spawn().expect("sshd is missing: run scripts/dev/test");
    let log = || fs::read_to_string(format!("{root}/log")).unwrap();
    wait_until("sshd listens or ends", || log().contains("Server listening") || sshd.try_wait().unwrap().is_some());
    println!("{}", log());
    sshd.try_wait().unwrap().is_none().then_some((port, sshd))
}

impl Drop for Bastion {
    fn drop(&mut self) {
        let _ = self.sshd.kill();
        let _ = self.sshd.wait();
    }
}
