// The workloads of belay-bench in Go. docs/benchmarks.md defines them.
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// ---------------------------------------------------------------- harness

var (
	start = time.Now()
	only  string
	lasts time.Duration
)

// clock reads the monotonic clock alone; time.Now reads two clocks.
func clock() time.Duration           { return time.Since(start) }
func age() float64                   { return clock().Seconds() }
func ns(since time.Duration) float64 { return float64(clock() - since) }

func check(ok bool, what string) {
	if !ok {
		fmt.Fprintln(os.Stderr, "check failed:", what)
		os.Exit(1)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		check(false, err.Error())
	}
	return v
}

// chosen gives the idioms to try: all of them, or the one named by --idiom.
func chosen(all ...string) []string {
	if only == "" {
		return all
	}
	if !slices.Contains(all, only) {
		usage("idioms here: " + strings.Join(all, " "))
	}
	return []string{only}
}

// quantile is nearest-rank.
func quantile(v []float64, q float64) float64 {
	slices.Sort(v)
	return v[max(int(math.Ceil(q*float64(len(v)))), 1)-1]
}

type report struct {
	value        float64
	idiom, extra string
}

func lowest(idioms []string, scores []float64, key string) report {
	var all []string
	for k, idiom := range idioms {
		all = append(all, fmt.Sprintf("%q:%.1f", idiom, scores[k]))
	}
	k := slices.Index(scores, slices.Min(scores))
	return report{scores[k], idioms[k], fmt.Sprintf(",%q:{%s}", key, strings.Join(all, ","))}
}

func distribution(idiom string, v []float64, extra string) report {
	extra += fmt.Sprintf(`,"p50":%.0f,"p75":%.0f,"p90":%.0f,"p95":%.0f,"p99":%.0f,"p999":%.0f,"max":%.0f,"samples":%d`,
		quantile(v, .5), quantile(v, .75), quantile(v, .9), quantile(v, .95),
		quantile(v, .99), quantile(v, .999), quantile(v, 1), len(v))
	return report{quantile(v, .99), idiom, extra}
}

// race gives each idiom in turn a warm-up round and then at least 3 rounds and its share
// of --time, unless that would overrun its share of the 5 s. Lowest median wins.
func race(idioms []string, round func(idiom string) float64) report {
	var medians []float64
	rounds := math.MaxInt
	for k, idiom := range idioms {
		limit := age() + (4.6-age())/float64(len(idioms)-k)
		round(idiom)
		var seen []float64
		for enough := age() + lasts.Seconds()/float64(len(idioms)); ; {
			before := age()
			seen = append(seen, round(idiom))
			if now := age(); len(seen) >= 3 && now > enough || now+(now-before) > limit {
				break
			}
		}
		rounds = min(rounds, len(seen))
		medians = append(medians, quantile(seen, .5))
	}
	r := lowest(idioms, medians, "idioms")
	r.extra += fmt.Sprintf(`,"rounds":%d`, rounds)
	return r
}

// A slot is one byte per task; the task's cleanup adds one to it.
func mark(slot *byte) { *slot++ }

func allAre(slots []byte, v byte) bool { return bytes.Count(slots, []byte{v}) == len(slots) }

func checkAndClear(slots []byte) {
	check(allAre(slots, 1), "a cleanup did not run exactly once")
	clear(slots)
}

var started atomic.Int64

