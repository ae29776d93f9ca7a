// Truth: half of the time is in c_leaf, under c_outer, under main.main. The other half is in
// main.goLeaf, which c_outer calls back.
package main

/*
#cgo CFLAGS: -O2 -fno-omit-frame-pointer
#include <time.h>

extern void goLeaf(void);

static inline long cpu_ms(void)
{
	return clock() / (CLOCKS_PER_SEC / 1000);
}

__attribute__((noipa)) static void c_leaf(void)
{
	for (long end = cpu_ms() + 200; cpu_ms() < end;)
		for (volatile int i = 0; i < 1000000; i++)
			;
}

__attribute__((noipa)) static void c_outer(void)
{
	c_leaf();
	for (long end = cpu_ms() + 200; cpu_ms() < end;)
		goLeaf();
}
*/
import "C"

var sink int

//export goLeaf
//go:noinline
func goLeaf() {
	for i := 0; i < 1000000; i++ {
		sink += i
	}
}

func main() {
	C.c_outer()
}
