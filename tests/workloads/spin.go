// Spins in main.inner, called from main.outer.
package main

var sum uint64

//go:noinline
func inner() {
	for i := uint64(0); i < 1000000; i++ {
		sum = sum*31 + i
	}
}

//go:noinline
func outer() {
	for i := 0; i < 200; i++ {
		inner()
	}
}

func main() {
	outer()
}
