#include "bench/common/report.h"

#include "bench/common/terminal.h"

#include <hwloc.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

const struct percentile percentiles[] = {
    {"p50", "p50", 0.5},  {"p75", "p75", 0.75},     {"p90", "p90", 0.9}, {"p95", "p95", 0.95},
    {"p99", "p99", 0.99}, {"p999", "p99.9", 0.999}, {"max", "max", 1},   {0},
};

void report_add_percentiles(json_t *report, struct samples *samples)
{
    for (const struct percentile *p = percentiles; p->key; p++)
        json_object_set_new(report, p->key,
                            json_integer(llround(samples_quantile(samples, p->fraction))));
    json_object_set_new(report, "samples", json_integer((json_int_t)samples->count));
}

double report_number(const json_t *report, const char *key)
{
    const json_t *field = json_object_get(report, key);

    return json_is_number(field) ? json_number_value(field) : NAN;
}

const char *report_text(const json_t *report, const char *key)
{
    const char *text = json_string_value(json_object_get(report, key));

    return text ? text : "";
}

const char *program_name(const char *path)
{
    json_t *text = json_string(basename(path));

    if (!text)
        die("the name \"%s\" is not UTF-8", basename(path));
    json_decref(text);
    return basename(path);
}

static struct label cpu_model(void)
{
    hwloc_topology_t topology;

    if (hwloc_topology_init(&topology) != 0 || hwloc_topology_load(topology) != 0)
        die("cannot read the machine's topology: %m");
    hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
    const char *model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;
    struct label result = label("%s", model ? model : "unknown CPU");
    hwloc_topology_destroy(topology);
    return result;
}

json_t *describe_machine(void)
{
    struct utsname system;
    cpu_set_t allowed;

    uname(&system);
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        CPU_ZERO(&allowed);
    return allocated(json_pack("{ss si ss ss ss}", "cpu", cpu_model().text, "cpus",
                               CPU_COUNT(&allowed), "kernel", system.release, "belay",
                               BENCH_VERSION, "library", library_linkage));
}

void print_machine(FILE *stream, const json_t *machine)
{
    fprintf(stream, "%s, %.0f CPUs, Linux %s; belay %s, %s\n", report_text(machine, "cpu"),
            report_number(machine, "cpus"), report_text(machine, "kernel"),
            report_text(machine, "belay"), report_text(machine, "library"));
}

static struct label field_figure(const json_t *report, const char *key)
{
    return format_figure(report_number(report, key), report_text(report, "unit"));
}

/* Two buckets to each doubling. */
static int bucket_of(double ns)
{
    return ns < 1 ? 0 : (int)(2 * log2(ns));
}

static void print_histogram(struct samples *samples)
{
    static const char bar[] = "##################################################";
    size_t counts[2 * 64] = {0};
    size_t tallest = 1;

    for (size_t i = 0; i < samples->count; i++) {
        size_t count = ++counts[bucket_of(samples->values[i])];
        tallest = count > tallest ? count : tallest;
    }
    int last = bucket_of(samples_quantile(samples, 1));
    for (int i = bucket_of(samples_quantile(samples, 0)); i <= last; i++) {
        size_t length = (counts[i] * (sizeof bar - 1) + tallest - 1) / tallest;

        if (counts[i] > 0 || counts[i - 1] > 0) /* One line stands for a run of empty buckets. */
            printf("  from %8s %8zu %.*s\n", format_figure(exp2(i / 2.0), "ns").text, counts[i],
                   (int)length, bar);
    }
}

void print_latencies(const json_t *report, struct samples *samples)
{
    for (const struct percentile *p = percentiles; p->key; p++)
        printf("  %-6s%9s\n", p->name, field_figure(report, p->key).text);
    printf("  %zu samples\n", samples->count);
    if (json_object_get(report, "bg_turns_per_s"))
        printf("  The load made %.0f turns a second, from %.0f to %.0f for each task\n",
               report_number(report, "bg_turns_per_s"), report_number(report, "bg_turns_min"),
               report_number(report, "bg_turns_max"));
    if (json_object_get(report, "traffic_per_s"))
        printf("  The sockets made %.0f round trips a second\n",
               report_number(report, "traffic_per_s"));
    putchar('\n');
    print_histogram(samples);
}

void print_table_head(const json_t *like)
{
    printf("\n%-28s %7s %9s", "workload", "workers", "n");
    if (json_object_get(like, "samples"))
        printf(" %9s %9s %9s %9s %8s %12s\n", "p50", "p99", "p99.9", "max", "samples",
               "load turns/s");
    else
        printf(" %11s %8s\n", "figure", "rounds");
}

static struct label field_count(const json_t *report, const char *key)
{
    double count = report_number(report, key);

    return isnan(count) ? label("-") : label("%.0f", count);
}

static struct label remark_on(const json_t *report)
{
    double bytes = report_number(json_object_get(report, "parameters"), "bytes");

    if (json_object_get(report, "requests_per_s"))
        return label("  user %s, %.0f requests/s, %.0f%% busy", field_figure(report, "user").text,
                     report_number(report, "requests_per_s"),
                     report_number(report, "busy_percent"));
    if (!isnan(bytes))
        return label("  %s",
                     format_figure(1e3 * bytes / report_number(report, "value"), "MB/s").text);
    return label("%s", "");
}

void print_table_row(const char *title, const json_t *report)
{
    printf("%-28s %7s %9s", title, field_count(report, "workers").text,
           field_count(report, "n").text);
    if (json_object_get(report, "samples"))
        printf(" %9s %9s %9s %9s %8s %12s\n", field_figure(report, "p50").text,
               field_figure(report, "p99").text, field_figure(report, "p999").text,
               field_figure(report, "max").text, field_count(report, "samples").text,
               field_count(report, "bg_turns_per_s").text);
    else
        printf(" %11s %8s%s\n", field_figure(report, "value").text,
               field_count(report, "rounds").text, remark_on(report).text);
}
