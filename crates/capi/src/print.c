/* Calls a print function. This is C because stable Rust cannot make a va_list. */
#include <perf/core.h>

void capi_print(libperf_print_fn_t print, enum libperf_print_level level,
                     const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print(level, format, arguments);
    va_end(arguments);
}
