/* Asks libpfm4 about the PMU that LIBPFM_FORCE_PMU names.
 *
 * With "list", prints "event NAME PRECISE" for each event, and "mask ..." for its unit masks.
 * Otherwise reads names, and prints "CONFIG CONFIG1 PRECISE_IP EXCLUDE_USER EXCLUDE_KERNEL" or
 * libpfm's negative error number for each. */
#include <inttypes.h>
#include <perfmon/pfmlib_perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void list_event(int index)
{
    pfm_event_info_t event = {.size = sizeof event};
    if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        exit(1);
    printf("event %s %d\n", event.name, event.is_precise);
    for (int position = 0; position < event.nattrs; position++) {
        pfm_event_attr_info_t mask = {.size = sizeof mask};
        if (pfm_get_event_attr_info(index, position, PFM_OS_NONE, &mask) != PFM_SUCCESS)
            exit(1);
        if (mask.type == PFM_ATTR_UMASK)
            printf("mask %s %d\n", mask.name, mask.is_precise);
    }
}

static void list(const char *name)
{
    for (int id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof pmu};
        if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || strcmp(pmu.name, name))
            continue;
        for (int index = pmu.first_event; index != -1; index = pfm_get_event_next(index))
            list_event(index);
    }
}

static void encode(const char *name)
{
    struct perf_event_attr attr = {0};
    pfm_perf_encode_arg_t request = {.attr = &attr, .size = sizeof request};
    int error = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT_EXT, &request);
    if (error != PFM_SUCCESS)
        printf("%d\n", error);
    else
        printf("%" PRIu64 " %" PRIu64 " %d %d %d\n", (uint64_t)attr.config, (uint64_t)attr.config1,
               attr.precise_ip, attr.exclude_user, attr.exclude_kernel);
}

int main(int argc, char **argv)
{
    const char *pmu = getenv("LIBPFM_FORCE_PMU");
    char name[1024];
    if (!pmu || pfm_initialize() != PFM_SUCCESS)
        return 1;
    if (argc > 1 && !strcmp(argv[1], "list"))
        list(pmu);
    else
        while (scanf("%1023s", name) == 1)
            encode(name);
    return 0;
}
