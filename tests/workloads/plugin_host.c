/* Loads a library, deletes it, and only later calls and unloads it. It waits for a line of input
 * before each of those two steps and before it ends, and prints one first.
 *
 * Meanwhile, threads come and go.
 *
 * Build it twice: once with -DPLUGIN -shared -fPIC. Usage: plugin_host PLUGIN
 *
 * Truth: `plugin_work` takes 25 page faults.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef PLUGIN
/* It makes the file too large for the recorder to read whole. */
const char padding[1 << 20] = { 1 };

void plugin_work(volatile char *pages)
{
	for (int page = 0; page < 25; page++)
		pages[page << 16] = 1;
}
#else
static void step(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
}

static void *hand_over(void *unused)
{
	pthread_t next;

	usleep(1000);
	pthread_detach(pthread_self());
	pthread_create(&next, NULL, hand_over, unused);
	return unused;
}

int main(int count, char **arguments)
{
	char *pages = mmap(NULL, 25 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *plugin = dlopen(arguments[count - 1], RTLD_NOW);
	pthread_t first;

	madvise(pages, 25 << 16, MADV_NOHUGEPAGE);
	pthread_create(&first, NULL, hand_over, NULL);
	step();
	if (!plugin || unlink(arguments[count - 1]))
		return 1;
	step();
	((void (*)(volatile char *))dlsym(plugin, "plugin_work"))(pages);
	dlclose(plugin);
	step();
	return 0;
}
#endif
