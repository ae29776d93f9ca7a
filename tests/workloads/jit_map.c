/* A JIT compiler that names its code in /tmp/perf-PID.map, always at the same address.
 *
 * Usage: jit_map [-e] [-w] NAME...
 *   -e   write the map only at the end, as Java does
 *   -w   after each function, print a line and wait for one
 *
 * Truth: each NAME takes the memory of the one before, and 30 page faults.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef void (*code)(volatile char *, int, long);

extern const char __start_pattern[], __stop_pattern[];

/* What is "compiled" is a copy of this, which refers to nothing outside itself. */
__attribute__((noipa, section("pattern"), used)) void pattern_code(volatile char *next, int pages, long step)
{
	volatile int left = pages;

	for (; left > 0; left--, next += step)
		*next = 1;
}

static void announce(void *memory, size_t size, const char *name)
{
	static FILE *map;
	char path[32];

	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	if (!map && !(map = fopen(path, "w")))
		_exit(1);
	fprintf(map, "%lx %zx %s\n", (unsigned long)memory, size, name);
	fflush(map);
}

static void wait_for_line(void)
{
	printf("%d\n", getpid());
	fflush(stdout);
	for (int next = 0; next != '\n' && next != EOF;)
		next = getchar();
}

int main(int count, char **arguments)
{
	int at_end = 0, waits = 0, flags = MAP_PRIVATE | MAP_ANONYMOUS;
	long page = sysconf(_SC_PAGESIZE);
	size_t size = __stop_pattern - __start_pattern;

	for (int option; (option = getopt(count, arguments, "ew")) != -1;)
		*(option == 'e' ? &at_end : &waits) = 1;
	char *memory = mmap((void *)0x20000000, page, PROT_READ | PROT_WRITE | PROT_EXEC, flags | MAP_FIXED, -1, 0);

	memcpy(memory, __start_pattern, size);
	__builtin___clear_cache(memory, memory + size);
	for (int next = optind; next < count; next++) {
		char *pages = mmap(NULL, 30 * page, PROT_READ | PROT_WRITE, flags, -1, 0);

		madvise(pages, 30 * page, MADV_NOHUGEPAGE);
		if (!at_end)
			announce(memory, size, arguments[next]);
		((code)memory)(pages, 30, page);
		if (waits)
			wait_for_line();
	}
	if (at_end && optind < count)
		announce(memory, size, arguments[count - 1]);
	return 0;
}
