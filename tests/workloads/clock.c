/* Truth: a good part of the user CPU time is in the vdso. */
#include <time.h>

int main(void)
{
	struct timespec now;

	do {
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
	} while (clock() < CLOCKS_PER_SEC / 5);
	return 0;
}
