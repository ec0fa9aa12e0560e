//! The workloads of belay-bench on Tokio. docs/benchmarks.md defines them.
//! A failed check panics, which aborts the process (panic = "abort").

mod matrix;
mod matrix_loads;

use std::alloc::{GlobalAlloc, Layout};
use std::future::{pending, poll_fn, Future};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicU8, AtomicUsize, Ordering::*};
use std::sync::OnceLock;
use std::task::Poll;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{yield_now, JoinHandle, JoinSet};
use tokio::time::{sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

const HOUR: Duration = Duration::from_secs(3600);
const TEN_S: Duration = Duration::from_secs(10);
const MS: Duration = Duration::from_millis(1);

// Every task is an allocation, and with glibc's malloc these workloads would
// mostly measure malloc. Debian's mimalloc stands in for the usual crate.
#[link(name = "mimalloc")]
extern "C" {
    fn mi_malloc_aligned(size: usize, align: usize) -> *mut u8;
    fn mi_free(p: *mut u8);
}

struct Mimalloc;

unsafe impl GlobalAlloc for Mimalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        mi_malloc_aligned(layout.size(), layout.align())
    }
    unsafe fn dealloc(&self, p: *mut u8, _: Layout) {
        mi_free(p)
    }
}

#[global_allocator]
static ALLOCATOR: Mimalloc = Mimalloc;

// ---------------------------------------------------------------- harness

type Idiom = &'static str;

static START: OnceLock<Instant> = OnceLock::new();
static ONLY: OnceLock<String> = OnceLock::new();
static LASTS_MS: AtomicU64 = AtomicU64::new(800);

fn age() -> f64 {
    START.get().unwrap().elapsed().as_secs_f64()
}

fn ns(since: Instant) -> f64 {
    since.elapsed().as_nanos() as f64
}

fn leak<T>(v: T) -> &'static T {
    Box::leak(Box::new(v))
}

/// The idioms to try: all of them, or the one named by --idiom.
fn chosen(all: &[Idiom]) -> Vec<Idiom> {
    let v: Vec<_> = all.iter().copied().filter(|i| ONLY.get().map_or(true, |o| o == i)).collect();
    if v.is_empty() {
        usage(&format!("idioms here: {}", all.join(" ")));
    }
    v
}

/// Nearest-rank quantile.
fn quantile(v: &mut [f64], q: f64) -> f64 {
    v.sort_by(f64::total_cmp);
    v[((q * v.len() as f64).ceil() as usize).clamp(1, v.len()) - 1]
}

struct Report {
    value: f64,
    idiom: Idiom,
    extra: String,
}

fn lowest(scores: &[(Idiom, f64)], key: &str) -> Report {
    let &(idiom, value) = scores.iter().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    let all: Vec<_> = scores.iter().map(|(i, v)| format!("\"{i}\":{v:.1}")).collect();
    Report { value, idiom, extra: format!(",\"{key}\":{{{}}}", all.join(",")) }
}

fn distribution(idiom: Idiom, mut v: Vec<f64>, mut extra: String) -> Report {
    let keys = ["p50", "p75", "p90", "p95", "p99", "p999", "max"];
    for (key, q) in keys.into_iter().zip([0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 1.0]) {
        extra += &format!(",\"{key}\":{:.0}", quantile(&mut v, q));
    }
    extra += &format!(",\"samples\":{}", v.len());
    Report { value: quantile(&mut v, 0.99), idiom, extra }
}

/// Each idiom in turn gets a warm-up round and then at least 3 rounds and its share
/// of --time, unless that would overrun its share of the 5 s. Lowest median wins.
async fn race<F: Future<Output = f64>>(idioms: &[Idiom], round: impl Fn(Idiom) -> F) -> Report {
    let (mut medians, mut rounds) = (Vec::new(), usize::MAX);
    for (k, &idiom) in idioms.iter().enumerate() {
        let limit = age() + (4.6 - age()) / (idioms.len() - k) as f64;
        round(idiom).await;
        let share = LASTS_MS.load(Relaxed) as f64 / 1000.0 / idioms.len() as f64;
        let (mut seen, enough) = (Vec::new(), age() + share);
        loop {
            let before = age();
            seen.push(round(idiom).await);
            let now = age();
            if (seen.len() >= 3 && now > enough) || now + (now - before) > limit {
                break;
            }
        }
        rounds = rounds.min(seen.len());
        medians.push((idiom, quantile(&mut seen, 0.5)));
    }
    let mut r = lowest(&medians, "idioms");
    r.extra += &format!(",\"rounds\":{rounds}");
    r
}

