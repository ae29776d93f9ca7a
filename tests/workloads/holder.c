/* holder MIB IDLE BUSY [SECONDS [churn]]
 *
 * Touches MIB mebibytes of anonymous memory, starts IDLE sleeping threads and BUSY spinning ones,
 * and prints "ready". It then lives for SECONDS, or 600. With "churn", its main thread meanwhile
 * starts a thread every 20 ms, each of which lives for 300 ms.
 *
 * Under scripts/x86-guest, its occupancy is its RssAnon, in equal shares for its threads. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

char *volatile memory;

static void *idle(void *microseconds)
{
	do
		usleep(microseconds ? (size_t)microseconds : 999999);
	while (!microseconds);
	return NULL;
}

static void *spin(void *unused)
{
	for (;;)
		__asm__ volatile("");
	return unused;
}

static void start(void *(*work)(void *), size_t argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, work, (void *)argument) || pthread_detach(thread))
		exit(1);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	if (argc < 4)
		return 2;
	size_t size = (size_t)atoi(argv[1]) << 20;

	memory = memset(malloc(size + 1), 1, size);
	for (int i = 0; i < atoi(argv[2]); i++)
		start(idle, 0);
	for (int i = 0; i < atoi(argv[3]); i++)
		start(spin, 0);
	puts("ready");
	fflush(stdout);
	for (double end = now() + (argc > 4 ? atof(argv[4]) : 600); now() < end; usleep(20000))
		if (argc > 5)
			start(idle, 300000);
	return 0;
}
