/* CPU and thread maps. With -DEXPORTED_ONLY, this uses only what libperf.so exports. */
#include "check.h"

/* Gives the map up. */
static bool is(struct perf_cpu_map *map, const char *wanted)
{
    char text[64] = "";
    struct perf_cpu cpu;
    int index;

    if (map)
        perf_cpu_map__for_each_cpu(cpu, index, map)
            sprintf(text + strlen(text), index ? " %d" : "%d", cpu.cpu);
    perf_cpu_map__put(map);
    return !strcmp(text, wanted);
}

static void parsing(void)
{
    static const char *const lists[][2] = {
        {"5,0-2", "0 1 2 5"}, {"", "-1"}, {"0x10,010", "8 16"}, {"3,", "3"}, {"3,x,4", "3"}, {"1,1", ""},
        {"0-2,1", ""}, {"2-1", ""}, {"1-", ""}, {"-1", ""}, {"x", ""}, {"1 2", ""}, {"1\n", ""}, {"2147483647", ""},
    };
    char lines[] = "4-6,1,5\n9\n";
    FILE *file = fmemopen(lines, strlen(lines), "r");

    for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++)
        CHECK(is(perf_cpu_map__new(lists[i][0]), lists[i][1]));
    CHECK(is(perf_cpu_map__read(file), "1 4 5 6"));
    CHECK(is(perf_cpu_map__read(file), "9"));
    CHECK(is(perf_cpu_map__read(file), ""));
    fclose(file);

    struct perf_cpu_map *online[] = {perf_cpu_map__new_online_cpus(), perf_cpu_map__new(NULL)};
    for (int i = 0; i < 2; i++) {
        EXPECT(perf_cpu_map__nr(online[i]), sysconf(_SC_NPROCESSORS_ONLN));
        CHECK(perf_cpu_map__has(online[i], (struct perf_cpu){sched_getcpu()}));
        perf_cpu_map__put(online[i]);
    }
}

/* Gives the map up. */
static void questions(struct perf_cpu_map *map, int size, int min, int max, int sum, bool any)
{
    struct perf_cpu cpu;
    int index, total = 0, indices = 0;

    EXPECT(perf_cpu_map__nr(map), size);
    EXPECT(perf_cpu_map__min(map).cpu, min);
    EXPECT(perf_cpu_map__max(map).cpu, max);
    EXPECT(perf_cpu_map__cpu(map, size).cpu, -1);
    EXPECT(perf_cpu_map__is_empty(map), !map);
    EXPECT(perf_cpu_map__has_any_cpu(map), any);
    EXPECT(perf_cpu_map__has_any_cpu_or_is_empty(map), any || !map);
    EXPECT(perf_cpu_map__is_any_cpu_or_is_empty(map), max == -1);
    EXPECT(perf_cpu_map__has(map, (struct perf_cpu){-1}), any);
    EXPECT(perf_cpu_map__has(map, (struct perf_cpu){4}), 0);
    perf_cpu_map__for_each_cpu_skip_any(cpu, index, map)
        total += cpu.cpu;
    EXPECT(total, sum);
    perf_cpu_map__for_each_idx(index, map)
        indices++;
    EXPECT(indices, size);
    CHECK(perf_cpu_map__get(map) == map);
    perf_cpu_map__put(map);
    perf_cpu_map__put(map);
}

#ifndef EXPORTED_ONLY
static void set_operations(void)
{
    struct perf_cpu_map *low = perf_cpu_map__new("1-3"), *high = perf_cpu_map__new("3,5");
    struct perf_cpu_map *five = perf_cpu_map__new("5"), *same = perf_cpu_map__new("5,3");

    CHECK(is(perf_cpu_map__merge(perf_cpu_map__get(low), high), "1 2 3 5"));
    CHECK(is(perf_cpu_map__merge(NULL, high), "3 5"));
    CHECK(perf_cpu_map__merge(high, five) == high);
    CHECK(is(perf_cpu_map__intersect(low, high), "3"));
    CHECK(is(perf_cpu_map__intersect(high, five), "5"));
    CHECK(is(perf_cpu_map__intersect(low, five), ""));
    CHECK(is(perf_cpu_map__intersect(low, NULL), ""));
    CHECK(perf_cpu_map__equal(high, same) && perf_cpu_map__equal(NULL, NULL));
    CHECK(!perf_cpu_map__equal(high, low) && !perf_cpu_map__equal(high, NULL));
    questions(perf_cpu_map__merge(perf_cpu_map__new_any_cpu(), high), 3, 3, 5, 8, true);
    perf_cpu_map__put(low);
    perf_cpu_map__put(high);
    perf_cpu_map__put(five);
    perf_cpu_map__put(same);
}
#endif

static void threads(void)
{
    struct perf_thread_map *map = perf_thread_map__new_array(3, (pid_t[]){7, 5, 9});
    struct perf_thread_map *dummy = perf_thread_map__new_dummy();

    CHECK(perf_thread_map__get(map) == map);
    perf_thread_map__put(map);
    perf_thread_map__set_pid(map, 2, 11);
    EXPECT(perf_thread_map__nr(map), 3);
    EXPECT(perf_thread_map__pid(map, 1), 5);
    EXPECT(perf_thread_map__pid(map, 2), 11);
    CHECK(!perf_thread_map__comm(map, 0));
    EXPECT(perf_thread_map__nr(dummy), 1);
    EXPECT(perf_thread_map__pid(dummy, 0), -1);
    EXPECT(perf_thread_map__nr(NULL), 1);
    perf_thread_map__put(map);
    perf_thread_map__put(dummy);
}

int main(void)
{
    begin();
    parsing();
    questions(NULL, 1, -1, -1, 0, false);
    questions(perf_cpu_map__new_any_cpu(), 1, -1, -1, 0, true);
    questions(perf_cpu_map__new("7,2-3"), 3, 2, 7, 12, false);
#ifndef EXPORTED_ONLY
    set_operations();
#endif
    threads();
}
