/* Truth: every page fault of `touch` is one of these, in this order:
 *
 *   thread       stack                               faults
 *   ledger       main;rent;touch                        300
 *   ledger       main;food;[inlined] snack;touch        150
 *   ledger       main;food;touch                         50
 *   NAME         helper;rent;touch                      100
 *
 * Usage: ledger [NAME=helper]. With the name `stay`, it ends by printing a line and reading one. */
#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static volatile char *next;
static long page;
static volatile int calls;

KEEP void touch(int pages)
{
	/* A stack slot gives this leaf a frame. */
	volatile int left = pages;

	for (; left > 0; left--, next += page)
		*next = 1; /* every fault */
}

KEEP void rent(int pages)
{
	touch(pages);
	calls++;
}

static inline __attribute__((always_inline)) void snack(void)
{
	touch(150);
	calls++;
}

KEEP void food(void)
{
	snack();
	touch(50);
	calls++;
}

KEEP void *helper(void *name)
{
	prctl(PR_SET_NAME, name);
	rent(100);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	page = sysconf(_SC_PAGESIZE);
	next = mmap(NULL, 600 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise((void *)next, 600 * page, MADV_NOHUGEPAGE);
	calls = 0;
	rent(300);
	food();
	if (pthread_create(&thread, NULL, helper, argc > 1 ? argv[1] : "helper"))
		return 1;
	if (pthread_join(thread, NULL))
		return 1;
	if (argc > 1 && !strcmp(argv[1], "stay")) {
		char line;

		return write(1, "\n", 1) < 0 || read(0, &line, 1) < 0;
	}
	return 0;
}
