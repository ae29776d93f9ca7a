/* Usage: maps_code FILE ADDRESS
 *
 * Maps all but the first page of FILE as code at ADDRESS, prints its process ID, and waits for the
 * end of its input. It never runs that code, which may be another architecture's. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int count, char **words)
{
	int file = count == 3 ? open(words[1], O_RDONLY) : -1;
	off_t size = lseek(file, 0, SEEK_END) - 4096;

	if (file < 0 || mmap((void *)strtoul(words[2], NULL, 0), size, PROT_READ | PROT_EXEC,
			     MAP_PRIVATE | MAP_FIXED, file, 4096) == MAP_FAILED)
		return 1;
	printf("%d\n", getpid());
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
