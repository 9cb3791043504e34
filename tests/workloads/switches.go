// Works in each way that takes a thread off its goroutine's stack, from a caller of its own.
// With an argument, it only sleeps in C.
package main

/*
#include <unistd.h>
__attribute__((noinline)) static void spin_in_c(void) { for (volatile int i = 0; i < 100000; i++); }
__attribute__((noinline)) static void sleep_in_c(void) { write(1, "ready\n", 6); for (;;) pause(); }
*/
import "C"

import (
	"os"
	"runtime"
	"time"
)

var sink int
var text = make([]byte, 4096)
var stats runtime.MemStats

//go:noinline
func recurse(depth int) int {
	var padding [512]int
	padding[depth] = depth
	if depth == 0 {
		return 0
	}
	return recurse(depth-1) + padding[depth/2]
}

// Its stack starts small, so it grows by morestack.
func grow(done chan int) { done <- recurse(12) }

func growMany() {
	done := make(chan int)
	go grow(done)
	sink += <-done
}

func trace()     { runtime.Stack(text, false) }  // by systemstack
func readClock() { sink += time.Now().Second() } // the vdso runs on the system stack
func callC()     { C.spin_in_c() }               // by asmcgocall
func yield()     { runtime.Gosched() }           // by mcall

// Each stop of the world preempts it in morestack, where its thread then runs the scheduler.
func bePreempted() {
	for {
		recurse(1)
	}
}

//go:noinline
func repeat(work func()) {
	for end := time.Now().Add(300 * time.Millisecond); time.Now().Before(end); {
		for i := 0; i < 10; i++ {
			work()
		}
	}
}

func main() {
	if len(os.Args) > 1 {
		C.sleep_in_c()
	}
	for _, work := range []func(){growMany, trace, readClock, callC, yield} {
		repeat(work)
	}
	go bePreempted()
	go bePreempted()
	repeat(func() { runtime.ReadMemStats(&stats); yield() })
}