/// One byte per task; the task's cleanup adds one to it.
type Slots = &'static [AtomicU8];

fn new_slots(n: usize) -> Slots {
    Vec::leak((0..n).map(|_| AtomicU8::new(0)).collect())
}

fn check_and_clear(slots: Slots) {
    assert!(slots.iter().all(|s| s.swap(0, Relaxed) == 1), "a cleanup did not run exactly once");
}

struct Cleanup(&'static AtomicU8);

impl Drop for Cleanup {
    fn drop(&mut self) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
    }
}

static STARTED: AtomicUsize = AtomicUsize::new(0);

fn enter(slot: &'static AtomicU8) -> Cleanup {
    STARTED.fetch_add(1, Relaxed);
    Cleanup(slot)
}

async fn until_parked(n: usize) {
    while STARTED.load(Relaxed) < n {
        sleep(MS).await;
    }
    sleep(MS).await;
    assert_eq!(STARTED.swap(0, Relaxed), n);
}

// ----------------------------------------------------------- cancellation

const GROUP_IDIOMS: &[Idiom] = &["joinset-abort", "handles-abort", "token-handles", "token-senders"];

enum Group {
    Set(JoinSet<()>),
    Handles(Vec<JoinHandle<()>>),
    TokenHandles(CancellationToken, Vec<JoinHandle<()>>),
    /// Detached tasks that each hold a Sender: the channel closes when the last one ends.
    TokenSenders(CancellationToken, mpsc::Receiver<()>),
}

impl Group {
    /// One task per slot, each parked in `wait(index)`.
    fn new<F, W>(idiom: Idiom, slots: Slots, wait: W) -> Group
    where
        F: Future<Output = ()> + Send + 'static,
        W: Fn(usize) -> F + Copy + Send + Sync + 'static,
    {
        let each = 0..slots.len();
        let plain = move |i: usize| async move {
            let _cleanup = enter(&slots[i]);
            wait(i).await
        };
        let token = CancellationToken::new();
        let watching = |i: usize, held: Option<mpsc::Sender<()>>| {
            let token = token.clone();
            tokio::spawn(async move {
                let _held = held;
                let _cleanup = enter(&slots[i]);
                tokio::select! { biased; _ = token.cancelled() => {} _ = wait(i) => {} }
            })
        };
        match idiom {
            "joinset-abort" => {
                let mut set = JoinSet::new();
                each.for_each(|i| drop(set.spawn(plain(i))));
                Group::Set(set)
            }
            "handles-abort" => Group::Handles(each.map(|i| tokio::spawn(plain(i))).collect()),
            "token-handles" => Group::TokenHandles(token.clone(), each.map(|i| watching(i, None)).collect()),
            _ => {
                let (tx, rx) = mpsc::channel(1);
                each.for_each(|i| drop(watching(i, Some(tx.clone()))));
                Group::TokenSenders(token, rx)
            }
        }
    }

    async fn cancel_and_join(self) {
        let handles = match self {
            Group::Set(mut set) => return set.shutdown().await, // abort_all, then drain
            Group::Handles(handles) => {
                handles.iter().for_each(JoinHandle::abort);
                handles
            }
            Group::TokenHandles(token, handles) => {
                token.cancel();
                handles
            }
            Group::TokenSenders(token, mut rx) => {
                token.cancel();
                return assert!(rx.recv().await.is_none());
            }
        };
        // Last first, so that the joiner is woken once rather than once per task.
        for h in handles.into_iter().rev() {
            let _ = h.await;
        }
    }

