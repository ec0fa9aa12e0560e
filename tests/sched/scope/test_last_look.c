/* A result that is ready beats the timeout that directly wraps its wait, and no other cancel. */
#include "tests/support/sockets.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

enum wait { READ, SELECT, HANGUP, ACCEPT, EVENT, TASK, SLEEP, WAITS };
enum wrap { DIRECTLY, AROUND_A_CALL, TWICE, WRAPS };

struct scene {
    enum wait wait;
    enum wrap wrap;
    int64_t limit_ns;

    struct link link;
    belay_listener *listener;
    belay_event event;
    belay_task *task; /* of another runtime */
    belay_stream *accepted;
    int result;

    bool waiting;
    bool staged; /* the stall began during the wait, and before any limit had passed */
    int64_t began_ns;
    int status;
};

static belay_op wait_op(belay_await *await, struct scene *scene)
{
    belay_stream *stream = scene->link.stream;

    scene->waiting = true;
    switch (scene->wait) {
    case READ:
        return belay_read_op(await, stream, &scene->result, 1);
    case SELECT:
        return belay_select_op(await, &scene->result, (belay_case[]){belay_on_readable(stream)}, 1,
                               BELAY_SELECT_FAIR);
    case HANGUP:
        return belay_wait_hangup_op(await, stream);
    case ACCEPT:
        return belay_accept_op(await, scene->listener, &scene->accepted);
    case EVENT:
        return belay_event_wait_op(await, &scene->event);
    case TASK:
        return belay_task_wait_op(await, scene->task);
    default:
        return belay_sleep_op(await, scene->limit_ns / 2);
    }
}

struct called {
    struct scene *scene;
};

BELAY_STATIC_TASK(called)
{
    BELAY_BEGIN;
    BELAY_AWAIT(wait_op(BELAY_AWAITING, self->scene));
    BELAY_END;
}

struct await_event {
    belay_event *event;
};

BELAY_STATIC_TASK(await_event)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_event_wait(self->event));
    BELAY_END;
}

/* It keeps the only worker while every result comes, and until every timeout has passed. */
struct stall {
    struct scene *scene;
};

BELAY_STATIC_TASK(stall)
{
    BELAY_BEGIN;
    struct scene *scene = self->scene;

    scene->staged = scene->waiting && belay_now() < scene->began_ns + scene->limit_ns / 2;
    send_text(scene->link.peer, "x");
    EXPECT_EQ(shutdown(scene->link.peer, SHUT_WR), 0);
    close(connect_blocking(belay_listener_address(scene->listener)));
    belay_event_set(&scene->event);
    BLOCK_UNTIL(belay_task_wait_blocking(scene->task, 0, NULL) == 0);
    test_nap(3 * scene->limit_ns);
    BELAY_END;
}

struct play {
    struct scene *scene;
    belay_group group;
};

BELAY_STATIC_TASK(play)
{
    BELAY_BEGIN;
#define SCENE (self->scene)
#define WAIT wait_op(BELAY_AWAITING, SCENE)
    BELAY_CHECK(belay_spawn(&self->group, stall, SCENE));
    SCENE->began_ns = belay_now();
    if (SCENE->wrap == DIRECTLY)
        BELAY_CATCH(SCENE->status, belay_timeout(SCENE->limit_ns, WAIT));
    else if (SCENE->wrap == AROUND_A_CALL)
        BELAY_CATCH(SCENE->status, belay_timeout(SCENE->limit_ns, belay_call(called, SCENE)));
    else
        BELAY_CATCH(SCENE->status,
                    belay_timeout(2 * SCENE->limit_ns, belay_timeout(SCENE->limit_ns, WAIT)));
    SCENE->waiting = false;
    BELAY_END;
}

/* A busy machine may use up a limit before the stall begins, so it grows until the scene is set. */
static int status_after_stall(belay_runtime *other, enum wait wait, enum wrap wrap)
{
    for (int64_t limit_ns = BELAY_MS(2);; limit_ns *= 2) {
        struct scene scene = {
            .wait = wait, .wrap = wrap, .limit_ns = limit_ns, .link = link_over_tcp()};

        EXPECT_EQ(belay_listen(&scene.listener, "127.0.0.1", 0), 0);
        EXPECT_EQ(belay_submit(other, &scene.task, await_event, &scene.event), 0);
        EXPECT_EQ(belay_run(test_config(1), play, .scene = &scene), 0);
        belay_task_release(scene.task);
        belay_stream_close(scene.accepted);
        belay_listener_close(scene.listener);
        link_close(&scene.link);
        if (scene.staged)
            return scene.status;
    }
}

TEST(after_a_stall_only_the_direct_timeout_gives_way)
{
    belay_runtime *other;

    EXPECT_EQ(belay_runtime_start(&other, test_config(1)), 0);
    for (enum wait wait = READ; wait < WAITS; wait++) {
        for (enum wrap wrap = DIRECTLY; wrap < WRAPS; wrap++) {
            int status = status_after_stall(other, wait, wrap);

            if (wrap == DIRECTLY ? status < 0 : status != -ETIMEDOUT)
                FAIL("wait %d in wrap %d gave %d", wait, wrap, status);
        }
    }
    EXPECT_EQ(belay_runtime_stop(other, TEST_HOUR), 0);
}

struct oversleep {
    int64_t ns;
};

BELAY_STATIC_TASK(oversleep)
{
    BELAY_BEGIN;
    test_nap(self->ns);
    BELAY_END;
}

struct join_late {
    belay_group group;
};

BELAY_STATIC_TASK(join_late)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, oversleep, BELAY_MS(3)));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_join(&self->group)), 0);
    BELAY_END;
}

TEST(a_join_whose_children_have_all_finished_beats_its_timeout)
{
    EXPECT_EQ(belay_run(test_config(1), join_late), 0);
}

struct sleep_too_long {
    belay_group group;
};

BELAY_STATIC_TASK(sleep_too_long)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, oversleep, BELAY_MS(3)));
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_sleep(TEST_HOUR)), -ETIMEDOUT);
    BELAY_END;
}

TEST(a_wait_with_nothing_ready_still_times_out)
{
    EXPECT_EQ(belay_run(test_config(1), sleep_too_long), 0);
}

struct a_little_room_is_progress_for_a_writer {
    struct link link;
    char data[4096];
    int sent;
};

static int bytes_queued(belay_stream *stream)
{
    int bytes;

    EXPECT_EQ(ioctl(belay_stream_fd(stream), SIOCOUTQ, &bytes), 0);
    return bytes;
}

/* The kernel announces room in a Unix socket only when three quarters of it are free. */
TEST_TASK(a_little_room_is_progress_for_a_writer)
{
    BELAY_BEGIN;
    self->link = link_over_unix();
    BELAY_DEFER(link_close(&self->link));
    while (self->sent >= 0)
        BELAY_CATCH(self->sent,
                    belay_timeout(BELAY_MS(1), belay_write_some(self->link.stream, self->data,
                                                                sizeof self->data)));
    int full = bytes_queued(self->link.stream);
    while (bytes_queued(self->link.stream) > full - full / 8)
        EXPECT_GT(read(self->link.peer, self->data, sizeof self->data), 0);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(1), belay_write_some(self->link.stream, self->data, 1)), 1);
    BELAY_END;
}
