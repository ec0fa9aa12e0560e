/* What a process has, as /proc tells it. */
#ifndef TESTS_SUPPORT_PROCESS_H
#define TESTS_SUPPORT_PROCESS_H

#include <stddef.h>
#include <sys/types.h>

size_t count_threads(void);

/* Makes resident_bytes() exact, here and in child processes, or skips the test. */
void need_exact_memory(void);

/* Without the pages of files. */
size_t resident_bytes(pid_t process);

#endif
