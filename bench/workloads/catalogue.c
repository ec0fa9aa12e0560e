#include "bench/workloads/catalogue.h"

#include <stdio.h>
#include <strings.h>

static const struct workload *const tables[] = {
    cancel_matrix_workloads, cancel_load_workloads, cancel_workloads,  cancel_stuck_workloads,
    deadline_workloads,      fork_join_workloads,   channel_workloads, http_workloads,
    scope_workloads,         sync_workloads,        thread_workloads,  stream_workloads,
    service_workloads,
};

const struct workload *workload_at(size_t index)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct workload *workload = tables[i]; workload->name; workload++)
            if (index-- == 0)
                return workload;
    return NULL;
}

const struct workload *workload_named(const char *name)
{
    for (size_t i = 0; workload_at(i); i++)
        if (strcasecmp(name, workload_at(i)->name) == 0)
            return workload_at(i);
    die_of_usage("unknown workload \"%s\"; \"belay-bench run --help\" lists them", name);
}

void print_workloads(void)
{
    puts("\nWorkloads, with the default N:");
    for (size_t i = 0; workload_at(i); i++) {
        const struct workload *workload = workload_at(i);

        printf("  %-17s %8s  %s\n", workload->name,
               workload->n ? label("%jd", (intmax_t)workload->n).text : "", workload->summary);
    }
}
