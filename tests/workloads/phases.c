/* Truth: three phases, with pauses between them, on one CPU:
 *
 *   function   page faults   writes to `tally`
 *   heavy             2000               20000
 *   light             2000                2000
 *   quiet                0                 777
 *
 * Link with -no-pie -Wl,--section-start=.tally=0x10000000, which is then where `tally` is. */
#define _GNU_SOURCE
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

__attribute__((section(".tally"))) static volatile int tally;
static volatile char *next;
static long page;

static inline __attribute__((always_inline)) void work(int pages, int writes)
{
	for (; pages > 0; pages--, next += page) {
		for (int i = 0; i < writes; i++)
			tally = i;
		*next = 1;
	}
}

KEEP void heavy(void)
{
	work(2000, 10);
}

KEEP void light(void)
{
	work(2000, 1);
}

KEEP void quiet(void)
{
	for (int i = 0; i < 777; i++)
		tally = i;
}

int main(void)
{
	void (*phases[])(void) = { heavy, light, quiet };
	cpu_set_t here;

	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	sched_setaffinity(0, sizeof(here), &here);
	page = sysconf(_SC_PAGESIZE);
	next = mmap(NULL, 4000 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise((void *)next, 4000 * page, MADV_NOHUGEPAGE);
	for (int i = 0; i < 3; i++) {
		usleep(300000);
		phases[i]();
	}
	_exit(0);
}
