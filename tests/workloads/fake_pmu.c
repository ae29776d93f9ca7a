/* A library for LD_PRELOAD that stands in for a PMU. Each hardware event becomes `page-faults:u`.
 *
 * $FAKE_PMU_PRECISION is the highest precision that opens. Each attr that does is appended to the
 * file $FAKE_PMU_LOG, as words of the form NAME=NUMBER. With $FAKE_PMU_REFUSES_GUESTS, an event must
 * leave guests out, as on Apple's CPUs. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

static void log_attr(const struct perf_event_attr *attr, int leader)
{
	FILE *log = fopen(getenv("FAKE_PMU_LOG"), "a");

	fprintf(log, "type=%u config=%llu config1=%llu config2=%llu precise_ip=%d freq=%d period=%llu ",
		attr->type, attr->config, attr->config1, attr->config2, attr->precise_ip, attr->freq,
		attr->sample_period);
	fprintf(log, "sample_type=%llu exclude_user=%d exclude_kernel=%d is_member=%d wakeup_events=%u\n",
		attr->sample_type, attr->exclude_user, attr->exclude_kernel, leader >= 0,
		attr->watermark ? 0 : attr->wakeup_events);
	fclose(log);
}

long syscall(long number, ...)
{
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	union {
		struct perf_event_attr attr;
		char bytes[4096];
	} copy = { 0 };
	long words[6];
	va_list list;

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, long);
	va_end(list);

	const struct perf_event_attr *wanted = (void *)words[0];

	if (number == SYS_perf_event_open && wanted && wanted->type != PERF_TYPE_SOFTWARE) {
		if (wanted->precise_ip > atoi(getenv("FAKE_PMU_PRECISION")) ||
		    (getenv("FAKE_PMU_REFUSES_GUESTS") && !wanted->exclude_guest)) {
			errno = EOPNOTSUPP;
			return -1;
		}
		log_attr(wanted, (int)words[3]);
		memcpy(&copy, wanted, wanted->size);
		copy.attr.type = PERF_TYPE_SOFTWARE;
		copy.attr.config = PERF_COUNT_SW_PAGE_FAULTS;
		copy.attr.exclude_kernel = copy.attr.exclude_callchain_kernel = 1;
		words[0] = (long)&copy;
	}
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
