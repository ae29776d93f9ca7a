/* Truth: calls `bump` N times, which writes `counter` once each time. It prints their addresses,
 * which are fixed if it is built with -no-pie.
 * Usage: watched N */
#include <stdio.h>
#include <stdlib.h>

static volatile long counter = 1;

__attribute__((noipa)) void bump(long value)
{
	counter = value;
}

int main(int argc, char **argv)
{
	for (long left = argc > 1 ? atol(argv[1]) : 0; left > 0; left--)
		bump(left);
	printf("%p %p\n", (void *)&counter, (void *)bump);
	return 0;
}