func untilParked(n int) {
	for started.Load() < int64(n) {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(time.Millisecond)
	check(started.Swap(0) == int64(n), "too many tasks started")
}

// ----------------------------------------------------------- cancellation

// time.Sleep cannot be cancelled; these are the two ways to write a sleep that can.
var sleepIdioms = []string{"select-timer", "child-context"}

func sleep(ctx context.Context, idiom string) {
	if idiom == "child-context" {
		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		<-ctx.Done()
		cancel()
		return
	}
	select { // since Go 1.23 an abandoned timer needs no Stop
	case <-ctx.Done():
	case <-time.After(time.Hour):
	}
}

type group struct {
	cancel func()
	wg     sync.WaitGroup
	slots  []byte
}

// newGroup starts one task per slot, each parked in wait.
func newGroup(slots []byte, wait func(ctx context.Context, i int)) *group {
	ctx, cancel := context.WithCancel(context.Background())
	g := &group{cancel: cancel, slots: slots}
	g.wg.Add(len(slots))
	for i := range slots {
		go func() {
			defer g.wg.Done()
			defer mark(&g.slots[i])
			started.Add(1)
			wait(ctx, i)
		}()
	}
	return g
}

func sleepers(idiom string, slots []byte) *group {
	return newGroup(slots, func(ctx context.Context, _ int) { sleep(ctx, idiom) })
}

func (g *group) timedCancel() float64 {
	check(allAre(g.slots, 0), "a task ended before the cancel")
	t := clock()
	g.cancel()
	g.wg.Wait()
	took := ns(t)
	checkAndClear(g.slots)
	return took
}

// The cancel-* workloads run with the collector off and collect between rounds.
func collect(n int) {
	if n <= 200_000 { // above that there are too few rounds to need it
		runtime.GC()
	}
}

func cancelFlat(n int) report {
	slots := make([]byte, n)
	idioms := chosen(sleepIdioms...)
	if n > 200_000 { // time only for the idiom that wins at 100,000
		idioms = idioms[:1]
	}
	return race(idioms, func(idiom string) float64 {
		collect(n)
		g := sleepers(idiom, slots)
		untilParked(n)
		return g.timedCancel()
	})
}

func cancelRunnable(n int) report {
	slots := make([]byte, n)
	return race(chosen("gosched"), func(string) float64 {
		collect(n)
		g := newGroup(slots, func(ctx context.Context, _ int) {
			for ctx.Err() == nil {
				runtime.Gosched()
			}
		})
		untilParked(n)
		return g.timedCancel()
	})
}

// Node id has children 10*id+1 .. 10*id+10.
func treeNode(ctx context.Context, nested bool, slots []byte, id int, parent *sync.WaitGroup) {
	defer parent.Done()
	defer mark(&slots[id])
	started.Add(1)
	first := 10*id + 1
	if first >= len(slots) {
		sleep(ctx, "select-timer")
		return
	}
	if nested {
		var cancel func()
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
	}
	var wg sync.WaitGroup
	wg.Add(10)
	for k := range 10 {
		go treeNode(ctx, nested, slots, first+k, &wg)
	}
	wg.Wait()
	check(allAre(slots[first:first+10], 1), "a parent outran a child")
}

func cancelTree(leaves int) report {
	slots := make([]byte, (10*leaves-1)/9)
	return race(chosen("child-contexts", "one-context"), func(idiom string) float64 {
		collect(leaves)
		ctx, cancel := context.WithCancel(context.Background())
		g := &group{cancel: cancel, slots: slots}
		g.wg.Add(1)
		go treeNode(ctx, idiom == "child-contexts", slots, 0, &g.wg)
		untilParked(len(slots))
		return g.timedCancel()
	})
}

// A context does not interrupt Read; a deadline in the past does. "after-func"
// has each task arrange that; in "deadline-sweep" the canceller knows every socket.
func cancelIO(n int) report {
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	near, far := make([]net.Conn, n), make([]net.Conn, n)
	for i := range n {
		far[i] = must(net.Dial("tcp4", listener.Addr().String()))
		near[i] = must(listener.Accept())
	}
	slots, bufs, past := make([]byte, n), make([]byte, n), start.Add(-time.Hour)
	setAll := func(t time.Time) {
		for _, c := range near {
			c.SetReadDeadline(t)
		}
	}
	r := race(chosen("after-func", "deadline-sweep"), func(idiom string) float64 {
		collect(n)
		defer setAll(time.Time{})
		g := newGroup(slots, func(ctx context.Context, i int) {
			if idiom == "after-func" {
				defer context.AfterFunc(ctx, func() { near[i].SetReadDeadline(past) })()
			}
			_, err := near[i].Read(bufs[i : i+1])
			check(errors.Is(err, os.ErrDeadlineExceeded), "Read ended for another reason")
		})
		if idiom == "deadline-sweep" {
			g.cancel = func() { setAll(past) }
		}
		untilParked(n)
		return g.timedCancel()
	})
	for i := range n {
		must(far[i].Write([]byte{7}))
		must(near[i].Read(bufs[i : i+1]))
	}
	check(allAre(bufs, 7), "socket unusable after the cancel")
	return r
}

// ------------------------------------------------------------- under load

// background starts n spinners. finish stops them and says how many turns they had and how evenly.
func background(n int) (finish func() string) {
	var stop atomic.Bool
	var wg sync.WaitGroup
	turns, since := make([]int, n), age()
	for i := range n {
		wg.Go(func() {
			mine := 0
			for ; !stop.Load(); mine++ {
				spin(shortTurn)
				runtime.Gosched()
			}
			turns[i] = mine
		})
	}
	return func() string {
		stop.Store(true)
		seconds, sum := age()-since, 0
		wg.Wait()
		if n == 0 {
			return ""
		}
		for _, t := range turns {
			sum += t
		}
		return fmt.Sprintf(`,"bg_turns_per_s":%.0f,"bg_turns_min":%d,"bg_turns_max":%d`,
			float64(sum)/seconds, slices.Min(turns), slices.Max(turns))
	}
}

// cancelSamples cancels up to count groups until the process is `until` s old. The sleep
// between them varies, because a fixed one locks onto one phase of the scheduler's cycle.
func cancelSamples(idiom string, n, count int, until float64) ([]float64, string) {
	groups := make([]*group, count+1)
	for k := range groups {
		groups[k] = sleepers(idiom, make([]byte, 100))
	}
	untilParked(100 * len(groups))
	finish := background(n)
	var samples []float64
	for len(groups) > 0 && (len(samples) < 2 || age() < until) {
		time.Sleep(time.Duration(200+len(samples)*1607%2600) * time.Microsecond)
		samples = append(samples, groups[len(groups)-1].timedCancel())
		groups = groups[:len(groups)-1]
	}
	extra := finish()
	for _, g := range groups {
		g.timedCancel()
	}
	return samples[1:], extra // the first is the warm-up
}

func cancelLoad(n, samples int, limit float64) report {
	idioms := chosen(sleepIdioms...)
	means := make([]float64, len(idioms))
	for k, idiom := range idioms {
		v, _ := cancelSamples(idiom, n, 10, age()+0.15)
		for _, x := range v {
			means[k] += x / float64(len(v))
		}
	}
	best := lowest(idioms, means, "pilot_means")
	v, extra := cancelSamples(best.idiom, n, samples, limit)
	return distribution(best.idiom, v, best.extra+extra)
}

func lateness(idiom string, n int) report {
	finish := background(n)
	warm := clock() + 200*time.Millisecond
	end := warm + time.Second
	late := make([][]float64, 100)
	var wg sync.WaitGroup
	for i := range late {
		wg.Go(func() {
			never := make(chan struct{})
			timer := time.NewTimer(time.Hour)
			mine := make([]float64, 0, 1024)
			for seed := uint32(i); clock() < end; {
				seed = seed*1664525 + 1013904223
				wait := time.Duration(1000+(seed>>8)%9001) * time.Microsecond
				due := clock() + wait
				if idiom == "context" {
					ctx, cancel := context.WithTimeout(context.Background(), wait)
					select {
					case <-never:
					case <-ctx.Done():
					}
					cancel()
				} else {
					timer.Reset(wait)
					select {
					case <-never:
					case <-timer.C:
					}
				}
				woke := clock()
				check(woke >= due, "a timeout fired early")
				if woke >= warm {
					mine = append(mine, float64(woke-due))
				}
			}
			late[i] = mine
		})
	}
	wg.Wait()
	return distribution(idiom, slices.Concat(late...), finish())
}

func deadline(n int) report {
	idioms := chosen("timer", "context")
	var reports []report
	var p99s []float64
	for k, idiom := range idioms {
		reports = append(reports, lateness(idiom, n))
		p99s = append(p99s, reports[k].value)
	}
	best := lowest(idioms, p99s, "idioms")
	best.extra += reports[slices.Index(idioms, best.idiom)].extra
	return best
}

// ------------------------------------------------------------- throughput

func spawn(n int) report {
	slots := make([]byte, n)
	return race(chosen("waitgroup"), func(string) float64 {
		var wg sync.WaitGroup
		t := clock()
		for batch := range slices.Chunk(slots, 1000) {
			wg.Add(len(batch))
			for i := range batch {
				slot := &batch[i]
				go func() { mark(slot); wg.Done() }()
			}
			wg.Wait()
		}
		took := ns(t)
		checkAndClear(slots)
		return took / float64(n)
	})
}

func skynetWait(base, size int) (sum int) {
	if size == 1 {
		return base
	}
	var join struct {
		sync.WaitGroup
		parts [10]int
	}
	join.Add(10)
	for k := range 10 {
		go func() { join.parts[k] = skynetWait(base+k*(size/10), size/10); join.Done() }()
	}
	join.Wait()
	for _, part := range join.parts {
		sum += part
	}
	return sum
}

func skynetChan(base, size int) (sum int) {
	if size == 1 {
		return base
	}
	parts := make(chan int, 10)
	for k := range 10 {
		go func() { parts <- skynetChan(base+k*(size/10), size/10) }()
	}
	for range 10 {
		sum += <-parts
	}
	return sum
}

func skynet(n int) report {
	ways := map[string]func(int, int) int{"waitgroup": skynetWait, "channel": skynetChan}
	// Time for only one: "channel" was slower in every run, and needs --idiom.
	return race(chosen("waitgroup", "channel")[:1], func(idiom string) float64 {
		t := clock()
		check(ways[idiom](0, n) == n*(n-1)/2, "skynet sum")
		return ns(t)
	})
}

func fibWait(n int) int {
	if n < 2 {
		return n
	}
	var join struct {
		sync.WaitGroup
		x int
	}
	join.Add(1)
	go func() { join.x = fibWait(n - 1); join.Done() }()
	y := fibWait(n - 2)
	join.Wait()
	return join.x + y
}

func fib(n int) report {
	want, next := 0, 1
	for range n {
		want, next = next, want+next
	}
	return race(chosen("waitgroup"), func(string) float64 {
		t := clock()
		check(fibWait(n) == want, "fib value")
		return ns(t)
	})
}

func yields(n int) report {
	return race(chosen("gosched"), func(string) float64 {
		var wg sync.WaitGroup
		var total atomic.Int64
		t := clock()
		for range n {
			wg.Go(func() {
				done := int64(0)
				for ; done < 1000; done++ {
					runtime.Gosched()
				}
				total.Add(done)
			})
		}
		wg.Wait()
		check(total.Load() == 1000*int64(n), "yield count")
		return ns(t) / float64(1000*n)
	})
}

func plainRally(n int) float64 {
	ping, pong, ball := make(chan int, 1), make(chan int, 1), 0
	t := clock()
	go func() {
		for range n {
			pong <- <-ping + 1
		}
	}()
	for range n {
		ping <- ball
		ball = <-pong
	}
	check(ball == n, "pingpong count")
	return ns(t) / float64(n)
}

// timedReceiver returns a receive from c under a fresh 10 s timeout.
func timedReceiver(idiom string, c chan int) func() int {
	const limit = 10 * time.Second
	if idiom == "context" {
		return func() (v int) {
			ctx, cancel := context.WithTimeout(context.Background(), limit)
			select {
			case v = <-c:
			case <-ctx.Done():
				check(false, "the timeout fired")
			}
			cancel()
			return v
		}
	}
	timer := time.NewTimer(limit)
	return func() (v int) {
		timer.Reset(limit)
		select {
		case v = <-c:
		case <-timer.C:
			check(false, "the timeout fired")
		}
		return v
	}
}

func timedPingpong(n int) report {
	// The other timers are due 8..58 s from now, on both sides of the fresh ones.
	for i := range 100_000 {
		time.AfterFunc(8*time.Second+time.Duration(i)*time.Millisecond/2, func() { check(false, "another timer fired") })
	}
	return race(chosen("timer-reset", "context"), func(idiom string) float64 {
		ping, pong, ball := make(chan int, 1), make(chan int, 1), 0
		pinged, ponged := timedReceiver(idiom, ping), timedReceiver(idiom, pong)
		t := clock()
		go func() {
			for range n {
				pong <- pinged() + 1
			}
		}()
		for range n {
			ping <- ball
			ball = ponged()
		}
		check(ball == n, "pingpong count")
		return ns(t) / float64(n)
	})
}

func channel(n int) report {
	return race(chosen("chan"), func(string) float64 {
		c, sum := make(chan int, 1024), 0
		t := clock()
		for p := range 4 {
			go func() {
				for item := p; item < n; item += 4 {
					c <- item
				}
			}()
		}
		for range n {
			sum += <-c
		}
		check(sum == n*(n-1)/2, "channel sum")
		return ns(t) / float64(n)
	})
}

// --------------------------------------------------------- memory and http

func resident() float64 {
	pages := strings.Fields(string(must(os.ReadFile("/proc/self/statm"))))[1]
	return must(strconv.ParseFloat(pages, 64)) * float64(os.Getpagesize())
}

// memory makes one round: freed memory stays resident.
func memory(n int) report {
	idiom, slots := chosen(sleepIdioms...)[0], make([]byte, n)
	before := resident()
	g := sleepers(idiom, slots)
	untilParked(n)
	value := (resident() - before) / float64(n)
	g.timedCancel()
	return report{value, idiom, ""}
}

var response = []byte("HTTP/1.1 200 OK\r\nContent-Length: 13\r\nContent-Type: text/plain\r\n\r\nHello, World!")

func serve(conn net.Conn) { // TCP_NODELAY is Go's default
	defer conn.Close()
	buf, have := make([]byte, 4096), 0
	for have < len(buf) {
		conn.SetReadDeadline(time.Now().Add(10 * time.Second))
		got, err := conn.Read(buf[have:])
		if err != nil {
			return
		}
		for have += got; ; {
			at := bytes.Index(buf[:have], []byte("\r\n\r\n"))
			if at < 0 {
				break
			}
			if _, err := conn.Write(response); err != nil {
				return
			}
			have = copy(buf, buf[at+4:have])
		}
	}
}

func http(port int) report {
	listener := must(net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(port)))
	for {
		go serve(must(listener.Accept()))
	}
}

