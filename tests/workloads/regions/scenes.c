/* Programs that mark regions. Each function below states its truth.
 * Usage: scenes NAME [N] */
#define _GNU_SOURCE
#include <corescope/region.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define begin corescope_region_begin
#define end corescope_region_end

static long n;
static size_t page;
static pthread_barrier_t barrier;

static char *fresh(size_t pages)
{
	char *base = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(base, pages * page, MADV_NOHUGEPAGE);
	return base;
}

__attribute__((noipa)) static char *touch_pages(char *base, size_t pages)
{
	for (size_t i = 0; i < pages; i++)
		((volatile char *)base)[i * page] = 1;
	return base + pages * page;
}

/* So that the first call of each function, and its page faults, lie outside the regions that count. */
static void warm_up(void)
{
	corescope_region_t outer = begin("warm-up");

	end(begin("warm-up"));
	touch_pages(fresh(1), 1);
	end(outer);
}

static void *nest(void *unused)
{
	char *memory = fresh(100 + n);

	pthread_barrier_wait(&barrier);
	warm_up();
	corescope_region_t outer = begin("outer");

	memory = touch_pages(memory, 100);
	for (long i = 0; i < n; i++) {
		corescope_region_t inner = begin("inner");

		memory = touch_pages(memory, 1);
		end(inner);
	}
	end(outer);
	return unused;
}

/* Five threads on one CPU, all started before the first call. On each, "inner" has N calls of one
 * page fault, and "outer" has those and 100 more. */
static void faults(void)
{
	pthread_t threads[5];
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	pthread_barrier_init(&barrier, NULL, 5);
	for (int i = 0; i < 5; i++)
		pthread_create(&threads[i], NULL, nest, NULL);
	for (int i = 0; i < 5; i++)
		pthread_join(threads[i], NULL);
}

static void print_total(const struct corescope_region_total *total, void *out)
{
	if (total->accuracy == CORESCOPE_MEASURED && total->nr_counts == 1 && total->time_ns > 0)
		fprintf(out, "%s %" PRIu64 " %" PRIu64 "\n", total->name, total->calls, total->counts[0]);
}

/* As `faults`, and prints the name, calls and faults of each region. */
static void totals(void)
{
	char message[200];

	if (corescope_region_keep_totals("page-fautls", message, sizeof(message)) == CORESCOPE_REGION_FAILED)
		fprintf(stderr, "%s\n", message);
	if (corescope_region_keep_totals("page-faults", NULL, 0) != CORESCOPE_REGION_OK)
		exit(1);
	faults();
	corescope_region_totals(print_total, stdout);
}

/* "first" has 10 + 20 faults, and ends inside "second", which has 20 + 40. "self" is nested in
 * itself three deep, with 5 faults at each level. */
static void order(void)
{
	char *memory = fresh(85);
	corescope_region_t self[3];

	warm_up();
	corescope_region_t a = begin("warm-up"), b = begin("warm-up");

	end(a);
	end(b);
	a = begin("first");
	memory = touch_pages(memory, 10);
	b = begin("second");
	memory = touch_pages(memory, 20);
	end(a);
	memory = touch_pages(memory, 40);
	end(b);
	for (int i = 0; i < 3; i++) {
		self[i] = begin("self");
		memory = touch_pages(memory, 5);
	}
	for (int i = 3; i--;)
		end(self[i]);
}

static struct task {
	const char *name;
	int milliseconds, needs[2];
	pthread_t thread;
	corescope_region_t region;
} tasks[] = {
	{ .name = "load", .milliseconds = 20, .needs = { -1, -1 } },
	{ .name = "quick", .milliseconds = 1, .needs = { 0, -1 } },
	{ .name = "slow", .milliseconds = 600, .needs = { 0, -1 } },
	{ .name = "tidy", .milliseconds = 1, .needs = { 1, -1 } },
	{ .name = "alone", .milliseconds = 1, .needs = { -1, -1 } },
	{ .name = "join", .milliseconds = 20, .needs = { 3, 2 } },
};

