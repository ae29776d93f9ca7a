/* Work for the page to show.
 *
 * Usage: page chain   Two threads take turns at 20 rounds of a "load" region, which touches 50 fresh
 *                     pages, and a region with a hostile name, in which "inner" is nested. Each load
 *                     depends on the region before it, so the critical path has 40 steps.
 *        page nest    A "sort" region sleeps 0.9 s, and the middle third is another "sort" inside it.
 *        page many N  Four threads have N regions in all. Each touches one fresh page, under one of
 *                     4,096 stacks, and every other one depends on the one before. */
#define _GNU_SOURCE
#include <corescope/region.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HOSTILE "</script><img src=x>"
#define FUNCTION __attribute__((noipa)) static
/* Prevents a tail call. */
#define STAY() __asm__ volatile("")

enum { ROUNDS = 20, PAGES = 50, THREADS = 4, BATCH = 1024 };

static size_t page;
static long n;
static pthread_barrier_t turn;
static corescope_region_t last;

static char *fresh(size_t pages)
{
	char *base = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(base, pages * page, MADV_NOHUGEPAGE);
	return base;
}

FUNCTION void touch(char *base, size_t pages)
{
	for (size_t i = 0; i < pages; i++)
		((volatile char *)base)[i * page] = 1;
}

static inline __attribute__((always_inline)) void spin(long count)
{
	for (volatile long i = 0; i < count; i++)
		;
}

FUNCTION void recurse(int depth)
{
	spin(400000);
	if (depth > 0)
		recurse(depth - 1);
	STAY();
}

/* The tests give it the hostile name. */
FUNCTION void hostile(void)
{
	spin(1500000);
	corescope_region_t inner = corescope_region_begin("inner");

	recurse(3);
	corescope_region_end(inner);
}

FUNCTION void round_of_chain(int round)
{
	corescope_region_t load = corescope_region_begin("load");

	if (round > 0)
		corescope_region_depends_on(load, last);
	touch(fresh(PAGES), PAGES);
	recurse(1);
	corescope_region_end(load);
	last = corescope_region_begin(HOSTILE);
	corescope_region_depends_on(last, load);
	hostile();
	corescope_region_end(last);
}

static void *chain(void *thread)
{
	pthread_setname_np(pthread_self(), thread ? "<img src=x>" : "plain");
	for (int round = 0; round < ROUNDS; round++) {
		if (round % 2 == (long)thread)
			round_of_chain(round);
		pthread_barrier_wait(&turn);
	}
	return NULL;
}

static void (*const branches[8])(char *, unsigned);

#define BRANCH(name) \
	FUNCTION void name(char *at, unsigned path) \
	{ \
		path < 8 ? touch(at, 1) : branches[path % 8](at, path / 8); \
		STAY(); \
	}
BRANCH(parse) BRANCH(plan) BRANCH(scan) BRANCH(join) BRANCH(sort) BRANCH(group) BRANCH(pack) BRANCH(send)

static void (*const branches[8])(char *, unsigned) = { parse, plan, scan, join, sort, group, pack, send };

static void *many(void *thread)
{
	static const char *const names[] = { "parse", "plan", "scan", "join", "sort" };
	unsigned seed = (long)thread;
	char *pages = fresh(BATCH);
	corescope_region_t before = { 0 };

	for (long i = 0; i < n / THREADS; i++) {
		corescope_region_t region = corescope_region_begin(names[rand_r(&seed) % 5]);

		if (i % 2)
			corescope_region_depends_on(region, before);
		parse(pages + i % BATCH * page, 4096 + rand_r(&seed) % 4096);
		corescope_region_end(region);
		before = region;
		if (i % BATCH == BATCH - 1) {
			madvise(pages, BATCH * page, MADV_DONTNEED);
			/* Lets the recorder keep up. */
			usleep(20000);
		}
	}
	return NULL;
}

static void nest(int depth)
{
	corescope_region_t sort = corescope_region_begin("sort");

	usleep(300000);
	if (depth > 0) {
		nest(depth - 1);
		usleep(300000);
	}
	corescope_region_end(sort);
}

int main(int argc, char **argv)
{
	int is_many = argc == 3 && !strcmp(argv[1], "many");
	long count = is_many ? THREADS : 2;
	pthread_t threads[THREADS];

	if (argc == 2 && !strcmp(argv[1], "nest")) {
		nest(1);
		return 0;
	}
	page = sysconf(_SC_PAGESIZE);
	n = is_many ? atol(argv[2]) : 0;
	pthread_barrier_init(&turn, NULL, 2);
	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, is_many ? many : chain, (void *)i);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