    async fn timed_cancel(self, slots: Slots) -> f64 {
        assert!(slots.iter().all(|s| s.load(Relaxed) == 0), "a task ended before the cancel");
        let t = Instant::now();
        self.cancel_and_join().await;
        let took = ns(t);
        check_and_clear(slots);
        took
    }
}

async fn cancel_flat(n: usize) -> Report {
    let slots = new_slots(n);
    // Above 200,000 there is time only for the idiom that wins at 100,000.
    let all = if n > 200_000 && ONLY.get().is_none() { &["handles-abort"] } else { GROUP_IDIOMS };
    race(&chosen(all), |idiom| async move {
        let group = Group::new(idiom, slots, |_| sleep(HOUR));
        until_parked(n).await;
        group.timed_cancel(slots).await
    })
    .await
}

async fn cancel_runnable(n: usize) -> Report {
    let slots = new_slots(n);
    race(&chosen(&["abort-yield-now", "abort-self-wake"]), |idiom| async move {
        let builtin = idiom == "abort-yield-now";
        let group = Group::new("handles-abort", slots, move |_| async move {
            loop {
                if builtin { yield_now().await } else { self_wake().await }
            }
        });
        until_parked(n).await;
        group.timed_cancel(slots).await
    })
    .await
}

/// Node `id` has children 10*id+1 ..= 10*id+10. Aborting an inner node would
/// not wait for its children, so every idiom needs tokens.
fn tree_node(idiom: Idiom, slots: Slots, id: usize, token: CancellationToken) -> JoinHandle<()> {
    let first = 10 * id + 1;
    if first >= slots.len() {
        return tokio::spawn(async move {
            let _cleanup = enter(&slots[id]);
            tokio::select! { biased; _ = token.cancelled() => {} _ = sleep(HOUR) => {} }
        });
    }
    tokio::spawn(async move {
        let _cleanup = enter(&slots[id]);
        let token = if idiom == "one-token" { token } else { token.child_token() };
        let kids = &slots[first..first + 10];
        if idiom == "child-tokens-abort-leaves" && 10 * first + 1 >= slots.len() {
            let leaves = Group::new("handles-abort", kids, |_| sleep(HOUR));
            token.cancelled().await;
            leaves.cancel_and_join().await;
        } else {
            let handles: [_; 10] = std::array::from_fn(|k| tree_node(idiom, slots, first + k, token.clone()));
            for h in handles.into_iter().rev() {
                h.await.unwrap();
            }
        }
        assert!(kids.iter().all(|s| s.load(Relaxed) == 1), "a parent outran a child");
    })
}

async fn cancel_tree(leaves: usize) -> Report {
    let slots = new_slots((10 * leaves - 1) / 9);
    race(&chosen(&["child-tokens", "child-tokens-abort-leaves", "one-token"]), |idiom| async move {
        let token = CancellationToken::new();
        let root = tree_node(idiom, slots, 0, token.clone());
        until_parked(slots.len()).await;
        Group::TokenHandles(token, vec![root]).timed_cancel(slots).await
    })
    .await
}

async fn recv_byte(conn: &TcpStream) -> u8 {
    let mut buf = [0; 1];
    loop {
        conn.readable().await.unwrap();
        match conn.try_read(&mut buf) {
            Ok(1) => return buf[0],
            Err(e) if e.kind() == std::io::ErrorKind::WouldBlock => {}
            other => panic!("recv: {other:?}"),
        }
    }
}

async fn cancel_io(n: usize) -> Report {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (mut near, mut far) = (Vec::new(), Vec::new());
    for _ in 0..n {
        far.push(std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap());
        near.push(listener.accept().await.unwrap().0);
    }
    let (near, slots) = (leak(near), new_slots(n));
    let report = race(&chosen(GROUP_IDIOMS), |idiom| async move {
        let group = Group::new(idiom, slots, move |i| async move {
            recv_byte(&near[i]).await;
        });
        until_parked(n).await;
        group.timed_cancel(slots).await
    })
    .await;
    for (conn, peer) in near.iter().zip(&mut far) {
        std::io::Write::write_all(peer, &[7]).unwrap();
        assert_eq!(recv_byte(conn).await, 7, "socket unusable after the cancel");
    }
    report
}

