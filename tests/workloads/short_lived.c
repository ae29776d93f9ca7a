/* Writes, runs and deletes many programs, each with a build ID and a function name of its own.
 *
 * Build it twice, both times with -Wl,--build-id=0x5858585858585858: once with -DTEMPLATE.
 * Usage: short_lived TEMPLATE COUNT [PADDING]
 *
 * Truth: program N takes 3 page faults in `work_N`, where N has eight digits.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef TEMPLATE
__attribute__((noipa)) void work_XXXXXXXX(volatile char *pages)
{
	for (int page = 0; page < 3; page++)
		pages[page << 16] = 1;
}

int main(void)
{
	work_XXXXXXXX(mmap(NULL, 3 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	return 0;
}
#else
int main(int count, char **arguments)
{
	static char template[1 << 20], program[sizeof template];
	long size = read(open(arguments[1], O_RDONLY | O_CLOEXEC), template, sizeof template);

	for (int number = 0; number < atoi(arguments[2]); number++) {
		char name[16], *command[] = { name, NULL };
		int status, file;
		pid_t child;

		snprintf(name, sizeof name, "%08d", number);
		memcpy(program, template, size);
		for (char *at = program; (at = memmem(at, program + size - at, "XXXXXXXX", 8));)
			memcpy(at, name, 8);
		file = open(name, O_WRONLY | O_CREAT | O_EXCL, 0700);
		if (write(file, program, size) != size ||
		    ftruncate(file, size + (count > 3 ? atol(arguments[3]) : 0)) || close(file) ||
		    posix_spawn(&child, name, NULL, NULL, command, environ) ||
		    waitpid(child, &status, 0) < 0 || status || unlink(name))
			return 1;
	}
	return 0;
}
#endif
