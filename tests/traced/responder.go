// Answers each HTTP request on a port of the loopback interface, which it prints, with its path.
package main

import (
	"fmt"
	"net"
	"net/http"
	"time"
)

//go:noinline
func descend(depth int) int {
	var frame [100]int
	if depth > 0 {
		frame[depth%100] = descend(depth - 1)
	}
	return frame[depth%7]
}

var state uint32 = 1

// Its branch follows no pattern, so each call adds to the tracer's log.
//
//go:noinline
func shuffle() {
	state = state*1664525 + 1013904223
	if state>>31 != 0 {
		descend(0)
	}
}

// Its stack grows and moves, and its goroutine is parked.
//
//go:noinline
func handle(writer http.ResponseWriter, request *http.Request) {
	descend(100)
	for i := 0; request.URL.Path == "/busy" && i < 4000000; i++ {
		shuffle()
	}
	if request.URL.Path == "/slow" || request.URL.Path == "/busy" {
		time.Sleep(300 * time.Millisecond)
	}
	fmt.Fprint(writer, request.URL.Path)
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	panic(http.Serve(listener, http.HandlerFunc(handle)))
}