// ------------------------------------------------------------- under load

struct Background {
    stop: &'static AtomicBool,
    tasks: Vec<JoinHandle<u64>>,
    since: Instant,
}

impl Background {
    fn start(n: usize) -> Background {
        let (stop, since) = (leak(AtomicBool::new(false)), Instant::now());
        let spinner = || async move {
            let mut turns = 0;
            while !stop.load(Relaxed) {
                let t = Instant::now();
                while t.elapsed() < Duration::from_micros(10) {}
                turns += 1;
                yield_now().await;
            }
            turns
        };
        Background { stop, since, tasks: (0..n).map(|_| tokio::spawn(spinner())).collect() }
    }

    /// Stops the tasks; says how many turns they had and how evenly.
    async fn finish(self) -> String {
        self.stop.store(true, Relaxed);
        let seconds = self.since.elapsed().as_secs_f64();
        let mut turns = Vec::new();
        for h in self.tasks {
            turns.push(h.await.unwrap());
        }
        format!(
            ",\"bg_turns_per_s\":{:.0},\"bg_turns_min\":{},\"bg_turns_max\":{}",
            turns.iter().sum::<u64>() as f64 / seconds,
            turns.iter().min().unwrap_or(&0),
            turns.iter().max().unwrap_or(&0)
        )
    }
}

/// Cancels up to `count` groups until the process is `until` s old. The sleep between
/// them varies, because a fixed one locks onto one phase of the scheduler's cycle.
async fn cancel_samples(idiom: Idiom, n: usize, count: usize, until: f64) -> (Vec<f64>, String) {
    let mut groups: Vec<_> =
        new_slots(100 * (count + 1)).chunks(100).map(|s| (Group::new(idiom, s, |_| sleep(HOUR)), s)).collect();
    until_parked(100 * groups.len()).await;
    let background = Background::start(n);
    let mut samples = Vec::new();
    while samples.len() < 2 || age() < until {
        let Some((group, slots)) = groups.pop() else { break };
        sleep(Duration::from_micros(200 + samples.len() as u64 * 1607 % 2600)).await;
        samples.push(group.timed_cancel(slots).await);
    }
    let extra = background.finish().await;
    for (group, slots) in groups {
        group.timed_cancel(slots).await;
    }
    (samples.split_off(1), extra) // the first is the warm-up
}

async fn cancel_load(n: usize, samples: usize, limit: f64) -> Report {
    let mut pilot = Vec::new();
    for idiom in chosen(GROUP_IDIOMS) {
        let (v, _) = cancel_samples(idiom, n, 10, age() + 0.06).await;
        pilot.push((idiom, v.iter().sum::<f64>() / v.len() as f64));
    }
    let best = lowest(&pilot, "pilot_means");
    let (v, extra) = cancel_samples(best.idiom, n, samples, limit).await;
    distribution(best.idiom, v, best.extra + &extra)
}

async fn deadline(n: usize) -> Report {
    let idiom = chosen(&["timeout-at"])[0];
    let background = Background::start(n);
    let warm = Instant::now() + 200 * MS;
    let end = warm + 1000 * MS;
    let waiter = |mut seed: u32| async move {
        let mut late = Vec::with_capacity(1024);
        loop {
            seed = seed.wrapping_mul(1664525).wrapping_add(1013904223);
            let now = Instant::now();
            if now >= end {
                return late;
            }
            let due = now + Duration::from_micros(1000 + (seed >> 8) as u64 % 9001);
            timeout_at(due.into(), pending::<()>()).await.unwrap_err();
            let woke = Instant::now();
            assert!(woke >= due, "a timeout fired early");
            if woke >= warm {
                late.push((woke - due).as_nanos() as f64);
            }
        }
    };
    let mut late = Vec::new();
    for h in (0..100).map(|i| tokio::spawn(waiter(i))).collect::<Vec<_>>() {
        late.extend(h.await.unwrap());
    }
    let extra = background.finish().await;
    distribution(idiom, late, if n > 0 { extra } else { String::new() })
}

