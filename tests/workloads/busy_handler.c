/* Truth: nearly all CPU time is in clock_gettime, which is in the vdso and is reached through the
 * PLT, under on_signal, under a signal frame, under raise, under interrupted, under main. */
#include <signal.h>
#include <time.h>

static volatile int calls;

__attribute__((noipa)) static void on_signal(int number)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < 400);
	calls += number;
}

__attribute__((noipa)) static void interrupted(void)
{
	raise(SIGUSR1);
	calls++;
}

int main(void)
{
	signal(SIGUSR1, on_signal);
	interrupted();
	return 0;
}
