/* Passes once through each kind of code that is hard to unwind: PLTs and lazy binding, the vdso,
 * both kinds of signal frame, a new thread, a vfork child, variable and realigned frames, a
 * callback from libc, and the constructors and destructors around main. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile long sink;

static inline __attribute__((always_inline)) void innermost(long n)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	if (__builtin_expect(now.tv_sec < 0, 0))
		abort();
	sink += now.tv_nsec * n;
}

static inline __attribute__((always_inline)) void outermost(long n)
{
	innermost(n);
	sink ^= n;
	innermost(n + 1);
}

KEEP static void ask_time(long n)
{
	outermost(n);
	sink++;
}

KEEP static void on_plain_signal(int number)
{
	ask_time(number);
	sink++;
}

KEEP static void on_detailed_signal(int number, siginfo_t *info, void *context)
{
	raise(SIGUSR1);
	sink += number + !info + !context;
}

KEEP static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

KEEP static void variable_frame(int size)
{
	_Alignas(64) char aligned[3][8] = { "b", "c", "a" };
	volatile char buffer[size];

	buffer[0] = 1;
	qsort(aligned, 3, sizeof *aligned, compare);
	sink += buffer[0] + aligned[0][0];
}

KEEP static void *in_thread(void *argument)
{
	ask_time(2);
	return argument;
}

KEEP __attribute__((constructor)) static void before_main(void)
{
	ask_time(1);
	sink++;
}

int main(int argc, char **argv)
{
	struct sigaction detailed = { .sa_sigaction = on_detailed_signal, .sa_flags = SA_SIGINFO };
	pthread_t thread;

	signal(SIGUSR1, on_plain_signal);
	sigaction(SIGUSR2, &detailed, NULL);
	raise(SIGUSR2);
	variable_frame(argc * 40);
	if (pthread_create(&thread, NULL, in_thread, argv) || pthread_join(thread, NULL))
		return 1;
	if (!vfork())
		_exit(0);
	return 0;
}
