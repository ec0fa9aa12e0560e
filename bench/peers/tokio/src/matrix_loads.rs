//! The loads of cancel-matrix, which run until the process exits. Tokio has no serial group,
//! and beside long turns it is too slow to gather the crowd of mass-long.

use super::*;
use tokio::net::UnixStream;

const SHORT_TURN: Duration = Duration::from_micros(10);
const LONG_TURN: Duration = Duration::from_millis(10);

pub static STEPS: AtomicU64 = AtomicU64::new(0);

fn step() {
    STEPS.fetch_add(1, Relaxed);
}

fn spin(turn: Duration) {
    let t = Instant::now();
    while t.elapsed() < turn {}
}

fn compute(turn: Duration) {
    spin(turn);
    step();
}

/// `n` is the size that --n gives, or 0. Returns whether there is a load that counts steps.
pub fn start(load: &str, n: usize, workers: usize) -> bool {
    fn copies<F: Future<Output = ()> + Send + 'static>(count: usize, task: impl Fn() -> F) {
        (0..count).for_each(|_| drop(tokio::spawn(task())));
    }
    let size = |usual| if n > 0 { n } else { usual };
    match load {
        "idle" | "neighbour" => return false, // belay-bench starts the neighbour.
        "yield" => copies(size(1000), || yielder(SHORT_TURN)),
        "sockets" => copies(size(1000), socket_user),
        "timeouts" => copies(size(10_000), timer_user),
        "spawn" => copies(size(16), spawner),
        "bulk" => copies(size(8), bulk_user),
        "backlog" => copies(size(4000), backlog),
        "blocking" => copies(size(2000), pool_user),
        "mass-cancel" => copies(1, || mass_cancel(size(1_000_000))),
        "broadcast" => copies(1, || broadcast(size(1_000_000))),
        "drain" => copies(1, || drain(size(9000))),
        "burst" => copies(size(4), burster),
        "long-turns" => copies(2 * workers, || yielder(LONG_TURN)),
        _ => {
            println!("{{\"peer\":\"tokio\",\"unsupported\":true}}");
            std::process::exit(0)
        }
    }
    true
}

async fn yielder(turn: Duration) {
    loop {
        compute(turn);
        yield_now().await;
    }
}

async fn socket_user() {
    let (mut input, mut output) = UnixStream::pair().unwrap();
    let mut buffer = [0; 2]; // A short read tells Tokio that the socket is empty.
    loop {
        output.write_u8(0).await.unwrap();
        assert_eq!(input.read(&mut buffer).await.unwrap(), 1);
        compute(SHORT_TURN);
    }
}

async fn backlog() {
    let talk = |mut stream: UnixStream| async move {
        loop {
            stream.write_u8(0).await.unwrap();
            stream.read_u8().await.unwrap();
            compute(2 * SHORT_TURN);
        }
    };
    let (one, other) = UnixStream::pair().unwrap();
    tokio::spawn(talk(one));
    talk(other).await
}

async fn timer_user() {
    loop {
        timeout(MS, pending::<()>()).await.unwrap_err();
        compute(SHORT_TURN);
    }
}

async fn burster() {
    for turn in (0..1020).cycle() {
        if turn >= 1000 {
            compute(MS);
        }
        yield_now().await;
    }
}

fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

async fn pool_user() {
    let job = || {
        let end = thread_cpu_time() + MS;
        while thread_cpu_time() < end {
            spin(SHORT_TURN);
        }
        step();
    };
    loop {
        spin(SHORT_TURN);
        tokio::task::spawn_blocking(job).await.unwrap();
    }
}

async fn join_all(handles: Vec<JoinHandle<()>>) {
    for handle in handles.into_iter().rev() {
        let _ = handle.await;
    }
}

async fn spawner() {
    loop {
        join_all((0..1000).map(|_| tokio::spawn(async { step() })).collect()).await;
    }
}

async fn connect(listener: &TcpListener) -> (TcpStream, TcpStream) {
    let far = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    far.set_nodelay(true).unwrap();
    (listener.accept().await.unwrap().0, far)
}

async fn bulk_user() {
    let (mut near, mut far) = connect(&TcpListener::bind("127.0.0.1:0").await.unwrap()).await;
    let (output, mut input) = (vec![0; 1 << 20], vec![0; 1 << 20]);
    loop {
        tokio::try_join!(far.write_all(&output), near.read_exact(&mut input)).unwrap();
        step();
    }
}

struct StepOnDrop;

impl Drop for StepOnDrop {
    fn drop(&mut self) {
        step();
    }
}

fn member(wait: impl Future + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(async move {
        let _step = StepOnDrop;
        STARTED.fetch_add(1, Relaxed);
        let _ = timeout(HOUR, wait).await;
    })
}

/// Calls `body` `count` times, in short turns.
async fn in_turns(count: usize, mut body: impl FnMut(usize)) {
    let mut began = Instant::now();
    for i in 0..count {
        body(i);
        if began.elapsed() > SHORT_TURN {
            yield_now().await;
            began = Instant::now();
        }
    }
}

async fn gather(crowd: usize, member: impl Fn() -> JoinHandle<()>) -> Vec<JoinHandle<()>> {
    let mut handles = Vec::with_capacity(crowd);
    in_turns(crowd, |_| handles.push(member())).await;
    until_parked(crowd).await;
    handles
}

/// In turns, so that a large cancel does not keep the worker from a small one.
async fn abort_all(handles: Vec<JoinHandle<()>>) {
    in_turns(handles.len(), |i| handles[i].abort()).await;
    join_all(handles).await;
}

async fn mass_cancel(crowd: usize) {
    loop {
        abort_all(gather(crowd, || member(pending::<()>())).await).await;
    }
}

async fn broadcast(crowd: usize) {
    let event = leak(tokio::sync::Semaphore::new(0));
    loop {
        let handles = gather(crowd, || member(async { event.acquire().await.unwrap().forget() })).await;
        event.add_permits(crowd);
        join_all(handles).await;
    }
}

async fn drain(crowd: usize) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    loop {
        let mut handles = Vec::new();
        while handles.len() < crowd {
            let (near, far) = connect(&listener).await;
            far.set_linger(Some(Duration::ZERO)).unwrap();
            handles.extend([near, far].map(|mut end| member(async move { end.read_u8().await })));
        }
        until_parked(handles.len()).await;
        abort_all(handles).await;
    }
}
