/* Accepting through errors that no test can provoke, so accept4() is replaced. */
#include "tests/support/sockets.h"

#include <limits.h>
#include <sys/syscall.h>

static atomic_int failure, failures_left, calls;

/* The C libraries disagree on the type of its address, so it has another name here. */
int failing_accept(int fd, void *address, socklen_t *size, int flags) __asm__("accept4");

int failing_accept(int fd, void *address, socklen_t *size, int flags)
{
    calls++;
    if (failures_left == 0)
        return (int)syscall(SYS_accept4, fd, address, size, flags);
    failures_left--;
    errno = failure;
    return -1;
}

/* Gives what the accept of a waiting client gives, if the first `count` calls fail. */
struct accept_through {
    int error, count;
    belay_listener *listener;
    belay_stream *stream;
    int client;
};

BELAY_STATIC_TASK(accept_through)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->listener, "127.0.0.1", 0));
    self->client = connect_blocking(belay_listener_address(self->listener));
    BELAY_DEFER(belay_listener_close(self->listener), close(self->client));
    failure = self->error;
    failures_left = self->count;
    BELAY_AWAIT(belay_accept(self->listener, &self->stream));
    belay_stream_close(self->stream);
    EXPECT_EQ(failures_left, 0);
    BELAY_END;
}

static const int passing[] = {
    ECONNABORTED, ECONNRESET,  EHOSTDOWN, EHOSTUNREACH,    EINTR,
    ENETDOWN,     ENETUNREACH, ENOBUFS,   ENOMEM,          ENONET,
    ENOPROTOOPT,  ENOSR,       EPERM,     EOPNOTSUPP,      EPROTO,
    ETIMEDOUT,    EMFILE,      ENFILE,    EPROTONOSUPPORT, ESOCKTNOSUPPORT,
};

struct an_accept_survives_each_error_that_passes {
    size_t index;
};

TEST_TASK(an_accept_survives_each_error_that_passes)
{
    BELAY_BEGIN;
    for (; self->index < sizeof passing / sizeof *passing; self->index++)
        EXPECT_AWAIT(belay_call(accept_through, .error = passing[self->index], .count = 2), 0);
    EXPECT_AWAIT(belay_call(accept_through, .error = ECONNABORTED, .count = 200), 0);
    EXPECT_AWAIT(belay_call(accept_through, .error = EINVAL, .count = 1), -EINVAL);
    BELAY_END;
}

struct an_error_that_never_passes_is_reported_and_holds_no_worker {
    int64_t limit_ns;
};

TEST_TASK(an_error_that_never_passes_is_reported_and_holds_no_worker)
{
    BELAY_BEGIN;
    for (self->limit_ns = BELAY_MS(30); !test_reports(BELAY_REPORT_NOTICE); self->limit_ns *= 2) {
        calls = 0;
        EXPECT_AWAIT(belay_timeout(self->limit_ns,
                                   belay_call(accept_through, .error = EPERM, .count = INT_MAX)),
                     -ETIMEDOUT);
    }
    EXPECT_LT(calls, 3000);
    EXPECT_EQ(test_last_report(BELAY_REPORT_NOTICE).status, -EPERM);
    BELAY_END;
}
