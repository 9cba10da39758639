//! The Spark launcher, on a real standalone cluster with two workers.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::*;

const ROWS: u64 = 600;
const SMALL_JVM: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

struct Cluster {
    /// The `bin` folder of a Python that has pyspark.
    tools: PathBuf,
    folder: PathBuf,
    url: String,
}

/// A process with all that it started, killed when this is dropped.
struct Daemon(Child);

impl Daemon {
    /// Spark's Python workers make process groups of their own, but stay in the session.
    fn processes(&self) -> impl Iterator<Item = i32> {
        let session = self.0.id() as i32;
        let pids =
            std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        pids.filter(move |pid| unsafe { libc::getsid(*pid) } == session)
    }

    /// Stops the xdb that it runs, so that its split cannot end. Says whether one has stopped.
    fn freeze_split(&self) -> bool {
        self.processes().any(|pid| {
            let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
            if status.contains("(xdb)") {
                unsafe { libc::kill(pid, libc::SIGSTOP) };
            }
            status.contains("(xdb) T")
        })
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        for pid in self.processes() {
            unsafe { libc::kill(pid, libc::SIGKILL) };
        }
        self.0.wait().unwrap();
    }
}

impl Cluster {
    fn start(&self, name: &str, tool: &str, args: &[&str]) -> Daemon {
        let log = |suffix| File::create(self.folder.join(format!("{name}.{suffix}"))).unwrap();
        let mut command = Command::new(self.tools.join(tool));
        command.args(args).current_dir(&self.folder).stdin(Stdio::null()).stdout(log("out")).stderr(log("log"));
        command
            .env("PYSPARK_PYTHON", self.tools.join("python"))
            .env("PYSPARK_DRIVER_PYTHON", self.tools.join("python"));
        command
            .env("SPARK_LOCAL_IP", "127.0.0.1")
            .env("SPARK_LOCAL_DIRS", &self.folder)
            .env("JAVA_TOOL_OPTIONS", SMALL_JVM);
        command.env("SPARK_MASTER_OPTS", "-Dspark.master.rest.enabled=false");
        unsafe { command.pre_exec(|| if libc::setsid() < 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }) };
        Daemon(command.spawn().unwrap())
    }

    fn worker(&self, name: &str) -> Daemon {
        let work = self.folder.join(name);
        let options = ["--cores", "1", "--memory", "600m", "--webui-port", "0", "--work-dir", work.to_str().unwrap()];
        self.start(name, "spark-class", &[&["org.apache.spark.deploy.worker.Worker", &self.url], &options[..]].concat())
    }

    fn submit(&self, plan: &str) -> Daemon {
        std::fs::write(self.folder.join("plan.json"), plan).unwrap();
        let launcher = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/spark_launcher.py");
        let config = self.folder.join("xdb.toml");
        let settings = [
            "spark.executor.memory=512m",
            "spark.ui.enabled=false",
            "spark.cores.max=2",
            "spark.scheduler.minRegisteredResourcesRatio=1",
            "spark.scheduler.maxRegisteredResourcesWaitingTime=100s",
        ];
        let settings = settings.iter().flat_map(|setting| ["--conf", setting]);
        let job = [
            launcher.to_str().unwrap(),
            "plan.json",
            "--xdb",
            env!("CARGO_BIN_EXE_xdb"),
            "--config",
            config.to_str().unwrap(),
        ];
        self.start(
            "job",
            "spark-submit",
            &["--master", &self.url].into_iter().chain(settings).chain(job).collect::<Vec<_>>(),
        )
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.join(file)).unwrap()
    }

    fn report(&self, mut job: Daemon) -> Value {
        wait_until("the job ends", || job.0.try_wait().unwrap().is_some());
        serde_json::from_str(&self.read("job.out")).unwrap_or_else(|_| panic!("{}", self.read("job.log")))
    }
}

#[test]
fn a_copy_outlives_a_worker_and_verifies() {
    let Some((tools, db)) = spark_tools().zip(Db::new(Engine::Cassandra)) else { return };
    db.exec("CREATE TABLE t (id int PRIMARY KEY, name text); CREATE TABLE u (id int PRIMARY KEY, name text)");
    (1..=ROWS).for_each(|id| db.exec(&format!("INSERT INTO t (id, name) VALUES ({id}, 'n{id}')")));
    let xdb = Xdb::new();
    xdb.write("xdb.toml", format!("[links.a]\nurl = '{0}'\n[links.b]\nurl = '{0}'\n", db.url()));
    let plan = |sql: String| xdb.args(["plan", "--splits", "6", "-c", &sql]).run().ok().stdout;
    let (from, to) = (db.table("a", "t"), db.table("b", "u"));

    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let cluster = Cluster { tools: tools.into(), folder: xdb.path(""), url: format!("spark://127.0.0.1:{port}") };
    let master = ["org.apache.spark.deploy.master.Master", "--host", "127.0.0.1", "--port", &port, "--webui-port", "0"];
    let _master = cluster.start("master", "spark-class", &master);
    wait_until("the master listens", || TcpStream::connect(format!("127.0.0.1:{port}")).is_ok());
    let (_survivor, victim) = (cluster.worker("survivor"), cluster.worker("victim"));

    let job =
        cluster.submit(&plan(format!("INSERT INTO {to} SELECT * FROM {from} OPTIONS (max_rows_per_second = 240)")));
    wait_until("the victim is in a split", || db.count("u") > 0 && victim.freeze_split());
    wait_until("half is copied", || db.count("u") >= ROWS / 2);
    drop(victim);
    let copied = cluster.report(job);
    assert_eq!((&copied["status"], &copied["rows_written"]), (&"ok".into(), &ROWS.into()), "{copied}");
    let mut rows = [db.rows("SELECT id, name FROM t"), db.rows("SELECT id, name FROM u")];
    rows.iter_mut().for_each(|rows| rows.sort());
    assert_eq!(rows[0], rows[1]);

    let _replacement = cluster.worker("replacement");
    let verified = cluster.report(cluster.submit(&plan(format!("VERIFY {from} AGAINST {to}"))));
    assert_eq!((&verified["status"], &verified["rows_read"]), (&"ok".into(), &(2 * ROWS).into()), "{verified}");
}
