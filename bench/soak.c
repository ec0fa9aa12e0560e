/* belay-bench soak: runs the lanes for a set time, and then checks that the books balance. */
#include "bench/soak.h"

#include "bench/commands.h"
#include "bench/options.h"
#include "bench/report.h"
#include "bench/terminal.h"
#include "bench/workloads/loopback.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SAMPLES = 20,
    TICK_US = 1000,
    PROGRESS_TICKS = 200,
    PATIENCE_TICKS = 60000, /* ticks and not time, so that a suspended soak is no hang */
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

struct watched_lane {
    struct soak_lane lane;
    belay_task *task;    /* NULL once it has ended */
    int64_t tasks_ended; /* when it was last seen to move */
    int64_t moved_at_ticks;
};

struct watch {
    struct soak soak;
    struct watched_lane *lanes;
    int64_t lane_count;
    int64_t time_ns;
    bool json;
    int64_t start_ns;
    int64_t ticks;
    json_t *samples;
    _Atomic int64_t drops;
};

static int64_t total(const struct watch *watch, enum soak_count count)
{
    int64_t sum = 0;

    for (int64_t i = 0; i < watch->lane_count; i++)
        sum += watch->lanes[i].lane.counts[count];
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

static void hear(const belay_report *report, void *context)
{
    struct watch *watch = context;

    if (report->kind == BELAY_REPORT_DROPPED)
        watch->drops++;
    else if (report->kind == BELAY_REPORT_NOTICE || report->kind == BELAY_REPORT_STALL)
        complain("%s", report->message);
    else
        die("%s", report->message);
}

static double elapsed_s(const struct watch *watch)
{
    return (double)(belay_now() - watch->start_ns) / 1e9;
}

static void take_sample(struct watch *watch)
{
    json_int_t cancels = total(watch, SOAK_CANCELS);
    json_int_t resident = resident_bytes();
    int descriptors = open_descriptors();

    json_array_append_new(watch->samples, json_pack("{sf sI sI si}", "seconds", elapsed_s(watch),
                                                    "cancels", cancels, "resident_bytes", resident,
                                                    "descriptors", descriptors));
    if (watch->json)
        return;
    progress_clear();
    printf("%9.1f %13lld %12.1f %12d\n", elapsed_s(watch), cancels, (double)resident / 1e6,
           descriptors);
    fflush(stdout);
}

/* Gives whether the lane is still running. Dies if it has failed or hangs. */
static bool look_at(struct watch *watch, struct watched_lane *watched)
{
    int64_t tasks_ended = watched->lane.counts[SOAK_TASKS_ENDED];
    int status;

    if (watched->task && belay_task_wait_blocking(watched->task, 0, &status) == 0) {
        if (status < 0)
            die("soak: a lane failed: %s", belay_strerror(status));
        belay_task_release(watched->task);
        watched->task = NULL;
    }
    if (!watched->task || tasks_ended != watched->tasks_ended) {
        watched->tasks_ended = tasks_ended;
        watched->moved_at_ticks = watch->ticks;
    }
    if (watch->ticks - watched->moved_at_ticks > PATIENCE_TICKS)
        die("soak: a lane has not moved for a minute, so a wake, a cancel or a connection is lost");
    return watched->task != NULL;
}

/* Gives whether any lane is still running. */
static bool tick(struct watch *watch)
{
    int64_t elapsed_ns = belay_now() - watch->start_ns;
    int64_t samples_due = elapsed_ns / (watch->time_ns / SAMPLES);
    bool running = false;

    soak_expose(&watch->soak, NULL);
    if (!watch->soak.stopping && samples_due > (int64_t)json_array_size(watch->samples))
        take_sample(watch);
    if (elapsed_ns >= watch->time_ns || interrupted())
        watch->soak.stopping = true;
    if (++watch->ticks % PROGRESS_TICKS == 0)
        progress("%.0f of %.0f s, %jd cancels", elapsed_s(watch), (double)watch->time_ns / 1e9,
                 (intmax_t)total(watch, SOAK_CANCELS));
    for (int64_t i = 0; i < watch->lane_count; i++)
        running |= look_at(watch, &watch->lanes[i]);
    return running;
}

static void run_lanes(struct watch *watch, unsigned workers)
{
    belay_config config = {.workers = workers, .on_error = hear, .error_context = watch};
    belay_runtime *runtime;

    if (belay_runtime_start(&runtime, &config) != 0)
        die("cannot start a runtime");
    watch->start_ns = belay_now();
    for (int64_t i = 0; i < watch->lane_count; i++) {
        struct soak_lane *lane = &watch->lanes[i].lane;

        lane->soak = &watch->soak;
        lane->random = (uint64_t)belay_now();
        if (belay_submit(runtime, &watch->lanes[i].task, soak_run_lane, .lane = lane) != 0)
            die("out of memory");
    }
    while (tick(watch))
        usleep(TICK_US);
    soak_expose(&watch->soak, NULL);
    if (belay_runtime_stop(runtime, BELAY_SEC(60)) != 0)
        die("soak: the runtime did not stop");
    progress_clear();
}

/* What went in and never came out. Each must be zero. */
static json_t *audit(struct watch *watch, int descriptors_before)
{
    json_int_t bytes = total(watch, SOAK_BYTES_SENT) - total(watch, SOAK_BYTES_RECEIVED) -
                       total(watch, SOAK_BYTES_RESET);
    json_int_t items = total(watch, SOAK_ITEMS_SENT) - total(watch, SOAK_ITEMS_RECEIVED);
    json_int_t tasks = total(watch, SOAK_TASKS_STARTED) - total(watch, SOAK_TASKS_ENDED);

    return json_pack("{sI sI sI si si}", "bytes", bytes, "items", items, "tasks", tasks, "permits",
                     SOAK_PERMITS - (int)belay_semaphore_available(&watch->soak.permits),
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

static bool conclude(struct watch *watch, int descriptors_before)
{
    json_t *lost = audit(watch, descriptors_before);
    json_t *totals = json_object();

    for (enum soak_count count = 0; count < SOAK_COUNTS; count++)
        json_object_set_new(totals, count_names[count], json_integer(total(watch, count)));
    json_object_set_new(totals, "tasks_dropped", json_integer(watch->drops));
    json_t *report = allocated(json_pack(
        "{sf sb so so so so}", "seconds", elapsed_s(watch), "interrupted", interrupted(), "totals",
        totals, "lost", lost, "samples", watch->samples, "machine", describe_machine()));
    if (watch->json)
        print_json(report);
    else
        print_totals(totals);
    bool balanced = is_balanced(lost);
    if (balanced && !watch->json)
        puts("\nEvery byte, item, task, permit and descriptor is accounted for.");
    json_decref(report);
    return balanced;
}

static void prepare(struct watch *watch)
{
    watch->lanes = allocated(calloc((size_t)watch->lane_count, sizeof *watch->lanes));
    watch->samples = allocated(json_array());
    belay_semaphore_add(&watch->soak.permits, SOAK_PERMITS);
    for (size_t i = 0; i < sizeof watch->soak.pattern; i++)
        watch->soak.pattern[i] = i < SOAK_PERIOD ? (char)soak_random_below(&watch->lanes->lane, 256)
                                                 : watch->soak.pattern[i - SOAK_PERIOD];
}

int soak_command(int argc, char **argv)
{
    static struct watch watch;
    int64_t workers = 0;

    watch.lane_count = 64;
    watch.time_ns = BELAY_SEC(60);
    const struct option_spec options[] = {
        {"time", "TIME", "How long to run (default 1m)", .duration_ns = &watch.time_ns,
         .min = BELAY_MS(1), .max = BELAY_SEC(30 * 86400)},
        {"workers", "W", "Worker threads (default: one for each core)", .count = &workers, .min = 1,
         .max = 1024},
        {"connections", "C", "Connections at a time (default 64)", .count = &watch.lane_count,
         .min = 1, .max = 4096},
        {"json", NULL, "Print one line of JSON", .flag = &watch.json},
        {0},
    };
    const struct usage usage = {
        .synopsis = "soak [OPTION]...",
        .summary =
            "Mixes traffic, timeouts, cancels and resets on 127.0.0.1, and fails if anything "
            "is lost.",
        .options = options,
    };
    int first = options_parse(&usage, argc, argv);
    if (first < argc)
        die_of_usage("unexpected argument \"%s\"", argv[first]);

    prepare(&watch);
    allow_all_descriptors();
    catch_interrupt();
    if (!watch.json)
        printf("%9s %13s %12s %12s\n", "seconds", "cancels", "resident MB", "descriptors");
    int descriptors_before = open_descriptors();
    run_lanes(&watch, (unsigned)workers);
    bool balanced = conclude(&watch, descriptors_before);
    free(watch.lanes);
    return balanced ? EXIT_SUCCESS : EXIT_FAILURE;
}
