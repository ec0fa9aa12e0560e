/**
 * @file
 * Testing tasks: in a deterministic simulation, and with a cancel at every await.
 *
 * A simulation is the real scheduler on one worker, with three things replaced. The clock is
 * virtual, and jumps when every task waits. A seed chooses which ready task runs next, and at which
 * awaits a task is made to yield. And the same seed cuts reads and writes short. So a seed replays
 * a run exactly, as long as its streams stay inside the simulation, as those of belay_stream_pair()
 * and belay_pipe() do. Blocking jobs and other threads run for real, and are not replayed.
 *
 * <belay.h> does not include this header.
 */
#ifndef BELAY_TEST_H
#define BELAY_TEST_H

#include <belay/runtime.h>

BELAY_EXTERN_C_BEGIN

/** How to simulate. Zero is the default for each, and NULL for all. */
typedef struct belay_simulation {
    uint64_t seed;         /**< Chooses the order of turns, and the faults. */
    unsigned reset_one_in; /**< How rarely a socket's read or write is reset. Default: never. */
    /** The error hook, which also hears what a run did wrong. Default: lines on stderr. */
    void (*on_error)(const struct belay_report *report, void *context);
    /** Called before each run, on the calling thread. May be NULL. */
    void (*set_up)(void *context);
    /**
     * Called after each run, on the calling thread, with the task's status. It undoes `set_up`, and
     * gives whether the program's own state is sound. May be NULL.
     */
    bool (*check)(void *context, int status);
    void *context; /**< For the three functions. */
} belay_simulation;

/** A belay_simulation in place, as BELAY_CONFIG() is a belay_config. */
#define BELAY_SIMULATION(...) BELAY__TEMPORARY(belay_simulation, __VA_ARGS__)

/**
 * `belay_simulate(simulation, task, ...)`: as belay_run(), in a simulation.
 *
 * Gives the task's status; -EPROTO if `check` fails; or -EDEADLK if every task waits for something
 * that cannot come, and then the tasks are reported and dropped.
 */
#define belay_simulate(simulation, ...) \
    BELAY__MUST_USE(                    \
        belay_simulate_frame(BELAY__NEW_TASK(__VA_ARGS__), simulation, sizeof(belay_simulation)))
/** The function behind belay_simulate(). See belay_run_frame(). */
BELAY_API int belay_simulate_frame(void *frame, const belay_simulation *simulation,
                                   size_t simulation_size) BELAY_MUST_USE;

/**
 * `belay_cancel_everywhere(simulation, task, ...)` simulates a task again and again, each time from
 * the same initialisers.
 *
 * It cancels the task at the first checkpoint that any of its frames or children meets, then at the
 * second, and so on; a wait has one as it begins and one as it resumes. It also drops the task at
 * each. The last run is one that ends by itself.
 *
 * After each run, no task, timer or descriptor may be left, no lock or permit may have been left to
 * the runtime to release (except in a drop), and `check` must pass. Gives the number of runs; or
 * -EPROTO or -EDEADLK at the first that goes wrong, and the error hook is told of its await.
 */
#define belay_cancel_everywhere(simulation, ...)                                            \
    BELAY__MUST_USE(belay_cancel_everywhere_frame(BELAY__NEW_TASK(__VA_ARGS__), simulation, \
                                                  sizeof(belay_simulation)))
/** The function behind belay_cancel_everywhere(). See belay_run_frame(). */
BELAY_API int belay_cancel_everywhere_frame(void *frame, const belay_simulation *simulation,
                                            size_t simulation_size) BELAY_MUST_USE;

BELAY_EXTERN_C_END

#endif
