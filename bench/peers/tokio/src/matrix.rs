//! One row of cancel-matrix. Whatever causes a cancel aborts the children itself, which saves a
//! trip through the queues, and the request is woken once, when the last of them has gone.

use super::*;
use crate::matrix_loads::{self, STEPS};
use std::os::fd::AsRawFd;
use std::sync::Mutex;
use tokio::net::UnixStream;
use tokio::sync::Notify;
use tokio::time::Sleep;

const CAUSES: [&str; 5] = ["deadline", "task", "thread", "failure", "hangup"];
const CHILDREN: usize = 100;
const GAP: Duration = Duration::from_millis(10 / CAUSES.len() as u64);
/// Requests that remain this long after the last was due count as ending then.
const PATIENCE: Duration = TEN_S;
static MORE_THAN_FITS: [u8; 1 << 16] = [0; 1 << 16];

struct Request {
    cause: &'static str,
    children: Vec<JoinHandle<()>>,
    /// The pacer moves it, since the schedule is not known when the request parks.
    deadline: Mutex<Pin<Box<Sleep>>>,
    go: Notify,
    client: Option<std::net::TcpStream>,
    caused: OnceLock<Instant>,
    /// With the load's steps at that time.
    ended: OnceLock<(Instant, u64)>,
}

impl Request {
    fn abort(&self) {
        self.children.iter().for_each(JoinHandle::abort);
    }

    fn note_cause(&self) {
        self.caused.get_or_init(Instant::now);
    }

    fn note_end(&self) {
        self.ended.get_or_init(|| (Instant::now(), STEPS.load(Relaxed)));
    }

    async fn abort_when_told(&self) {
        self.go.notified().await;
        self.note_cause();
        self.abort();
    }
}

struct Children {
    slots: Slots,
    alive: mpsc::Sender<()>,
    handles: Vec<JoinHandle<()>>,
}

impl Children {
    fn spawn(&mut self, wait: impl Future + Send + 'static) {
        let (slot, alive) = (&self.slots[self.handles.len()], self.alive.clone());
        self.handles.push(tokio::spawn(async move {
            let _alive = alive;
            let _cleanup = enter(slot);
            let _ = timeout(HOUR, wait).await;
            panic!("a child's wait ended without a cancel");
        }));
    }

    /// Seven reads, and a write to the socket that nobody reads. The sockets outlive the children.
    fn spawn_on_sockets(&mut self) {
        let pair = || Box::leak(Box::new(UnixStream::pair().unwrap()));
        for (one, other) in [pair(), pair(), pair()] {
            self.spawn(one.read_u8());
            self.spawn(other.read_u8());
        }
        let written = &mut pair().0;
        let size: *const libc::c_int = &1;
        assert_eq!(0, unsafe {
            libc::setsockopt(written.as_raw_fd(), libc::SOL_SOCKET, libc::SO_SNDBUF, size.cast(), 4)
        });
        let (mut reader, mut writer) = written.split();
        self.spawn(async move { reader.read_u8().await });
        self.spawn(async move { writer.write_all(&MORE_THAN_FITS).await });
    }

    /// Tokio's channel has one receiver, so each child has its own.
    fn spawn_the_rest(&mut self) {
        while self.handles.len() < CHILDREN {
            if self.handles.len() % 2 == 1 {
                let (_, receiver) = Box::leak(Box::new(mpsc::channel::<u8>(1)));
                self.spawn(receiver.recv());
            } else {
                self.spawn(pending::<()>()); // One timer serves for both the sleep and its timeout.
            }
        }
    }
}

