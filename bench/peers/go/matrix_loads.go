// The loads of cancel-matrix. Go has no serial group and no blocking pool.
package main

import (
	"cmp"
	"context"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const shortTurn, longTurn = 10 * time.Microsecond, 10 * time.Millisecond

var (
	steps       atomic.Int64
	stopping    atomic.Bool
	onFirstStep func() // Starts the schedule. A goroutine that polled for this would be starved.
)

func step() {
	if steps.Add(1) == 1 {
		onFirstStep()
	}
}

func spin(turn time.Duration) {
	for t := clock(); clock()-t < turn; {
	}
}

func compute(turn time.Duration) {
	spin(turn)
	step()
}

func repeat(body func()) {
	for !stopping.Load() {
		body()
	}
}

type matrixLoad struct {
	run           func(crowd int) // Each copy calls it once.
	copies, crowd int
	longTurns     bool
}

var matrixLoads = map[string]matrixLoad{
	"idle":        {},
	"neighbour":   {}, // belay-bench starts it.
	"yield":       {run: yielder, copies: 1000},
	"sockets":     {run: socketUser, copies: 1000},
	"timeouts":    {run: timerUser, copies: 10_000},
	"spawn":       {run: spawner, copies: 16},
	"bulk":        {run: bulkUser, copies: 8},
	"backlog":     {run: backlog, copies: 4000},
	"mass-cancel": {run: massCancel, crowd: 1_000_000},
	"broadcast":   {run: massCancel, crowd: 1_000_000}, // Both close a channel.
	"drain":       {run: drain, crowd: 9000},
	"burst":       {run: burster, copies: 4},
	"long-turns":  {run: func(int) {}, longTurns: true},
	"mass-long":   {run: massCancel, crowd: 100_000, longTurns: true},
}

// start takes the size that --n gives, or 0.
func (l matrixLoad) start(n int) {
	if l.run == nil {
		onFirstStep()
	} else if l.crowd > 0 {
		go l.run(cmp.Or(n, l.crowd))
	} else {
		for range cmp.Or(n, l.copies) {
			go l.run(0)
		}
	}
	for i := 0; l.longTurns && i < 2*runtime.GOMAXPROCS(0); i++ {
		go repeat(func() {
			spin(longTurn)
			if l.crowd == 0 {
				step()
			}
			runtime.Gosched()
		})
	}
}

func yielder(int) {
	repeat(func() {
		compute(shortTurn)
		runtime.Gosched()
	})
}

func talk(conn net.Conn, turn time.Duration) {
	data := make([]byte, 1)
	repeat(func() {
		must(conn.Write(data))
		must(conn.Read(data))
		compute(turn)
	})
}

// A read that finds its byte does not give way, so this yields in its place.
func socketUser(int) {
	ends, data := socketPair(), make([]byte, 1)
	repeat(func() {
		must(ends[0].Write(data))
		runtime.Gosched()
		must(ends[1].Read(data))
		compute(shortTurn)
	})
}

func backlog(int) {
	ends := socketPair()
	go talk(ends[0], 2*shortTurn)
	talk(ends[1], 2*shortTurn)
}

func timerUser(int) {
	never, timer := make(chan byte), time.NewTimer(time.Hour)
	repeat(func() {
		timer.Reset(time.Millisecond)
		select {
		case <-never:
		case <-timer.C:
		}
		compute(shortTurn)
	})
}

func burster(int) {
	repeat(func() {
		for turn := range 1020 {
			if turn >= 1000 {
				compute(time.Millisecond)
			}
			runtime.Gosched()
		}
	})
}

func spawner(int) {
	var wg sync.WaitGroup
	repeat(func() {
		for range 1000 {
			wg.Go(step)
		}
		wg.Wait()
	})
}

func connect(listener net.Listener) (near, far *net.TCPConn) {
	far = must(net.DialTCP("tcp4", nil, listener.Addr().(*net.TCPAddr)))
	return must(listener.Accept()).(*net.TCPConn), far
}

func bulkUser(int) {
	near, far := connect(must(net.Listen("tcp4", "127.0.0.1:0")))
	out, in := make([]byte, 1<<20), make([]byte, 1<<20)
	repeat(func() {
		go far.Write(out)
		must(io.ReadFull(near, in))
		step()
	})
}

// episodes parks what `gather` starts, and cancels it, again and again.
func episodes(gather func(ctx context.Context, add func(wait func()))) {
	repeat(func() {
		ctx, cancel := context.WithCancel(context.Background())
		var wg sync.WaitGroup
		count := 0
		gather(ctx, func(wait func()) {
			wg.Go(func() {
				defer step()
				started.Add(1)
				wait()
			})
			count++
		})
		untilParked(count)
		cancel()
		wg.Wait()
	})
}

func massCancel(crowd int) {
	episodes(func(ctx context.Context, add func(func())) {
		wait := func() { sleep(ctx, "select-timer") }
		for range crowd {
			add(wait)
		}
	})
}

func drain(crowd int) {
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	episodes(func(ctx context.Context, add func(func())) {
		for range (crowd + 1) / 2 {
			near, far := connect(listener)
			far.SetLinger(0)
			for _, end := range []*net.TCPConn{near, far} {
				add(func() {
					defer end.Close()
					onSocket(ctx, end.SetReadDeadline, end.Read, make([]byte, 1))
				})
			}
		}
	})
}
