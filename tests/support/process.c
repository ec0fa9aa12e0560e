#include "tests/support/process.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "sched/base/pool.h"
#include "tests/support/tasks.h"

static void *do_nothing(void *argument)
{
    return argument;
}

static void start_first_thread(void)
{
    test_join_thread(test_start_thread(do_nothing, NULL));
}

size_t count_threads(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    glob_t found;

    pthread_once(&once, start_first_thread); /* with which a sanitizer may add its own */
    EXPECT_EQ(glob("/proc/self/task/*", GLOB_NOSORT, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

void need_exact_memory(void)
{
#if defined(BELAY__ASAN) || defined(BELAY__TSAN)
    test_skip("a sanitizer adds to every allocation");
#endif
    /* Huge pages would round each heap up to 2 MB. */
    EXPECT_EQ(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
}

size_t resident_bytes(pid_t process)
{
    static const char label[] = "Anonymous:";
    char text[2048];

    snprintf(text, sizeof text, "/proc/%d/smaps_rollup", process);
    FILE *file = fopen(text, "r");
    EXPECT(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    EXPECT_CONTAINS(text, label);
    return strtoul(strstr(text, label) + strlen(label), NULL, 10) * 1024;
}
