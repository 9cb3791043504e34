// Eight goroutines each recurse deep enough for their stacks to move. Prints the sum, 40004000.
package main

import "fmt"

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	return depth + descend(depth-1)
}

func main() {
	results := make(chan int)
	for i := 0; i < 8; i++ {
		go func() { results <- descend(10000) / 10 }()
	}
	sum := 0
	for i := 0; i < 8; i++ {
		sum += <-results
	}
	fmt.Println(sum)
}
