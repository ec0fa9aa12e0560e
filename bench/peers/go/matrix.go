// One row of cancel-matrix. Go has no plain thread, so that column is missing, and the clients that
// hang up are in a process of their own, where the load cannot delay them.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const (
	children, requestSockets = 100, 8
	period, leadIn           = 10 * time.Millisecond, 50 * time.Millisecond
	patience                 = 10 * time.Second // Requests that remain this long after the last was due count as ending then.
)

var (
	causes       = []string{"deadline", "task", "failure", "hangup"}
	moreThanFits = make([]byte, 1<<16)
	errChild     = errors.New("a child failed")
)

func scheduleOffset(index int) time.Duration {
	gap, i := period/time.Duration(len(causes)), time.Duration(index+1)
	return i*gap + i*1607%1000*gap/2000
}

// clockOrigin is when clock() was 0, on the monotonic clock that processes share.
func clockOrigin() time.Duration {
	const clockMonotonic = 1
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0)
	return time.Duration(now.Nano()) - clock()
}

func socketPair() (ends [2]*net.UnixConn) {
	for i, fd := range must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)) {
		file := os.NewFile(uintptr(fd), "socket")
		ends[i] = must(net.FileConn(file)).(*net.UnixConn)
		file.Close()
	}
	return
}

// onSocket runs a read or a write under a timeout. A context does not interrupt those; a deadline
// in the past does.
func onSocket(ctx context.Context, setDeadline func(time.Time) error, op func([]byte) (int, error), data []byte) error {
	setDeadline(time.Now().Add(time.Hour))
	defer context.AfterFunc(ctx, func() { setDeadline(start) })()
	_, err := op(data)
	return err
}

type request struct {
	cause         string
	sockets       []*net.UnixConn
	timer         *time.Timer // It fires when the cause is due.
	slots         [children]byte
	caused, ended moment
	work          atomic.Int64
}

// A moment keeps the first time that it is given.
type moment struct{ atomic.Int64 }

func (m *moment) note(t time.Duration) bool { return m.CompareAndSwap(0, int64(t)) }

func (r *request) noteEnd() {
	if r.ended.note(clock()) {
		r.work.Store(steps.Load())
	}
}

func (r *request) wait(ctx context.Context, i int, channel chan byte) {
	switch {
	case i < requestSockets-1:
		onSocket(ctx, r.sockets[i].SetReadDeadline, r.sockets[i].Read, make([]byte, 1))
	case i == requestSockets-1: // To the one socket that nobody reads.
		onSocket(ctx, r.sockets[i-1].SetWriteDeadline, r.sockets[i-1].Write, moreThanFits)
	case i%2 == 1:
		select {
		case <-ctx.Done():
		case <-time.After(time.Hour):
		case <-channel:
		}
	default: // One timer serves for both the sleep and its timeout.
		sleep(ctx, "select-timer")
	}
	check(ctx.Err() != nil, "a child's wait ended without a cancel")
}

// open starts the request, which tells `ended` of its end.
func (r *request) open(listener net.Listener, ended *sync.WaitGroup) {
	ctx, cancel := context.WithCancelCause(context.Background())
	var wg sync.WaitGroup
	for range requestSockets / 2 {
		ends := socketPair()
		r.sockets = append(r.sockets, ends[:]...)
	}
	r.sockets[requestSockets-2].SetWriteBuffer(1)
	channel := make(chan byte, 1)
	for i := range children {
		wg.Go(func() {
			defer mark(&r.slots[i])
			started.Add(1)
			r.wait(ctx, i, channel)
		})
	}

	cancelWhenDue := func(err error) {
		<-r.timer.C
		r.caused.note(clock())
		cancel(err)
	}
	switch r.cause {
	case "deadline": // What context.WithDeadline does, but the time is not known yet.
		r.timer = time.AfterFunc(time.Hour, func() { cancel(context.DeadlineExceeded) })
	case "task":
		r.timer = time.NewTimer(time.Hour)
		go cancelWhenDue(nil)
	case "failure": // As in errgroup.
		r.timer = time.NewTimer(time.Hour)
		wg.Go(func() { cancelWhenDue(errChild) })
	case "hangup": // As in net/http.
		client := must(listener.Accept())
		go func() {
			_, err := client.Read(make([]byte, 1))
			cancel(err)
		}()
	}
	ended.Go(func() {
		wg.Wait()
		r.noteEnd()
		checkAndClear(r.slots[:])
	})
}