// ------------------------------------------------------------- throughput

async fn spawn(n: usize) -> Report {
    let slots = new_slots(n);
    race(&chosen(&["handles", "joinset"]), |idiom| async move {
        let (mut handles, mut set) = (Vec::with_capacity(1000), JoinSet::new());
        let t = Instant::now();
        for batch in slots.chunks(1000) {
            let tasks = batch.iter().map(|s| async move { drop(Cleanup(s)) });
            if idiom == "handles" {
                handles.extend(tasks.map(tokio::spawn));
                while let Some(h) = handles.pop() {
                    h.await.unwrap();
                }
            } else {
                tasks.for_each(|task| drop(set.spawn(task)));
                while set.join_next().await.is_some() {}
            }
        }
        let took = ns(t);
        check_and_clear(slots);
        took / n as f64
    })
    .await
}

fn skynet_node(base: u64, size: u64) -> JoinHandle<u64> {
    if size == 1 {
        return tokio::spawn(async move { base });
    }
    tokio::spawn(async move {
        let kids: [_; 10] = std::array::from_fn(|k| skynet_node(base + k as u64 * (size / 10), size / 10));
        let mut sum = 0;
        for h in kids {
            sum += h.await.unwrap();
        }
        sum
    })
}

async fn skynet(n: u64) -> Report {
    race(&chosen(&["handles"]), |_| async move {
        let t = Instant::now();
        assert_eq!(skynet_node(0, n).await.unwrap(), n * (n - 1) / 2);
        ns(t)
    })
    .await
}

fn fib_task(n: u64) -> JoinHandle<u64> {
    tokio::spawn(fib_call(n))
}

fn fib_boxed(n: u64) -> Pin<Box<dyn Future<Output = u64> + Send>> {
    Box::pin(fib_call(n))
}

async fn fib_call(n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let forked = fib_task(n - 1);
    fib_boxed(n - 2).await + forked.await.unwrap()
}

async fn fib(n: u64) -> Report {
    let want = (0..n).fold((0, 1), |(a, b), _| (b, a + b)).0;
    race(&chosen(&["handles"]), |_| async move {
        let t = Instant::now();
        assert_eq!(fib_call(n).await, want);
        ns(t)
    })
    .await
}

