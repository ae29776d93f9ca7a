/* Regions: named parts of a program's own work. Link with -lcorescope.
 *
 * 'corescope run' and 'corescope record --regions' record them, with no set-up call. When nothing
 * listens, they cost a few nanoseconds. Any thread may call any function here, but no signal handler.
 */
#ifndef CORESCOPE_REGION_H
#define CORESCOPE_REGION_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One instance of a region. It may be passed to other threads, also after its end. 0 stands for none. */
typedef uint64_t corescope_region_t;

enum corescope_region_status {
	CORESCOPE_REGION_OK = 0,
	/* It has ended already, or began on another thread. The recording counts these too. */
	CORESCOPE_REGION_NOT_OPEN = -1,
	CORESCOPE_REGION_FAILED = -2
};

/* The name is copied, and past 255 bytes is cut and ends in a hash of all of it.
 * A thread may have 256 regions open. */
corescope_region_t corescope_region_begin(const char *name);

/* On the thread that began it. Regions may end in any order. */
int corescope_region_end(corescope_region_t region);

/* Says that `region` could not finish before `earlier` had. */
void corescope_region_depends_on(corescope_region_t region, corescope_region_t earlier);

/* From now on, adds up each region in this process, with no recorder. `events` is a list such as
 * "cycles,instructions" of at most 12, or NULL for calls and time only. It can be called once.
 * On CORESCOPE_REGION_FAILED, the cause and its fix are in `message`, if that is not NULL. */
int corescope_region_keep_totals(const char *events, char *message, size_t message_size);

enum corescope_accuracy { CORESCOPE_NOT_COUNTED = 0, CORESCOPE_MEASURED = 1, CORESCOPE_SCALED = 2 };

/* Later versions may add fields at the end. */
struct corescope_region_total {
	const char *name;
	uint64_t calls;
	/* With nested regions, as are the counts. */
	uint64_t time_ns;
	/* One for each event, in order. They mean nothing if they are CORESCOPE_NOT_COUNTED. */
	const uint64_t *counts;
	size_t nr_counts;
	int accuracy;
};

/* Calls `visit` for each region that has ended so far, in order of name. `total` lasts for the call. */
void corescope_region_totals(void (*visit)(const struct corescope_region_total *total, void *context), void *context);

#ifdef __cplusplus
}

namespace corescope {

/* A region that ends with its scope. */
class region {
public:
	explicit region(const char *name) noexcept : handle_(corescope_region_begin(name)) {}
	region(const region &) = delete;
	region &operator=(const region &) = delete;
	~region() { corescope_region_end(handle_); }

	corescope_region_t handle() const noexcept { return handle_; }
	void depends_on(corescope_region_t earlier) const noexcept { corescope_region_depends_on(handle_, earlier); }

private:
	corescope_region_t handle_;
};

} /* namespace corescope */

#define CORESCOPE_JOIN_(a, b) a##b
#define CORESCOPE_JOIN(a, b) CORESCOPE_JOIN_(a, b)
/* Makes the rest of the block a region. */
#define CORESCOPE_REGION(name) ::corescope::region CORESCOPE_JOIN(corescope_region_at_, __LINE__)(name)
#endif

#endif
