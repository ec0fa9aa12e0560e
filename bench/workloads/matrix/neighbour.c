/* The load that is outside the runtime. */
#include "bench/common/child.h"
#include "bench/workloads/matrix/matrix.h"

#include <stdlib.h>
#include <time.h>

struct neighbour {
    int count;
    pid_t processes[CPU_SETSIZE];
    clockid_t clocks[CPU_SETSIZE];
};

static void add_process(struct neighbour *neighbour, int cpu)
{
    static const char *const command[] = {"sh", "-c", "while :; do :; done", NULL};
    cpu_set_t only;

    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    pid_t process = child_start(command, &only, -1);
    if ((errno = clock_getcpuclockid(process, &neighbour->clocks[neighbour->count])))
        die("cannot read a neighbour's CPU time: %m");
    neighbour->processes[neighbour->count++] = process;
}

struct neighbour *neighbour_start(void)
{
    struct neighbour *neighbour = allocated(calloc(1, sizeof *neighbour));
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        die("cannot read the CPU affinity: %m");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            add_process(neighbour, cpu);
    return neighbour;
}

void neighbour_stop(struct neighbour *neighbour)
{
    for (int i = 0; i < neighbour->count; i++) {
        check(child_is_running(neighbour->processes[i]), "a neighbour ended early");
        child_end(neighbour->processes[i]);
    }
    free(neighbour);
}

int64_t neighbour_work(const struct neighbour *neighbour)
{
    int64_t sum_us = 0;

    for (int i = 0; i < neighbour->count; i++) {
        struct timespec time;

        if (clock_gettime(neighbour->clocks[i], &time) != 0)
            die("cannot read a neighbour's CPU time: %m");
        sum_us += time.tv_sec * 1000000 + time.tv_nsec / 1000;
    }
    return sum_us;
}