// matrixClients is the other process. It reads when the schedule starts, and at the end prints
// when it hung up each connection.
func matrixClients(port, samples int) report {
	clients := make([]*net.TCPConn, samples)
	for k := range clients {
		clients[k] = must(net.DialTCP("tcp4", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}))
	}
	var began int64
	must(fmt.Scan(&began))
	origin, times := clockOrigin(), make([]any, samples)
	for k, client := range clients {
		due := time.Duration(began) + scheduleOffset((k+1)*len(causes)-1)
		for left := due - origin - clock(); left > 0; left = due - origin - clock() {
			pause := syscall.NsecToTimespec(int64(left))
			syscall.Nanosleep(&pause, nil)
		}
		times[k] = int64(origin + clock())
		client.CloseWrite()
	}
	io.Copy(io.Discard, os.Stdin) // Its exit would disturb the last samples.
	fmt.Println(times...)
	os.Exit(0)
	return report{}
}

func cancelMatrix(name string, n, samples int) report {
	load, known := matrixLoads[name]
	if !known {
		fmt.Println(`{"peer":"go","unsupported":true}`)
		os.Exit(0)
	}
	debug.SetMemoryLimit(8 << 30) // The collector is off, and some loads make garbage.
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	clients := exec.Command(must(os.Executable()), "matrix-clients", "--workers", "1",
		"--port", fmt.Sprint(listener.Addr().(*net.TCPAddr).Port), "--samples", fmt.Sprint(samples))
	clients.Stderr = os.Stderr
	toClients, fromClients := must(clients.StdinPipe()), must(clients.StdoutPipe())
	must(0, clients.Start())

	requests := make([]request, samples*len(causes))
	var ended sync.WaitGroup
	for i := range requests {
		requests[i].cause = causes[i%len(causes)]
		requests[i].open(listener, &ended)
	}
	untilParked(children * len(requests))

	origin := clockOrigin()
	over, end := context.WithCancel(context.Background())
	go func() {
		ended.Wait()
		end()
	}()
	onFirstStep = func() {
		began := clock() + leadIn
		time.AfterFunc(leadIn+scheduleOffset(len(requests))+patience, end)
		for i := range requests {
			r, due := &requests[i], began+scheduleOffset(i)
			if r.cause == "deadline" {
				r.caused.note(due)
			}
			if r.timer != nil {
				r.timer.Reset(due - clock())
			}
		}
		must(fmt.Fprintln(toClients, int64(origin+began)))
	}
	load.start(n)
	<-over.Done()

	stopping.Store(true)
	for i := range requests {
		requests[i].caused.note(clock())
		requests[i].noteEnd()
	}
	toClients.Close()
	for i := len(causes) - 1; i < len(requests); i += len(causes) {
		var hungUp int64
		must(fmt.Fscan(fromClients, &hungUp))
		requests[i].caused.Store(hungUp - int64(origin))
	}
	must(0, clients.Wait())
	return matrixReport(name, requests, load.run != nil)
}

func matrixReport(load string, requests []request, loaded bool) report {
	took, active := map[string][]float64{}, 0
	for i := range requests {
		r := &requests[i]
		check(r.ended.Load() >= r.caused.Load(), "a request ended before its cause")
		took[r.cause] = append(took[r.cause], float64(r.ended.Load()-r.caused.Load()))
		if i > 0 && r.work.Load() != requests[i-1].work.Load() {
			active++
		}
	}
	row, cells := report{idiom: "context"}, []string{}
	for _, cause := range causes {
		cell := distribution("", took[cause], "")
		row.value = max(row.value, cell.value)
		cells = append(cells, fmt.Sprintf("%q:{%s}", cause, cell.extra[1:]))
	}
	row.extra = fmt.Sprintf(`,"load":%q,"cells":{%s}`, load, strings.Join(cells, ","))
	if loaded {
		check(active > 0, "the load made no progress during the samples")
		row.extra += fmt.Sprintf(`,"load_active_percent":%d`, 100*active/len(requests))
	}
	return row
}
