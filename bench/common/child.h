/* Programs that belay-bench runs: the peers, servers, wrk and itself. */
#ifndef BENCH_COMMON_CHILD_H
#define BENCH_COMMON_CHILD_H

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The path of this program. */
const char *own_path(void);

/*
 * Starts a program that Ctrl-C does not reach, and that dies with this one. `cpus` may be NULL.
 * Its stdout goes to `output`, unless that is -1.
 */
pid_t child_start(const char *const *command, const cpu_set_t *cpus, int output);

/* Whether it has not exited yet. */
bool child_is_running(pid_t child);

/* Kills it, and waits for it. */
void child_end(pid_t child);

/*
 * Runs a program to its end, and returns its stdout for the caller to free. Returns NULL if it
 * fails or outlasts `limit_ns`, with a complaint unless that follows a Ctrl-C, which it passes on.
 */
char *child_output(const char *const *command, const cpu_set_t *cpus, int64_t limit_ns);

#endif
