// Truth: the argument names a function of this file. It runs for 0.4 s of CPU time under
// main.main, and most of that is on another stack or in a signal handler:
//
//	traceback  runtime.Callers, on the thread's own stack by way of systemstack
//	clock      time.Now, in the vdso, on that stack
//	grow       runtime.newstack, by way of morestack, in goroutines that main.dive begins
//	yield      the scheduler, by way of mcall
//	signalled  the runtime's signal handler, on the signal stack
//	preempted  main.spin in a goroutine, which the collector's signals keep interrupting
package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

var sink int

//go:noinline
func traceback() {
	var callers [16]uintptr
	for i := 0; i < 1000; i++ {
		sink += runtime.Callers(0, callers[:])
	}
}

//go:noinline
func clock() {
	for i := 0; i < 10000; i++ {
		sink += time.Now().Nanosecond()
	}
}

//go:noinline
func dive(depth int, done chan int) int {
	var room [64]int
	if depth == 0 {
		done <- 0
		return 0
	}
	room[depth%64] = depth
	return dive(depth-1, done) + room[sink&63]
}

//go:noinline
func grow() {
	done := make(chan int)
	for i := 0; i < 100; i++ {
		go dive(40, done)
		<-done
	}
}

//go:noinline
func yield() {
	for i := 0; i < 1000; i++ {
		runtime.Gosched()
	}
}

//go:noinline
func signalled() {
	process, thread := syscall.Getpid(), syscall.Gettid()
	for i := 0; i < 1000; i++ {
		syscall.Tgkill(process, thread, syscall.SIGWINCH)
	}
}

//go:noinline
func spin() {
	for {
		sink++
	}
}

//go:noinline
func preempted() {
	runtime.GC()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	name := os.Args[1]
	work := map[string]func(){
		"traceback": traceback,
		"clock":     clock,
		"grow":      grow,
		"yield":     yield,
		"signalled": signalled,
		"preempted": preempted,
	}[name]
	switch name {
	case "signalled":
		runtime.LockOSThread()
	case "preempted":
		go spin()
	}
	for cpuTime() < 400*time.Millisecond {
		work()
	}
}
