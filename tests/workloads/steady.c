/* Spins for a known CPU time under a known stack: main > outer > middle > spin.
 *
 * Usage: steady MILLISECONDS [CPU MILLISECONDS]...
 *
 * After the first stretch it moves to each CPU in turn. Under scripts/x86-guest, whose counts follow
 * from time alone, each millisecond is a million cycles. Build it with frame pointers, from which
 * that guest makes its branch records. -DDEPTH=N puts N more frames of outer on the stack. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#ifndef DEPTH
#define DEPTH 0
#endif

static volatile long sink;

static long cpu_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noipa)) void spin(void)
{
	/* A local makes the compiler keep a frame. */
	volatile long sum = 0;

	for (long i = 0; i < 100000; i++)
		sum += i;
}

__attribute__((noipa)) void middle(void)
{
	spin();
	sink++;
}

__attribute__((noipa)) void outer(long until, int depth)
{
	if (depth > 0)
		outer(until, depth - 1);
	while (cpu_microseconds() < until)
		middle();
}

int main(int count, char **words)
{
	long until = 0;

	for (int at = 1; at < count; at += 2) {
		if (at > 1) {
			cpu_set_t only;

			CPU_ZERO(&only);
			CPU_SET(atoi(words[at - 1]), &only);
			if (sched_setaffinity(0, sizeof(only), &only))
				return 1;
		}
		until += 1000 * atol(words[at]);
		outer(until, DEPTH);
	}
	return 0;
}
