/* A JIT compiler that names its code in /tmp/perf-PID.map, always at the same address.
 *
 * Usage: jit_map [-e] [-w] [-d] [-u] [-x] NAME...
 *   -e   write the map only at the end, as Java does
 *   -w   after each function, print a line and wait for one
 *   -d   after the first function, go on as a child whose parent has ended
 *   -u   once the memory is mapped, wait for a line and give up root
 *   -x   at the end, become a program that runs the same code and writes no map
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

	if (!strcmp(name, "unlisted"))
		return;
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
	int has[128] = { 0 }, flags = MAP_PRIVATE | MAP_ANONYMOUS;
	long page = sysconf(_SC_PAGESIZE);
	size_t size = __stop_pattern - __start_pattern;

	for (int option; (option = getopt(count, arguments, "ewdux")) != -1;)
		has[option] = 1;
	char *memory = mmap((void *)0x20000000, page, PROT_READ | PROT_WRITE | PROT_EXEC, flags | MAP_FIXED, -1, 0);

	memcpy(memory, __start_pattern, size);
	__builtin___clear_cache(memory, memory + size);
	if (has['u'] && (wait_for_line(), setuid(65534)))
		return 1;
	for (int next = optind; next < count; next++) {
		char *pages = mmap(NULL, 30 * page, PROT_READ | PROT_WRITE, flags, -1, 0);

		madvise(pages, 30 * page, MADV_NOHUGEPAGE);
		if (!has['e'])
			announce(memory, size, arguments[next]);
		((code)memory)(pages, 30, page);
		if (has['w'])
			wait_for_line();
		if (has['d'] && next == optind && fork())
			return 0;
		if (has['d'])
			usleep(300000);
	}
	if (has['e'] && optind < count)
		announce(memory, size, arguments[count - 1]);
	if (has['x'])
		execl(arguments[0], arguments[0], "-w", "unlisted", NULL);
	return 0;
}
