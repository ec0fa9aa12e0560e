#include "scene.h"

enum { MAX_CONNECTIONS = 4 };

/* The backend's ends of the proxy's connections, in the order that they were made. */
static struct far_end {
    int fd;
    int answers;
} far_ends[MAX_CONNECTIONS];
static int connections;

struct connect_to_mock {
    belay_stream **conn;
};

BELAY_STATIC_TASK(connect_to_mock)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_sleep(BELAY_US(100)));

    struct link link = link_over_unix();
    EXPECT_LT(connections, MAX_CONNECTIONS);
    far_ends[connections++] = (struct far_end){.fd = link.peer};
    *self->conn = link.stream;
    BELAY_END;
}

#undef belay_connect
#define belay_connect(stream, host, port) belay_call(connect_to_mock, .conn = (stream))

#include "examples/hedge_proxy.c" // NOLINT(bugprone-suspicious-include)

#define GET "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
#define HEAD "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n"
#define FORWARDED(body) "HTTP/1.1 200 OK\r\nVia: 1.1 belay\r\nContent-Length: 1\r\n\r\n" body

static void answer(int connection, const char *text)
{
    EXPECT_LT(connection, connections);
    send_text(far_ends[connection].fd, text);
    far_ends[connection].answers++;
}

static void first_begins_to_answer(void)
{
    send_text(far_ends[0].fd, HEAD);
}

static void first_answers(void)
{
    answer(0, HEAD "0");
}

static void first_closes(void)
{
    EXPECT_EQ(shutdown(far_ends[0].fd, SHUT_WR), 0);
}

static void second_answers(void)
{
    answer(1, HEAD "1");
}

static void both_answer(void)
{
    first_answers();
    second_answers();
}

/* Returns whether the proxy still has it open, which it may only if it is owed no response. */
static bool check_far_end(const struct far_end *end)
{
    char text[1024] = "";
    int requests = 0;

    recv(end->fd, text, sizeof text - 1, MSG_DONTWAIT);
    for (const char *at = text; (at = strstr(at, "GET")); at++)
        requests++;
    bool is_open = recv(end->fd, text, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN;
    if (is_open)
        EXPECT_EQ(requests, end->answers);
    return is_open;
}

static void expect_a_sound_pool(const char *heard)
{
    int open = 0;

    (void)heard;
    for (int i = 0; i < connections; i++)
        open += check_far_end(&far_ends[i]);
    for (belay_stream *conn; (conn = backend_take(backends_pick())); open--)
        belay_stream_close(conn);
    EXPECT_EQ(open, 0);
    while (connections)
        close(far_ends[--connections].fd);
}

static void play(const struct step *steps, const char *hears)
{
    scene_play(&(struct scene){.steps = steps,
                               .hears = hears,
                               .last_word = HTTP_SHUTTING_DOWN,
                               .check = expect_a_sound_pool},
               "--backend", "mock:1", "--hedge-ms", "10", "--timeout-ms", "1000", NULL);
}

TEST(a_hedge_wins_and_its_connection_is_used_again)
{
    play(STEPS({.says = GET GET}, {1, .does = first_begins_to_answer}, {20, .does = second_answers},
               {1, .does = second_answers}),
         FORWARDED("1") FORWARDED("1"));
}

TEST(both_attempts_finish_together)
{
    play(STEPS({.says = GET}, {20, .does = both_answer}), FORWARDED("#"));
}

TEST(a_pooled_connection_closes_under_a_request)
{
    play(STEPS({.says = GET GET}, {1, .does = first_answers}, {1, .does = first_closes},
               {1, .does = second_answers}),
         FORWARDED("0") FORWARDED("1"));
}

TEST(the_deadline_passes_and_then_the_client_leaves)
{
    play(STEPS({.says = GET GET}, {1500, .does = scene_hang_up}),
         HTTP_TEXT_HEAD("504 Gateway Timeout", 35) "\r\nThe request ran past its deadline.\n");
}