// -------------------------------------------------------------------- main

func usage(why string) {
	fmt.Fprintln(os.Stderr, why+"\nusage: go WORKLOAD [--workers W] [--n N] [--idiom NAME] [--port P] [--samples K] [--load NAME] [--time 800ms]")
	os.Exit(2)
}

func main() {
	var workers, n, port, samples int
	var load string
	workloads := map[string]struct {
		n   int
		run func(n int) report
	}{
		"cancel-flat":     {10_000, cancelFlat},
		"cancel-runnable": {10_000, cancelRunnable},
		"cancel-tree":     {100_000, cancelTree},
		"cancel-load": {1000, func(n int) report {
			if samples > 0 {
				return cancelLoad(n, samples, 50)
			}
			return cancelLoad(n, 200, 4.6)
		}},
		"cancel-matrix":  {0, func(n int) report { return cancelMatrix(load, n, cmp.Or(samples, 200)) }},
		"matrix-clients": {0, func(int) report { return matrixClients(port, samples) }},
		"cancel-io":      {4000, cancelIO},
		"deadline-load":  {1000, deadline},
		"deadline-idle":  {0, deadline},
		"spawn":          {1_000_000, spawn},
		"skynet":         {1_000_000, skynet},
		"fib":            {30, fib},
		"yield":          {1000, yields},
		"pingpong": {100_000, func(n int) report {
			return race(chosen("chan"), func(string) float64 { return plainRally(n) })
		}},
		"timeout": {100_000, timedPingpong},
		"channel": {1_000_000, channel},
		"memory":  {1_000_000, memory},
		"http":    {0, func(int) report { return http(port) }},
	}
	if len(os.Args) < 2 || workloads[os.Args[1]].run == nil {
		usage("missing or unknown workload")
	}
	name := os.Args[1]
	w := workloads[name]
	flag.IntVar(&workers, "workers", runtime.NumCPU(), "GOMAXPROCS")
	flag.IntVar(&n, "n", w.n, "size")
	flag.IntVar(&port, "port", 8080, "http: port on 127.0.0.1")
	flag.IntVar(&samples, "samples", 0, "cancel-load: take this many samples, for up to 50 s")
	flag.DurationVar(&lasts, "time", 800*time.Millisecond, "how long to repeat the rounds")
	flag.StringVar(&load, "load", "idle", "cancel-matrix: the row")
	flag.StringVar(&only, "idiom", "", "run only this idiom")
	flag.CommandLine.Parse(os.Args[2:])
	switch {
	case flag.NArg() > 0:
		usage("bad option: " + flag.Arg(0))
	case workers < 1 || w.n > 0 && n < 1:
		usage("--workers and --n must be positive")
	case w.n == 0 && name != "cancel-matrix":
		n = 0
	case (name == "cancel-tree" || name == "skynet") && strings.TrimRight(strconv.Itoa(n), "0") != "1":
		usage("--n must be a power of 10")
	}
	runtime.GOMAXPROCS(workers)

	// The collector gets the kindest fair setting unless GOGC says otherwise:
	// off where a latency or a size is taken, and seldom where throughput is.
	if os.Getenv("GOGC") == "" {
		if strings.HasPrefix(name, "cancel-") || strings.HasPrefix(name, "deadline-") || name == "memory" {
			debug.SetGCPercent(-1)
		} else {
			debug.SetGCPercent(400)
		}
	}

	// The controller is an ordinary goroutine, not the main one.
	done := make(chan report)
	go func() { done <- w.run(n) }()
	r, unit := <-done, "ns"
	if name == "memory" {
		unit = "bytes"
	}
	fmt.Printf(`{"peer":"go","workload":%q,"workers":%d,"n":%d,"unit":%q,"value":%.1f,"idiom":%q%s}`+"\n",
		name, workers, n, unit, r.value, r.idiom, r.extra)
}
