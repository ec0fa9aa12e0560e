/**
 * @file
 * The settings of a runtime.
 */
#ifndef BELAY_CONFIG_H
#define BELAY_CONFIG_H

#include <belay/base.h>

BELAY_EXTERN_C_BEGIN

struct belay_report;

/** Switches off a duration in belay_config, where zero would mean the default. */
#define BELAY_OFF (-1)

/** Whether workers share a core's hardware threads. */
typedef enum belay_smt {
    BELAY_SMT_AUTO = 1, /**< A worker per core, unless `workers` or `cpus` asks for more. */
    BELAY_SMT_ON,       /**< A worker per hardware thread. */
    BELAY_SMT_OFF,      /**< Only one hardware thread of each core is used. */
} belay_smt;

/** Which cores get the workers when there are more cores than workers. */
typedef enum belay_placement {
    BELAY_PLACEMENT_PACKED = 1, /**< Neighbours, for cheap wakes, steals and cancels. */
    BELAY_PLACEMENT_SPREAD,     /**< Far apart, for the most cache and memory bandwidth. */
} belay_placement;

/** Whether each worker is bound to one CPU. */
typedef enum belay_pinning {
    BELAY_PINNING_AUTO = 1, /**< Yes, unless CPUs are too few or a quota rations them. */
    BELAY_PINNING_ON,       /**< Always, even if workers must share CPUs. */
    BELAY_PINNING_OFF,      /**< Never. */
} belay_pinning;

/**
 * How far away an idle worker looks for tasks. Unpinned workers have no distance between them, so
 * for them every value but BELAY_STEAL_NONE means BELAY_STEAL_ALL. With any of those, a worker that
 * is stuck in one task is relieved from any distance.
 */
typedef enum belay_steal {
    BELAY_STEAL_NONE = 1, /**< Nowhere: thread-per-core. */
    BELAY_STEAL_SIBLING,  /**< On its own core. */
    BELAY_STEAL_CACHE,    /**< Behind its own last-level cache. */
    BELAY_STEAL_NODE,     /**< On its own NUMA node. */
    BELAY_STEAL_ALL,      /**< Anywhere, nearest first. */
} belay_steal;

/** The kernel interface that does the I/O. */
typedef enum belay_driver {
    BELAY_DRIVER_AUTO = 1, /**< io_uring, or epoll where the kernel refuses it. */
    BELAY_DRIVER_IO_URING, /**< io_uring, or fail to start. */
    BELAY_DRIVER_EPOLL,    /**< epoll. */
} belay_driver;

/**
 * Settings for belay_run(). Name the members that you care about, and leave the rest zero:
 *
 *     belay_config config = {.workers = 2};
 *
 * A member left zero is read from the environment variable of the same name (`BELAY_WORKERS` for
 * `workers`), and failing that has its default. A bad value stops the runtime from starting, with
 * `-EINVAL`. docs/tuning.md gives the ranges, and says when to change what.
 */
typedef struct belay_config {
    /** Worker threads. Default: one per core that the caller's affinity and CPU quota allow. */
    unsigned workers;
    /** The CPUs for the runtime's threads, such as `"0-3,8"`. Default: the caller's affinity. */
    const char *cpus;
    /** Default: BELAY_SMT_AUTO. */
    belay_smt smt;
    /** Default: BELAY_PLACEMENT_PACKED. */
    belay_placement placement;
    /** Default: BELAY_PINNING_AUTO. */
    belay_pinning pinning;
    /** Default: BELAY_STEAL_ALL. */
    belay_steal steal;
    /** How long an idle worker looks for work before it sleeps, or BELAY_OFF. Default: 50 us. */
    int64_t spin_ns;
    /** The resolution of timers, rounded down to a power of two. Default: 16384. */
    int64_t tick_ns;
    /** The size of each worker's C stack, at least 128 KB. Default: that of any new thread. */
    size_t stack_bytes;

    /** Default: BELAY_DRIVER_AUTO. */
    belay_driver driver;
    /** The most submission slots in each worker's ring, rounded down to a power of two. */
    unsigned ring_entries;
    /** The size of a receive buffer. */
    unsigned buffer_bytes;
    /** The most receive buffers in each worker's pool, rounded down to a power of two. */
    unsigned buffer_count;
    /** The most threads that run blocking jobs at once. */
    unsigned blocking_threads;

    /** Records what each cancel hit, for belay_dump_cancels(). Default: off. */
    bool trace;
    /** A task that keeps its worker this long is reported. BELAY_OFF: never. Default: 100 ms. */
    int64_t stall_ns;
    /** A cancel that is unanswered for this long is reported. BELAY_OFF: never. Default: 5 s. */
    int64_t overdue_ns;
    /**
     * Receives each error that no join will return. It may be called on several threads at once.
     * Default: a rate-limited line on stderr. It has no environment variable.
     */
    void (*on_error)(const struct belay_report *report, void *context);
    /** Passed to `on_error`. */
    void *error_context;
} belay_config;

/** A configuration in place: `belay_run(BELAY_CONFIG(.workers = 2, .trace = true), task)`. */
#define BELAY_CONFIG(...) BELAY__TEMPORARY(belay_config, __VA_ARGS__)

BELAY_EXTERN_C_END

#endif
