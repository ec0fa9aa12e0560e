/* Another worker serves the streams of one whose thread the kernel does not run. */
#include "io/driver/uring.h"
#include "tests/support/sockets.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { STALLS = 3, MESSAGES = 20, MESSAGE_BYTES = 100 };

static struct link talker, leaver;
static int release[2];
static atomic_size_t received;
static atomic_bool left;

struct read_pattern {
    char buffer[MESSAGE_BYTES];
    int size;
};

BELAY_STATIC_TASK(read_pattern)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT_INTO(self->size, belay_read(talker.stream, self->buffer, MESSAGE_BYTES));
        pattern_expect(self->buffer, self->size, received);
        received += self->size;
    }
    BELAY_END;
}

struct serve_leaver {
    int unused;
};

BELAY_STATIC_TASK(serve_leaver)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_while_connected(leaver.stream, belay_sleep(TEST_HOUR)), -ECONNRESET);
    left = true;
    BELAY_END;
}

static void send_message(void)
{
    char message[MESSAGE_BYTES];

    pattern_fill(message, sizeof message, received);
    send_all(talker.peer, message, sizeof message);
}

/* The stall ends only when everything has been served. */
static void *talk_and_leave(void *unused)
{
    char byte;

    EXPECT_EQ(read(release[0], &byte, 1), 1);
    for (int i = 0; i < MESSAGES; i++) {
        size_t wanted = received + MESSAGE_BYTES;

        send_message();
        BLOCK_UNTIL(received == wanted);
    }
    EXPECT_EQ(shutdown(leaver.peer, SHUT_WR), 0); /* the child has a duplicate */
    BLOCK_UNTIL(left);
    EXPECT_EQ(write(release[0], "", 1), 1);
    return unused;
}

/* As for a slow disk: the parent of a vfork waits, and only a fatal signal wakes it. */
static void wait_uninterruptibly(void)
{
    long child = syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);
    char byte = 0;

    if (child == 0) {
        syscall(SYS_close, release[0]); /* so that the test's death ends the read */
        syscall(SYS_write, release[1], &byte, 1);
        syscall(SYS_read, release[1], &byte, 1);
        syscall(SYS_exit_group, 0);
    }
    EXPECT_GT(child, 0);
    EXPECT_EQ(waitpid((pid_t)child, NULL, 0), child);
}

struct peek_at_talker {
    const char *data;
};

BELAY_STATIC_TASK(peek_at_talker)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_peek(talker.stream, 1, &self->data));
    BELAY_END;
}

struct stall {
    belay_group group;
    int round;
};

BELAY_STATIC_TASK(stall)
{
    BELAY_BEGIN;
    for (; self->round < STALLS; self->round++) {
        talker = link_over_tcp();
        leaver = link_over_unix();
        received = 0;
        left = false;
        /* These two leave their requests with this worker's driver. */
        EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_call(peek_at_talker)), -ETIMEDOUT);
        BELAY_AWAIT(belay_while_connected(leaver.stream, belay_sleep(BELAY_MS(1))));
        BELAY_CHECK(belay_spawn_on(&self->group, 1, read_pattern));
        BELAY_CHECK(belay_spawn_on(&self->group, 1, serve_leaver));
        AWAIT_UNTIL(count_waiting(talker.stream, BELAY__READERS));

        pthread_t client = test_start_thread(talk_and_leave, NULL);
        wait_uninterruptibly();
        test_join_thread(client);

        /* The requests that were left behind take nothing. */
        send_message();
        AWAIT_UNTIL(received == (size_t)(MESSAGES + 1) * MESSAGE_BYTES);
        belay_group_cancel(&self->group);
        BELAY_AWAIT(belay_join(&self->group));
        link_close(&talker);
        link_close(&leaver);
    }
    if (belay__io_type_of(belay__io_here()) == &belay__uring_type)
        AWAIT_UNTIL(!((struct belay__uring *)belay__io_here())->stall.suspected);
    BELAY_END;
}

struct stall_on_worker_0 {
    belay_group group;
};

BELAY_STATIC_TASK(stall_on_worker_0)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->group, 0, stall));
    BELAY_END;
}

TEST(a_worker_in_an_uninterruptible_wait_holds_up_no_byte)
{
    belay_config config = {.workers = 2, .stall_ns = BELAY_OFF};

    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, release), 0);
    EXPECT_EQ(belay_run(&config, stall_on_worker_0), 0);
}
