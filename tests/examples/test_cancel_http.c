#include "scene.h"

#include "examples/http_server.c" // NOLINT(bugprone-suspicious-include)

#define GET(target) "GET " target " HTTP/1.1\r\nHost: a\r\n\r\n"
#define HELLO HTTP_TEXT_HEAD("200 OK", 17) "\r\nHello from belay\n"
#define SLEPT HTTP_TEXT_HEAD("200 OK", 6) "\r\nSlept\n"

static void play(const struct step *steps, const char *hears)
{
    scene_play(&(struct scene){.steps = steps, .hears = hears, .last_word = HTTP_SHUTTING_DOWN},
               "--timeout-ms", "1000", NULL);
}

TEST(a_pipeline_and_then_silence)
{
    play(STEPS({.says = GET("/") GET("/sleep?ms=5") GET("/")}), HELLO SLEPT HELLO);
}

TEST(a_body_that_is_invited_and_finishes_in_a_drain)
{
    play(STEPS({.says = "POST /echo HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: "
                        "2\r\n\r\n"},
               {1, "h", scene_drain}, {1, .says = "i"}),
         "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nDate: ######################### GMT\r\n"
         "Content-Type: application/octet-stream\r\nContent-Length: 2\r\n" HTTP_CLOSE "hi");
}

TEST(a_request_that_comes_with_the_drain)
{
    play(STEPS({1, GET("/"), scene_drain}),
         HTTP_TEXT_HEAD("200 OK", 17) HTTP_CLOSE "Hello from belay\n");
}

TEST(a_request_that_misses_its_deadline_and_one_whose_client_leaves)
{
    play(STEPS({.says = GET("/sleep?ms=2000") GET("/sleep?ms=900")}, {1500, .does = scene_hang_up}),
         HTTP_TEXT_HEAD("504 Gateway Timeout", 35) "\r\nThe request ran past its deadline.\n");
}

TEST(headers_that_drip)
{
    play(STEPS({.says = "GET / HTTP/1.1\r\nHost: a\r\n"}, {600, .says = "A"}, {600, .says = "B"}),
         HTTP_TEXT_HEAD("408 Request Timeout", 36) HTTP_CLOSE
         "The request did not arrive in time.\n");
}
