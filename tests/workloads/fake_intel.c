/* A library for LD_PRELOAD with which perf takes an AMD CPU for Intel's, as it records PT on no other.
 *
 * perf prints the vendor's name into a string, and then compares that. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <string.h>

typedef int printer(char *, size_t, int, size_t, const char *, va_list);

int __vsnprintf_chk(char *text, size_t size, int flag, size_t room, const char *format, va_list list)
{
	int length = ((printer *)dlsym(RTLD_NEXT, "__vsnprintf_chk"))(text, size, flag, room, format, list);

	if (size > 0 && !strncmp(text, "AuthenticAMD,", 13))
		memcpy(text, "GenuineIntel,", 13);
	return length;
}
