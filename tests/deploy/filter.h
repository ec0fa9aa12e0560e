/* Seccomp filters, which a test puts on all the threads of its own process. */
#ifndef TESTS_DEPLOY_FILTER_H
#define TESTS_DEPLOY_FILTER_H

#include "tests/support/harness.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_FILTERED = 200 };

/* The `count` calls get the verdict `listed`, and every other gets `others`. */
static inline void filter_calls(const int *calls, int count, unsigned listed, unsigned others)
{
    struct sock_filter code[MOST_FILTERED + 3] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};

    EXPECT_LE(count, MOST_FILTERED);
    for (int i = 0; i < count; i++)
        code[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, calls[i], count - i, 0);
    code[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET, others);
    code[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET, listed);
    (void)prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); /* an earlier filter may refuse it */
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                &(struct sock_fprog){count + 3, code}))
        test_skip("this machine has no seccomp filters");
}

static inline void refuse_call(int call)
{
    filter_calls(&call, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
}

#endif
