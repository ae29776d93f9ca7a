/* Where the library's messages go. */
#ifndef CORESCOPE_PERF_CORE_H
#define CORESCOPE_PERF_CORE_H

#include <stdarg.h>

#ifndef LIBPERF_API
#ifdef __cplusplus
#define LIBPERF_API extern "C" __attribute__((visibility("default")))
#else
#define LIBPERF_API __attribute__((visibility("default")))
#endif
#endif

enum libperf_print_level {
    LIBPERF_ERR,
    LIBPERF_WARN,
    LIBPERF_INFO,
    LIBPERF_DEBUG,
    LIBPERF_DEBUG2,
    LIBPERF_DEBUG3
};

typedef int (*libperf_print_fn_t)(enum libperf_print_level level, const char *format,
                                  va_list arguments);

/* Sends messages to `print`, or nowhere if it is NULL. Until then they go to standard error. */
LIBPERF_API void libperf_init(libperf_print_fn_t print);

#endif