/// Requeues at once; Tokio's own yield_now waits for the driver to be polled.
async fn self_wake() {
    let mut woken = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut woken, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

async fn yields(n: usize) -> Report {
    race(&chosen(&["yield-now", "self-wake"]), |idiom| async move {
        let (total, builtin) = (leak(AtomicU64::new(0)), idiom == "yield-now");
        let task = || async move {
            let mut done = 0;
            while done < 1000 {
                if builtin { yield_now().await } else { self_wake().await }
                done += 1;
            }
            total.fetch_add(done, Relaxed);
        };
        let t = Instant::now();
        for h in (0..n).map(|_| tokio::spawn(task())).collect::<Vec<_>>() {
            h.await.unwrap();
        }
        assert_eq!(total.load(Relaxed), 1000 * n as u64);
        ns(t) / (1000 * n) as f64
    })
    .await
}

async fn receive<const TIMED: bool>(rx: &mut mpsc::Receiver<u64>) -> u64 {
    if TIMED { timeout(TEN_S, rx.recv()).await.unwrap() } else { rx.recv().await }.unwrap()
}

async fn pingpong<const TIMED: bool>(n: u64) -> Report {
    race(&chosen(&["mpsc"]), |_| async move {
        let ((ping, mut pinged), (pong, mut ponged)) = (mpsc::channel(1), mpsc::channel(1));
        let t = Instant::now();
        let echo = tokio::spawn(async move {
            for _ in 0..n {
                pong.send(receive::<TIMED>(&mut pinged).await + 1).await.unwrap();
            }
        });
        let mut ball = 0;
        for _ in 0..n {
            ping.send(ball).await.unwrap();
            ball = receive::<TIMED>(&mut ponged).await;
        }
        echo.await.unwrap();
        assert_eq!(ball, n);
        ns(t) / n as f64
    })
    .await
}

async fn timed_pingpong(n: u64) -> Report {
    // The other timers are due 8..58 s from now, on both sides of the fresh ones.
    let slots = new_slots(100_000);
    let others = Group::new("handles-abort", slots, |i| sleep(8000 * MS + MS * i as u32 / 2));
    until_parked(slots.len()).await;
    let report = pingpong::<true>(n).await;
    others.timed_cancel(slots).await;
    report
}

async fn channel(n: u64) -> Report {
    race(&chosen(&["mpsc"]), |_| async move {
        let (tx, mut rx) = mpsc::channel(1024);
        let t = Instant::now();
        for p in 0..4 {
            let tx = tx.clone();
            tokio::spawn(async move {
                for item in (p..n).step_by(4) {
                    tx.send(item).await.unwrap();
                }
            });
        }
        drop(tx);
        let mut sum = 0;
        while let Some(item) = rx.recv().await {
            sum += item;
        }
        assert_eq!(sum, n * (n - 1) / 2);
        ns(t) / n as f64
    })
    .await
}

// --------------------------------------------------------- memory and http

fn resident() -> f64 {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: f64 = statm.split(' ').nth(1).unwrap().parse().unwrap();
    pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as f64
}

/// One round: freed memory stays resident. Bare handles are the smallest group.
async fn memory(n: usize) -> Report {
    let idiom = if ONLY.get().is_some() { chosen(GROUP_IDIOMS)[0] } else { "handles-abort" };
    let slots = new_slots(n);
    let before = resident();
    let group = Group::new(idiom, slots, |_| sleep(HOUR));
    until_parked(n).await;
    let value = (resident() - before) / n as f64;
    group.timed_cancel(slots).await;
    Report { value, idiom, extra: String::new() }
}

const RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\nContent-Type: text/plain\r\n\r\nHello, World!";

async fn serve(mut conn: TcpStream) -> std::io::Result<()> {
    conn.set_nodelay(true)?;
    let (mut buf, mut len) = ([0; 4096], 0);
    while len < buf.len() {
        match timeout(TEN_S, conn.read(&mut buf[len..])).await?? {
            0 => break,
            got => len += got,
        }
        while let Some(at) = buf[..len].windows(4).position(|w| w == b"\r\n\r\n") {
            conn.write_all(RESPONSE).await?;
            buf.copy_within(at + 4..len, 0);
            len -= at + 4;
        }
    }
    Ok(())
}

async fn http(port: u16) -> Report {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], port).into()).unwrap();
    let listener = socket.listen(4096).unwrap();
    loop {
        tokio::spawn(serve(listener.accept().await.unwrap().0));
    }
}

// -------------------------------------------------------------------- main

fn usage(why: &str) -> ! {
    eprintln!(
        "{why}\nusage: tokio WORKLOAD [--workers W] [--n N] [--idiom NAME] [--port P]\n\
         \x20            [--samples K] [--flavor multi|current] [--event-interval K]\n\
         \x20            [--global-queue-interval K] [--time 800ms] [--load NAME]"
    );
    std::process::exit(2)
}

fn number<T: std::str::FromStr>(s: &str) -> T {
    s.parse().unwrap_or_else(|_| usage(&format!("bad number: {s}")))
}

