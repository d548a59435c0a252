use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use amends_test_support::eventually;
use rustix::process::{Pid, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::{mpsc, oneshot};

use crate::protocol::{self, Briefing, Event, Reply, Request, Role};
use crate::{Signal, lock};

/// The driver's end of a node. Dropping it kills the node.
pub struct Process {
    /// What the node does.
    pub role: Role,
    child: Mutex<Child>,
    input: mpsc::UnboundedSender<String>,
    requests: AtomicU64,
    heard: Arc<Heard>,
}

type Caller = oneshot::Sender<Result<Reply, String>>;

/// What the node has said.
struct Heard {
    up: AtomicBool,
    holding: AtomicBool,
    /// `None` once its output has closed.
    callers: Mutex<Option<HashMap<u64, Caller>>>,
}

impl Process {
    pub(crate) fn spawn(program: &Path, briefing: &Briefing, log: File) -> Self {
        let mut command = Command::new(program);
        command.arg("--node").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let mut child = command.kill_on_drop(true).spawn().expect("a node starts");
        let input = protocol::writer(child.stdin.take().expect("a pipe"));
        _ = input.send(protocol::line(briefing));
        let callers = Mutex::new(Some(HashMap::new()));
        let heard = Arc::new(Heard { up: false.into(), holding: false.into(), callers });
        tokio::spawn(listen(child.stdout.take().expect("a pipe"), heard.clone()));
        Self { role: briefing.role, child: Mutex::new(child), input, requests: 0.into(), heard }
    }

    /// Whether Amends has started in it, and it has not ended.
    pub fn is_up(&self) -> bool {
        self.heard.up.load(Relaxed)
    }

    /// Waits until it is up.
    pub async fn up(&self) {
        eventually("a node to start", async || self.is_up().then_some(())).await;
    }

    /// Whether one of its handlers has come to its hold.
    pub fn is_holding(&self) -> bool {
        self.heard.holding.load(Relaxed)
    }

    /// Asks once. After an error the request may or may not have taken effect.
    pub async fn ask(&self, request: Request) -> Result<Reply, String> {
        let (number, (caller, reply)) = (self.requests.fetch_add(1, Relaxed), oneshot::channel());
        lock(&self.heard.callers).as_mut().map(move |callers| callers.insert(number, caller));
        _ = self.input.send(protocol::line(&(number, request)));
        reply.await.unwrap_or_else(|_| Err("the node has ended".into()))
    }

    /// Sends it `signal`, and says whether it was there to get it.
    pub fn signal(&self, signal: Signal) -> bool {
        // Its id is its own until it has been waited for, which the lock keeps from happening.
        let mut child = lock(&self.child);
        let id = child.try_wait().ok().and(child.id());
        id.and_then(|id| Pid::from_raw(id.cast_signed()))
            .is_some_and(|pid| kill_process(pid, signal).is_ok())
    }

    /// How it ended, if it has.
    pub fn exit(&self) -> Option<ExitStatus> {
        lock(&self.child).try_wait().expect("a child of this process")
    }

    /// Its resident memory, in bytes.
    pub fn memory(&self) -> Option<u64> {
        let id = lock(&self.child).id()?;
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
        Some(resident.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
    }
}

async fn listen(output: ChildStdout, heard: Arc<Heard>) {
    let mut lines = BufReader::new(output).lines();
    // A node that is killed may leave half a line.
    while let Ok(Some(line)) = lines.next_line().await
        && let Ok(event) = serde_json::from_str(&line)
    {
        match event {
            Event::Up => heard.up.store(true, Relaxed),
            Event::Holding => heard.holding.store(true, Relaxed),
            Event::Reply(number, reply) => {
                let caller = lock(&heard.callers).as_mut().and_then(|it| it.remove(&number));
                _ = caller.map(|caller| caller.send(reply));
            }
        }
    }
    heard.up.store(false, Relaxed);
    *lock(&heard.callers) = None;
}
