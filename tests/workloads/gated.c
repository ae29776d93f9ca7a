/* Truth: two threads, "first" and "second", wait for a byte on standard input. Then they cause
 * 1000 and 3000 minor page faults, and the process ends. It prints a line once both are waiting. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_barrier_t barrier;

static void *work(void *argument)
{
	size_t pages = (size_t)argument, page = (size_t)sysconf(_SC_PAGESIZE);
	volatile char *base = mmap(NULL, pages * page, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)base, pages * page, MADV_NOHUGEPAGE);
	pthread_setname_np(pthread_self(), pages == 1000 ? "first" : "second");
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	for (size_t i = 0; i < pages; i++)
		base[i * page] = 1;
	return NULL;
}

int main(void)
{
	pthread_t first, second;

	pthread_barrier_init(&barrier, NULL, 3);
	pthread_create(&first, NULL, work, (void *)1000);
	pthread_create(&second, NULL, work, (void *)3000);
	pthread_barrier_wait(&barrier);
	puts("ready");
	fflush(stdout);
	getchar();
	pthread_barrier_wait(&barrier);
	pthread_join(first, NULL);
	pthread_join(second, NULL);
	return 0;
}