fn main() {
    START.set(Instant::now()).unwrap();
    let mut args = std::env::args().skip(1);
    let workload: &'static str = leak(args.next().unwrap_or_else(|| usage("no workload")));
    let mut n: usize = match workload {
        "cancel-flat" | "cancel-runnable" => 10_000,
        "cancel-tree" | "pingpong" | "timeout" => 100_000,
        "cancel-load" | "deadline-load" | "yield" => 1000,
        "cancel-io" => 4000,
        "spawn" | "skynet" | "channel" | "memory" => 1_000_000,
        "fib" => 30,
        "cancel-matrix" | "deadline-idle" | "http" => 0,
        _ => usage("unknown workload"),
    };
    let mut workers = std::thread::available_parallelism().unwrap().get();
    let (mut port, mut samples, mut current) = (8080, None, false);
    // Stock Tokio leaves tasks that overflow a worker's 256-entry queue waiting for
    // 100 ms and more under load, so the load workloads get the tuning an expert would
    // apply; 0 means stock. 1 is best on 1.24, but never finished on 1.53: pass 2 there.
    let mut global_interval = if workload.ends_with("-load") || workload == "cancel-matrix" { 1 } else { 0 };
    let (mut event_interval, mut load) = (0, "idle");
    while let Some(flag) = args.next() {
        let v = args.next().unwrap_or_else(|| usage("missing value"));
        match flag.as_str() {
            "--workers" => workers = number(&v),
            "--n" => n = number(&v),
            "--time" => LASTS_MS.store(number(v.trim_end_matches("ms")), Relaxed),
            "--port" => port = number(&v),
            "--samples" => samples = Some(number(&v)),
            "--load" => load = leak(v),
            "--idiom" => drop(ONLY.set(v)),
            "--flavor" if v == "multi" || v == "current" => current = v == "current",
            "--global-queue-interval" => global_interval = number(&v),
            "--event-interval" => event_interval = number(&v),
            _ => usage(&format!("bad option: {flag} {v}")),
        }
    }
    if workers == 0 || (current && workers != 1) || samples == Some(0) {
        usage("--workers and --samples must be positive; --flavor current needs --workers 1");
    }
    match workload {
        "deadline-idle" | "http" => n = 0,
        "cancel-matrix" if current => usage("cancel-matrix needs --flavor multi"),
        // Finished jobs keep the global queue full, and an interval of 1 then starves the others.
        "cancel-matrix" if load == "blocking" && global_interval == 1 => global_interval = 0,
        "cancel-matrix" => {}
        _ if n == 0 => usage("--n must be positive"),
        "cancel-tree" | "skynet" if 10usize.pow(n.ilog10()) != n => usage("--n must be a power of 10"),
        _ => {}
    }
    unsafe {
        let mut files = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut files);
        files.rlim_cur = files.rlim_max;
        libc::setrlimit(libc::RLIMIT_NOFILE, &files);
    }

    use tokio::runtime::Builder;
    let mut builder = if current { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    if event_interval > 0 {
        builder.event_interval(event_interval);
    }
    if global_interval > 0 {
        builder.global_queue_interval(global_interval);
    }
    let runtime = builder.worker_threads(workers).max_blocking_threads(64).enable_all().build().unwrap();
    let controller = async move {
        match workload {
            "cancel-flat" => cancel_flat(n).await,
            "cancel-runnable" => cancel_runnable(n).await,
            "cancel-tree" => cancel_tree(n).await,
            "cancel-load" => cancel_load(n, samples.unwrap_or(200), samples.map_or(4.9, |_| 50.0)).await,
            "cancel-io" => cancel_io(n).await,
            "deadline-load" | "deadline-idle" => deadline(n).await,
            "spawn" => spawn(n).await,
            "skynet" => skynet(n as u64).await,
            "fib" => fib(n as u64).await,
            "yield" => yields(n).await,
            "pingpong" => pingpong::<false>(n as u64).await,
            "timeout" => timed_pingpong(n as u64).await,
            "channel" => channel(n as u64).await,
            "memory" => memory(n).await,
            _ => http(port).await,
        }
    };
    let Report { value, idiom, extra } = match workload {
        "cancel-matrix" => matrix::cancel_matrix(&runtime, load, n, samples.unwrap_or(200), workers),
        _ => runtime.block_on(runtime.spawn(controller)).unwrap(),
    };
    let peer = if current { "tokio-current" } else { "tokio" };
    let unit = if workload == "memory" { "bytes" } else { "ns" };
    println!(
        "{{\"peer\":\"{peer}\",\"workload\":\"{workload}\",\"workers\":{workers},\"n\":{n},\
         \"unit\":\"{unit}\",\"value\":{value:.1},\"idiom\":\"{idiom}\"{extra}}}"
    );
    std::process::exit(0)
}
