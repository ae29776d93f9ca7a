/* Spins in one thread, and then in many that all become runnable at once.
 *
 * Usage: stampede THREADS MILLISECONDS
 *
 * Truth: `alone` and `together` each take that much CPU time, and it prints both in nanoseconds.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static pthread_barrier_t start;
static long share;
static atomic_long together_total;

static long cpu_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static inline __attribute__((always_inline)) long spin(long nanoseconds)
{
	long before = cpu_time(), spent;

	do {
		for (volatile int step = 0; step < 100000; step++)
			;
	} while ((spent = cpu_time() - before) < nanoseconds);
	return spent;
}

__attribute__((noipa)) long alone(long nanoseconds)
{
	return spin(nanoseconds);
}

__attribute__((noipa)) void *together(void *unused)
{
	pthread_barrier_wait(&start);
	together_total += spin(share);
	return unused;
}

int main(int count, char **arguments)
{
	int threads = atoi(arguments[1]);
	long total = atol(arguments[count - 1]) * 1000000, alone_total = alone(total);
	pthread_t *all = calloc(threads, sizeof *all);
	pthread_attr_t small;

	share = total / threads;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	pthread_barrier_init(&start, NULL, threads);
	for (int next = 0; next < threads; next++)
		if (pthread_create(all + next, &small, together, NULL))
			return 1;
	for (int next = 0; next < threads; next++)
		pthread_join(all[next], NULL);
	printf("%ld %ld\n", alone_total, (long)together_total);
	return 0;
}
