#include "scene.h"

#include "examples/common/server.h"

#include <belay/test.h>
#include <stdarg.h>
#include <sys/socket.h>

enum { SEEDS = 3, MAX_ARGUMENTS = 16 };

static const struct scene *playing;
static belay_scope *draining;
static struct link client;

void server_configure(int argc, char **argv, const char *about, int default_port,
                      const struct option_spec *options)
{
    (void)default_port;
    options_parse(
        &(struct usage){"[OPTION]...", about, &(struct option_spec){0}, .more_options = options},
        argc, argv);
}

void server_add_debug_port(int port, const belay_task_type *serve)
{
    (void)serve;
    FAIL("a scene has no debug port, but was given %d", port);
}

belay_scope *server_draining(void)
{
    return draining;
}

belay_scope *server_idling(int64_t limit_ns)
{
    belay_scope_set_deadline(draining, belay_now() + limit_ns);
    return draining;
}

bool server_is_draining(void)
{
    return belay_scope_is_cancelled(draining);
}

void scene_drain(void)
{
    belay_scope_cancel(draining);
}

void scene_hang_up(void)
{
    EXPECT_EQ(shutdown(client.peer, SHUT_WR), 0);
}

struct take_steps {
    const struct step *step;
};

BELAY_STATIC_TASK(take_steps)
{
    BELAY_BEGIN;
    for (; self->step->says || self->step->does; self->step++) {
        if (self->step->after_ms)
            BELAY_AWAIT(belay_sleep(BELAY_MS(self->step->after_ms)));
        if (self->step->says)
            send_text(client.peer, self->step->says);
        if (self->step->does)
            self->step->does();
    }
    BELAY_END;
}

struct visit {
    const belay_task_type *serve;
    belay_group group;
};

BELAY_STATIC_TASK(visit)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_scope_set_deadline(draining, BELAY_FOREVER));
    BELAY_CHECK(belay_spawn(&self->group, take_steps, .step = playing->steps));

    int status;
    BELAY_CATCH(status, belay_call_type(self->serve, &client.stream, sizeof client.stream));
    /* The ways in which a client's leaving, a drain and a lingering close end a connection. */
    EXPECT(status >= 0 || status == -ECONNRESET || status == -ECANCELED || status == -ETIMEDOUT);
    BELAY_END;
}

static void set_up(void *context)
{
    (void)context;
    draining = belay_scope_detached();
    client = link_over_unix();
}

static size_t matching_bytes(const char *text, const char *pattern)
{
    size_t size = 0;

    while (text[size] && (pattern[size] == text[size] || pattern[size] == '#'))
        size++;
    return size;
}

static bool is_whole(const char *heard)
{
    return !heard[matching_bytes(heard, playing->hears)] && strlen(heard) == strlen(playing->hears);
}

static bool is_cut_short(const char *heard)
{
    const char *last_word = playing->last_word ? playing->last_word : "";

    for (size_t cut = matching_bytes(heard, playing->hears) + 1; cut-- > 0;) {
        if (!heard[cut + matching_bytes(heard + cut, last_word)])
            return true;
    }
    return false;
}

static char heard[4096]; /* in the latest run */

static bool check(void *context, int status)
{
    (void)context;
    belay_stream_close(client.stream);
    ssize_t size = recv(client.peer, heard, sizeof heard - 1, MSG_WAITALL);
    heard[size > 0 ? size : 0] = '\0';
    close(client.peer);
    belay_scope_release(draining);

    EXPECT(status >= 0 || status == BELAY_CANCELLED);
    if (!is_cut_short(heard))
        FAIL("the client heard: %s", heard);
    if (playing->check)
        playing->check(heard);
    return true;
}

static void on_error(const belay_report *report, void *context)
{
    (void)context;
    /* A drop may land between a callee's "the client has left" and its caller. */
    if (report->status != -ECONNRESET || !strstr(report->message, "dropped"))
        FAIL("%s", report->message);
}

int server_run(const belay_task_type *serve)
{
    for (int i = 0; i < SEEDS; i++) {
        belay_simulation simulation = {
            .seed = test_random(), .on_error = on_error, .set_up = set_up, .check = check};

        EXPECT_GT(belay_cancel_everywhere(&simulation, visit, .serve = serve), 1);
        if (!is_whole(heard)) /* the last run had no cancel */
            FAIL("an undisturbed client heard only: %s", heard);
    }
    return EXIT_SUCCESS;
}

void scene_play(const struct scene *scene, ...)
{
    char *argv[MAX_ARGUMENTS] = {"example"};
    int argc = 1;
    va_list options;

    va_start(options, scene);
    while ((argv[argc] = va_arg(options, char *)))
        EXPECT_LT(++argc, MAX_ARGUMENTS);
    va_end(options);
    playing = scene;
    EXPECT_EQ(example_main(argc, argv), EXIT_SUCCESS);
}