async fn open(cause: &'static str, listener: &TcpListener) -> &'static Request {
    let (slots, (alive, mut all_gone)) = (new_slots(CHILDREN), mpsc::channel(1));
    let mut children = Children { slots, alive, handles: Vec::new() };
    children.spawn_on_sockets();
    children.spawn_the_rest();
    let client = (cause == "hangup").then(|| std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    let connection = if client.is_some() { Some(listener.accept().await.unwrap().0) } else { None };
    let request = leak(Request {
        cause,
        children: children.handles,
        deadline: Mutex::new(Box::pin(sleep(HOUR))),
        go: Notify::new(),
        client,
        caused: OnceLock::new(),
        ended: OnceLock::new(),
    });
    if cause == "task" || cause == "failure" {
        let alive = (cause == "failure").then(|| children.alive.clone());
        tokio::spawn(async move {
            let _alive = alive;
            request.abort_when_told().await
        });
    }
    tokio::spawn(async move {
        if cause == "deadline" {
            poll_fn(|cx| request.deadline.lock().unwrap().as_mut().poll(cx)).await;
            request.abort();
        } else if let Some(connection) = connection {
            Box::leak(Box::new(connection)).read_u8().await.unwrap_err();
            request.abort();
        }
        all_gone.recv().await;
        request.note_end();
        check_and_clear(slots);
    });
    request
}

/// Runs on a plain thread. Returns how long its own calls kept it past each request's due time.
fn pace(requests: &[&Request], loaded: bool) -> Vec<Duration> {
    while loaded && STEPS.load(Relaxed) == 0 {
        std::thread::sleep(5 * MS);
    }
    let began = Instant::now() + 50 * MS;
    let schedule = || (1u32..).map(|i| began + i * GAP + i * 1607 % 1000 * GAP / 2000).zip(requests);
    for (due, request) in schedule().filter(|(_, r)| r.cause == "deadline") {
        request.caused.set(due).unwrap();
        request.deadline.lock().unwrap().as_mut().reset(due.into());
    }
    let mut free = began;
    let set_off = |(due, request): (Instant, &&Request)| {
        if request.cause == "deadline" {
            return Duration::ZERO;
        }
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let (held_up, t) = (free.saturating_duration_since(due), Instant::now());
        if let Some(client) = &request.client {
            request.note_cause();
            client.shutdown(std::net::Shutdown::Write).unwrap();
        } else if request.cause == "thread" {
            request.note_cause();
            request.abort();
        } else {
            request.go.notify_one();
        }
        free = due + held_up + t.elapsed();
        held_up
    };
    let held_up = schedule().map(set_off).collect();
    let limit = Instant::now() + PATIENCE;
    while requests.iter().any(|r| r.ended.get().is_none()) && Instant::now() < limit {
        std::thread::sleep(20 * MS);
    }
    for request in requests {
        request.note_cause();
        request.note_end();
    }
    held_up
}

fn describe(load: &str, requests: &[&Request], held_up: &[Duration], loaded: bool) -> Report {
    let (mut value, mut cells) = (0f64, Vec::new());
    for cause in CAUSES {
        let took = requests.iter().zip(held_up).filter(|(r, _)| r.cause == cause).map(|(r, &held_up)| {
            let took = r.ended.get().unwrap().0.checked_duration_since(*r.caused.get().unwrap());
            (took.expect("a request ended before its cause") + held_up).as_nanos() as f64
        });
        let cell = distribution("", took.collect(), String::new());
        value = value.max(cell.value);
        cells.push(format!("\"{cause}\":{{{}}}", &cell.extra[1..]));
    }
    let mut extra = format!(",\"load\":\"{load}\",\"cells\":{{{}}}", cells.join(","));
    if loaded {
        let steps = |r: &Request| r.ended.get().unwrap().1;
        let active = requests.windows(2).filter(|two| steps(two[0]) != steps(two[1])).count();
        assert!(active > 0, "the load made no progress during the samples");
        extra += &format!(",\"load_active_percent\":{}", 100 * active / requests.len());
    }
    Report { value, idiom: "handles-abort", extra }
}

/// Called outside the runtime: the calling thread is the pacer.
pub fn cancel_matrix(
    runtime: &tokio::runtime::Runtime,
    load: &'static str,
    n: usize,
    samples: usize,
    workers: usize,
) -> Report {
    let set_up = runtime.spawn(async move {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut requests = Vec::new();
        for cause in CAUSES.into_iter().cycle().take(samples * CAUSES.len()) {
            requests.push(open(cause, &listener).await);
        }
        until_parked(CHILDREN * requests.len()).await;
        (requests, matrix_loads::start(load, n, workers))
    });
    let (requests, loaded) = runtime.block_on(set_up).unwrap();
    describe(load, &requests, &pace(&requests, loaded), loaded)
}
