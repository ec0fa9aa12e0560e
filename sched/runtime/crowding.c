#include "sched/runtime/crowding.h"

#include <limits.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sched/base/checks.h"

#define COMPUTING_NS BELAY_US(50) /* without a sleep */
#define LONG_JOB_NS BELAY_MS(4)   /* of CPU time */
#define LONG_SLICE_NS BELAY_MS(10)

enum {
    TRUST = 8,           /* how many jobs in a row must not compute, to clear their function */
    METERED_REVIEWS = 4, /* a job that is not long by then is mostly waiting */
    LOWEST_PRIORITY = 19,
    RESET_ON_FORK = 1, /* SCHED_FLAG_RESET_ON_FORK */
};

unsigned belay__usage_init(struct belay__usage *usage)
{
    cpu_set_t cpus;

    *usage = (struct belay__usage){.thread = (pid_t)syscall(SYS_gettid)};
    if (pthread_getcpuclockid(pthread_self(), &usage->clock) != 0 ||
        sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return UINT_MAX;
    return (unsigned)CPU_COUNT(&cpus);
}

struct belay__usage_mark belay__usage_mark(void)
{
    struct rusage used;

    return (struct belay__usage_mark){belay_now(),
                                      getrusage(RUSAGE_THREAD, &used) == 0 ? used.ru_nvcsw : -1};
}

bool belay__computed_since(struct belay__usage_mark mark)
{
    struct belay__usage_mark now = belay__usage_mark();

    return now.sleeps >= 0 && now.sleeps == mark.sleeps &&
           now.time_ns - mark.time_ns >= COMPUTING_NS;
}

void belay__usage_set_slice(struct belay__usage *usage, bool is_long)
{
    /* The kernel's struct sched_attr, which few C libraries declare. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } now = {0};

    if (usage->has_long_slice == is_long)
        return;
    usage->has_long_slice = is_long;
    /* The flag would also take a raised priority from the thread's children. */
    if (syscall(SYS_sched_getattr, 0, &now, sizeof now, 0) != 0 || now.policy != SCHED_OTHER ||
        now.nice < 0)
        return;
    now.flags = RESET_ON_FORK;
    now.slice_ns = is_long ? LONG_SLICE_NS : 0;
    (void)syscall(SYS_sched_setattr, 0, &now, 0);
}

static struct belay__computer *find(struct belay__crowding *crowding, int (*function)(void *))
{
    for (unsigned i = 0; i < BELAY__COMPUTERS; i++)
        if (crowding->computers[i].function == function && crowding->computers[i].trust)
            return &crowding->computers[i];
    return NULL;
}

void belay__crowding_learn(struct belay__crowding *crowding, int (*function)(void *), bool computed)
{
    struct belay__computer *known = find(crowding, function);

    if (computed) {
        known = known ?: &crowding->computers[crowding->learned++ % BELAY__COMPUTERS];
        *known = (struct belay__computer){function, TRUST};
    } else if (known) {
        known->trust--;
    }
}

bool belay__crowding_holds_back(struct belay__crowding *crowding, int (*function)(void *))
{
    return crowding->metered >= crowding->cpus && find(crowding, function) &&
           BELAY__RULE(meter_jobs);
}

void belay__crowding_begin_job(struct belay__crowding *crowding, struct belay__usage *usage,
                               int (*function)(void *))
{
    usage->metered = find(crowding, function);
    usage->reviews = 0;
    usage->first_cpu_ns = 0;
    crowding->metered += usage->metered;
}

static void stop_metering(struct belay__crowding *crowding, struct belay__usage *usage)
{
    crowding->metered -= usage->metered;
    usage->metered = false;
}

void belay__crowding_end_job(struct belay__crowding *crowding, struct belay__usage *usage)
{
    stop_metering(crowding, usage);
    crowding->spared -= usage->spared;
    usage->spared = false;
}

/* Sparing some leaves the pool its share beside workers that are always busy. */
static void spare_or_demote(struct belay__crowding *crowding, struct belay__usage *usage)
{
    if (crowding->spared < crowding->cpus) {
        usage->spared = true;
        crowding->spared++;
    } else if (BELAY__RULE(demote_jobs)) {
        /* On Linux a priority is one thread's. If this is refused, the job runs as it is. */
        (void)setpriority(PRIO_PROCESS, (id_t)usage->thread, LOWEST_PRIORITY);
        usage->demoted = true;
    }
}

void belay__crowding_review(struct belay__crowding *crowding, struct belay__usage *usage)
{
    struct timespec used = {0};

    if (usage->spared || usage->demoted)
        return;
    (void)clock_gettime(usage->clock, &used); /* without it, every job seems to be blocked */
    int64_t cpu_ns = BELAY_SEC(used.tv_sec) + used.tv_nsec;

    usage->first_cpu_ns = usage->first_cpu_ns ?: cpu_ns;

    bool is_long = cpu_ns - usage->first_cpu_ns >= LONG_JOB_NS;
    if (is_long)
        spare_or_demote(crowding, usage);
    if (is_long || ++usage->reviews > METERED_REVIEWS)
        stop_metering(crowding, usage);
}
