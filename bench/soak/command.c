/* belay-bench soak: runs the pairs for a set time, and then checks that the counts balance. */
#include "bench/soak/soak.h"

#include "bench/commands.h"
#include "bench/common/options.h"
#include "bench/common/report.h"
#include "bench/common/terminal.h"
#include "bench/workloads/loopback.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SAMPLES = 20,
    POLL_US = 1000,
    PROGRESS_POLLS = 200,
    HANG_POLLS = 60000, /* polls and not time, so that a suspended soak is no hang */
};

static const char *const count_names[SOAK_COUNTS] = {
    [SOAK_CANCELS] = "cancels",
    [SOAK_TASKS_STARTED] = "tasks_started",
    [SOAK_TASKS_ENDED] = "tasks_ended",
    [SOAK_TASKS_CANCELLED] = "tasks_cancelled",
    [SOAK_BYTES_SENT] = "bytes_sent",
    [SOAK_BYTES_RECEIVED] = "bytes_received",
    [SOAK_BYTES_RESET] = "bytes_reset",
    [SOAK_ITEMS_SENT] = "items_sent",
    [SOAK_ITEMS_RECEIVED] = "items_received",
    [SOAK_CONNECTIONS] = "connections",
    [SOAK_RESETS] = "resets",
};

struct monitored_pair {
    struct soak_pair pair;
    belay_task *task;    /* NULL once it has ended */
    int64_t tasks_ended; /* when it was last seen to move */
    int64_t moved_at_polls;
};

struct monitor {
    struct soak soak;
    struct monitored_pair *pairs;
    int64_t pair_count;
    int64_t time_ns;
    bool json;
    int64_t start_ns;
    int64_t polls;
    json_t *samples;
    _Atomic int64_t drops;
};

static int64_t total(const struct monitor *monitor, enum soak_count count)
{
    int64_t sum = 0;

    for (int64_t i = 0; i < monitor->pair_count; i++)
        sum += monitor->pairs[i].pair.counts[count];
    return sum;
}