static void *perform(void *argument)
{
	struct task *task = argument;

	for (int i = 0; i < 2; i++)
		while (task->needs[i] >= 0 && __atomic_load_n(&tasks[task->needs[i]].milliseconds, __ATOMIC_ACQUIRE))
			usleep(1000);
	task->region = begin(task->name);
	for (int i = 0; i < 2 && task->needs[i] >= 0; i++)
		corescope_region_depends_on(task->region, tasks[task->needs[i]].region);
	usleep(1000 * task->milliseconds);
	end(task->region);
	__atomic_store_n(&task->milliseconds, 0, __ATOMIC_RELEASE);
	return NULL;
}

/* A thread for each task. The critical path is load, slow, join. */
static void graph(void)
{
	for (int i = 0; i < 6; i++)
		pthread_create(&tasks[i].thread, NULL, perform, &tasks[i]);
	for (int i = 0; i < 6; i++)
		pthread_join(tasks[i].thread, NULL);
}

/* N calls of "done" inside "doomed" and one more "done", which never end. */
static void crash(void)
{
	begin("doomed");
	begin("done");
	for (long i = 0; i < n; i++)
		end(begin("done"));
	raise(SIGKILL);
}

static void *end_elsewhere(void *region)
{
	return (void *)(long)end(*(corescope_region_t *)region);
}

/* Prints the results of three wrong ends, then begins 300 regions inside each other. */
static void misuse(void)
{
	corescope_region_t region = begin("</script><img src=x>\033[2J\n"), deep[300];
	pthread_t thread;
	void *elsewhere;

	pthread_create(&thread, NULL, end_elsewhere, &region);
	pthread_join(thread, &elsewhere);
	end(region);
	printf("%ld %d %d\n", (long)elsewhere, end(region), end(12345678901));
	end(begin(NULL));
	for (int i = 0; i < 300; i++)
		deep[i] = begin("deep");
	for (int i = 300; i--;)
		end(deep[i]);
}

/* N calls with a long name, inside "around", while the recorder is stopped. */
static void flood(void)
{
	char name[1000] = { 0 };
	corescope_region_t around = begin("around");

	memset(name, 'x', sizeof(name) - 1);
	kill(getppid(), SIGSTOP);
	for (long i = 0; i < n; i++)
		end(begin(name));
	end(around);
	kill(getppid(), SIGCONT);
}

/* One call and two calls of names that differ only after 400 bytes, most of them in pairs. */
static void long_names(void)
{
	char name[403] = "x";

	for (int i = 0; i < 200; i++)
		strcat(name, "\xc3\xa9");
	for (int i = 0; i < 3; i++) {
		name[401] = i ? 'b' : 'a';
		end(begin(name));
	}
}

static void *once(void *unused)
{
	end(begin("thread"));
	return unused;
}

/* One call of "parent", and N each of "thread" and "child", on threads and processes of their own. */
static void churn(void)
{
	corescope_region_t parent = begin("parent");

	for (long i = 0; i < n; i++) {
		pthread_t thread;
		int status;

		pthread_create(&thread, NULL, once, NULL);
		pthread_join(thread, NULL);
		if (!fork()) {
			end(begin("child"));
			_exit(end(parent));
		}
		wait(&status);
		if (status)
			exit(1);
	}
	end(parent);
}

#ifdef __aarch64__
__attribute__((noipa)) static void measure(const char *name, long turns, int nested)
{
	corescope_region_t region = begin(name);

	__asm__ volatile("1: subs %0, %0, #1\n\tb.ne 1b" : "+r"(turns) : : "cc");
	while (nested--)
		measure("nested", 1, 0);
	end(region);
}

/* "long" takes 2 * N instructions more than "short". "one", "two" and "many" are "short" with 1, 2
 * and 1002 regions inside. */
static void instructions(void)
{
	measure("warm-up", 1, 1);
	measure("short", 1, 0);
	measure("long", 1 + n, 0);
	measure("one", 1, 1);
	measure("two", 1, 2);
	measure("many", 1, 1002);
}
#endif

int main(int argc, char **argv)
{
#define SCENE(name) if (argc > 1 && !strcmp(argv[1], #name)) return name(), 0
	n = argc > 2 ? atol(argv[2]) : 0;
	page = sysconf(_SC_PAGESIZE);
	SCENE(faults);
	SCENE(totals);
	SCENE(order);
	SCENE(graph);
	SCENE(crash);
	SCENE(misuse);
	SCENE(flood);
	SCENE(long_names);
	SCENE(churn);
#ifdef __aarch64__
	SCENE(instructions);
#endif
	return 2;
}
