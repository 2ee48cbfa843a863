// Goroutines that wait for each other, yield and grow their stacks, and count their own calls.
package main

import (
	"fmt"
	"runtime"
	"sync/atomic"
)

const rounds = 50

var probes, sends, receives, descents int64

//go:noinline
func probe() {
	atomic.AddInt64(&probes, 1)
}

//go:noinline
func send(numbers chan int) {
	atomic.AddInt64(&sends, 1)
	numbers <- 1
	probe()
}

//go:noinline
func receive(numbers chan int) {
	atomic.AddInt64(&receives, 1)
	<-numbers
	probe()
}

// Its frames are so large that the stack must be moved, and the function started again.
//
//go:noinline
func descend(depth int) byte {
	var ballast [8192]byte
	atomic.AddInt64(&descents, 1)
	if depth > 0 {
		ballast[depth] = descend(depth - 1)
	} else {
		probe()
	}
	return ballast[depth/2]
}

//go:noinline
func producer(numbers chan int) {
	for i := 0; i < rounds; i++ {
		send(numbers)
		runtime.Gosched()
	}
}

//go:noinline
func consumer(numbers chan int, done chan bool) {
	descend(2)
	for i := 0; i < rounds; i++ {
		receive(numbers)
	}
	done <- true
}

func main() {
	numbers, done := make(chan int), make(chan bool)
	for i := 0; i < 2; i++ {
		go producer(numbers)
		go consumer(numbers, done)
	}
	<-done
	<-done
	for atomic.LoadInt64(&probes) < 4*rounds+2 {
		runtime.Gosched()
	}
	probe()
	fmt.Println("main.probe", probes, "\nmain.send", sends, "\nmain.receive", receives,
		"\nmain.descend", descents, "\nmain.producer 2\nmain.consumer 2\nmain.main 1")
}