static int64_t resident_bytes(void)
{
    char text[128];
    char *rest;
    FILE *file = fopen("/proc/self/statm", "re");

    if (!file || !fgets(text, sizeof text, file))
        die("cannot read /proc/self/statm: %m");
    fclose(file);
    (void)strtoll(text, &rest, 10);
    return strtoll(rest, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static int open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = -1; /* the directory's own */

    if (!directory)
        die("cannot read /proc/self/fd: %m");
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

static void on_report(const belay_report *report, void *context)
{
    struct monitor *monitor = context;

    if (report->kind == BELAY_REPORT_DROPPED)
        monitor->drops++;
    else if (report->kind == BELAY_REPORT_NOTICE || report->kind == BELAY_REPORT_STALL)
        complain("%s", report->message);
    else
        die("%s", report->message);
}

static double elapsed_s(const struct monitor *monitor)
{
    return (double)(belay_now() - monitor->start_ns) / 1e9;
}

static void take_sample(struct monitor *monitor)
{
    json_int_t cancels = total(monitor, SOAK_CANCELS);
    json_int_t resident = resident_bytes();
    int descriptors = open_descriptors();

    json_array_append_new(monitor->samples,
                          json_pack("{sf sI sI si}", "seconds", elapsed_s(monitor), "cancels",
                                    cancels, "resident_bytes", resident, "descriptors",
                                    descriptors));
    if (monitor->json)
        return;
    progress_clear();
    printf("%9.1f %13lld %12.1f %12d\n", elapsed_s(monitor), cancels, (double)resident / 1e6,
           descriptors);
    fflush(stdout);
}

/* Returns whether the pair is still running. Dies if it has failed or hangs. */
static bool poll_pair(struct monitor *monitor, struct monitored_pair *monitored)
{
    int64_t tasks_ended = monitored->pair.counts[SOAK_TASKS_ENDED];
    int status;

    if (monitored->task && belay_task_wait_blocking(monitored->task, 0, &status) == 0) {
        if (status < 0)
            die("soak: a pair failed: %s", belay_strerror(status));
        belay_task_release(monitored->task);
        monitored->task = NULL;
    }
    if (!monitored->task || tasks_ended != monitored->tasks_ended) {
        monitored->tasks_ended = tasks_ended;
        monitored->moved_at_polls = monitor->polls;
    }
    if (monitor->polls - monitored->moved_at_polls > HANG_POLLS)
        die("soak: a pair has not moved for a minute, so a wake, a cancel or a connection is lost");
    return monitored->task != NULL;
}

/* Returns whether any pair is still running. */
static bool poll_pairs(struct monitor *monitor)
{
    int64_t elapsed_ns = belay_now() - monitor->start_ns;
    int64_t samples_due = elapsed_ns / (monitor->time_ns / SAMPLES);
    bool running = false;

    soak_swap_target(&monitor->soak, NULL);
    if (!monitor->soak.stopping && samples_due > (int64_t)json_array_size(monitor->samples))
        take_sample(monitor);
    if (elapsed_ns >= monitor->time_ns || interrupted())
        monitor->soak.stopping = true;
    if (++monitor->polls % PROGRESS_POLLS == 0)
        progress("%.0f of %.0f s, %jd cancels", elapsed_s(monitor), (double)monitor->time_ns / 1e9,
                 (intmax_t)total(monitor, SOAK_CANCELS));
    for (int64_t i = 0; i < monitor->pair_count; i++)
        running |= poll_pair(monitor, &monitor->pairs[i]);
    return running;
}

static void run_pairs(struct monitor *monitor, unsigned workers)
{
    belay_config config = {.workers = workers, .on_error = on_report, .error_context = monitor};
    belay_runtime *runtime;

    if (belay_runtime_start(&runtime, &config) != 0)
        die("cannot start a runtime");
    monitor->start_ns = belay_now();
    for (int64_t i = 0; i < monitor->pair_count; i++) {
        struct soak_pair *pair = &monitor->pairs[i].pair;

        pair->soak = &monitor->soak;
        pair->random = (uint64_t)belay_now();
        if (belay_submit(runtime, &monitor->pairs[i].task, soak_run_pair, .pair = pair) != 0)
            die("out of memory");
    }
    while (poll_pairs(monitor))
        usleep(POLL_US);
    soak_swap_target(&monitor->soak, NULL);
    if (belay_runtime_stop(runtime, BELAY_SEC(60)) != 0)
        die("soak: the runtime did not stop");
    progress_clear();
}

/* What went in and never came out. Each must be zero. */
static json_t *audit(struct monitor *monitor, int descriptors_before)
{
    json_int_t bytes = total(monitor, SOAK_BYTES_SENT) - total(monitor, SOAK_BYTES_RECEIVED) -
                       total(monitor, SOAK_BYTES_RESET);
    json_int_t items = total(monitor, SOAK_ITEMS_SENT) - total(monitor, SOAK_ITEMS_RECEIVED);
    json_int_t tasks = total(monitor, SOAK_TASKS_STARTED) - total(monitor, SOAK_TASKS_ENDED);

    return json_pack("{sI sI sI si si}", "bytes", bytes, "items", items, "tasks", tasks, "permits",
                     SOAK_PERMITS - (int)belay_semaphore_available(&monitor->soak.permits),
                     "descriptors", open_descriptors() - descriptors_before);
}

static bool is_balanced(json_t *lost)
{
    const char *name;
    json_t *count;
    bool balanced = true;

    json_object_foreach(lost, name, count) {
        if (json_integer_value(count) != 0) {
            complain("soak: %s unaccounted for: %lld", name, json_integer_value(count));
            balanced = false;
        }
    }
    return balanced;
}

static void print_totals(json_t *totals)
{
    const char *name;
    json_t *count;

    putchar('\n');
    json_object_foreach(totals, name, count)
        printf("%-16s %15lld\n", name, json_integer_value(count));
}

static bool report_totals(struct monitor *monitor, int descriptors_before)
{
    json_t *lost = audit(monitor, descriptors_before);
    json_t *totals = json_object();

    for (enum soak_count count = 0; count < SOAK_COUNTS; count++)
        json_object_set_new(totals, count_names[count], json_integer(total(monitor, count)));
    json_object_set_new(totals, "tasks_dropped", json_integer(monitor->drops));
    json_t *report =
        allocated(json_pack("{sf sb so so so so}", "seconds", elapsed_s(monitor), "interrupted",
                            interrupted(), "totals", totals, "lost", lost, "samples",
                            monitor->samples, "machine", describe_machine()));
    if (monitor->json)
        print_json(report);
    else
        print_totals(totals);
    bool balanced = is_balanced(lost);
    if (balanced && !monitor->json)
        puts("\nEvery byte, item, task, permit and descriptor is accounted for.");
    json_decref(report);
    return balanced;
}

static void prepare(struct monitor *monitor)
{
    monitor->pairs = allocated(calloc((size_t)monitor->pair_count, sizeof *monitor->pairs));
    monitor->samples = allocated(json_array());
    belay_semaphore_add(&monitor->soak.permits, SOAK_PERMITS);
    for (size_t i = 0; i < sizeof monitor->soak.pattern; i++)
        monitor->soak.pattern[i] = i < SOAK_PERIOD
                                       ? (char)soak_random_below(&monitor->pairs->pair, 256)
                                       : monitor->soak.pattern[i - SOAK_PERIOD];
}

int soak_command(int argc, char **argv)
{
    static struct monitor monitor;
    int64_t workers = 0;

    monitor.pair_count = 64;
    monitor.time_ns = BELAY_SEC(60);
    const struct option_spec options[] = {
        {"time", "TIME", "How long to run (default 1m)", DURATION(&monitor.time_ns),
         .min = BELAY_MS(1), .max = BELAY_SEC(30 * 86400)},
        {"workers", "W", "Worker threads (default: one for each core)", COUNT(&workers), .min = 1,
         .max = 1024},
        {"connections", "C", "Connections at a time (default 64)", COUNT(&monitor.pair_count),
         .min = 1, .max = 4096},
        {"json", NULL, "Print one line of JSON", .flag = &monitor.json},
        {0},
    };
    const struct usage usage = {
        .synopsis = "soak [OPTION]...",
        .summary =
            "Mixes traffic, timeouts, cancels and resets on 127.0.0.1, and fails if anything "
            "is lost.",
        .options = options,
    };
    parse_command_line(&usage, argc, argv);

    prepare(&monitor);
    allow_all_descriptors();
    catch_interrupt();
    if (!monitor.json)
        printf("%9s %13s %12s %12s\n", "seconds", "cancels", "resident MB", "descriptors");
    int descriptors_before = open_descriptors();
    run_pairs(&monitor, (unsigned)workers);
    bool balanced = report_totals(&monitor, descriptors_before);
    free(monitor.pairs);
    return balanced ? EXIT_SUCCESS : EXIT_FAILURE;
}
