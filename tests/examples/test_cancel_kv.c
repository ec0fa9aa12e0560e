#include "scene.h"

#include "examples/kv_server.c" // NOLINT(bugprone-suspicious-include)

#define WORD(text) (&(redisReply){.str = (text), .len = sizeof(text) - 1})
#define JOB(number) "*2\r\n$4\r\njobs\r\n$4\r\njob" #number "\r\n"

static int pushed;

static void push_job(void)
{
    char text[] = "job#";

    text[3] = (char)('1' + pushed++);
    EXPECT_GT(store_push(WORD("jobs"), (redisReply *[]){WORD(text)}, 1), 0);
}

static void push_two_jobs(void)
{
    push_job();
    push_job();
}

/* The client has the first jobs whole, and the list has all the others in order. */
static void expect_each_job_once(const char *heard)
{
    struct blob *job;

    for (int i = 0; i < pushed; i++) {
        char text[] = "job#\r\n";

        text[3] = (char)('1' + i);
        if (strstr(heard, text))
            continue;
        EXPECT_EQ(store_pop(WORD("jobs"), &job), 0);
        EXPECT(job && memcmp(job->data, text, job->size) == 0);
        blob_release(job);
    }
    EXPECT(!store_delete(WORD("jobs")));
    pushed = 0;
}

static void play_with_jobs(const struct step *steps, const char *hears)
{
    scene_play(&(struct scene){.steps = steps, .hears = hears, .check = expect_each_job_once},
               NULL);
}

TEST(commands_in_pieces)
{
    play_with_jobs(STEPS({.says = "SET a 1\r\n*2\r\n$3\r\nGET\r"}, {1, .says = "\n$1\r\na\r\nPI"},
                         {1, "NG\r\n", scene_drain}),
                   "+OK\r\n$1\r\n1\r\n+PONG\r\n");
}

TEST(a_command_that_comes_with_the_drain)
{
    play_with_jobs(STEPS({1, "PING\r\n", scene_drain}), "+PONG\r\n");
}

TEST(jobs_that_come_before_and_after_their_blpop)
{
    play_with_jobs(STEPS({.says = "BLPOP other jobs jobs 0\r\nBLPOP jobs 0\r\nQUIT\r\n"},
                         {1, .does = push_two_jobs}),
                   JOB(1) JOB(2) "+OK\r\n");
}

TEST(a_job_that_comes_after_the_timeout)
{
    play_with_jobs(STEPS({.says = "BLPOP jobs 0.001\r\nQUIT\r\n"}, {2, .does = push_job}),
                   "*-1\r\n+OK\r\n");
}

static void push_job_and_hang_up(void)
{
    push_two_jobs();
    scene_hang_up();
}

TEST(a_job_that_comes_as_the_client_leaves)
{
    play_with_jobs(STEPS({.says = "BLPOP jobs 0\r\n"}, {1, .does = push_job_and_hang_up}), "");
}

static void publish(void)
{
    EXPECT_GE(pubsub_publish(WORD("a"), WORD("news")), 0);
}

static void expect_no_subscriber(const char *heard)
{
    (void)heard;
    EXPECT_EQ(pubsub_publish(WORD("a"), WORD("news")), 0);
}

#define NEWS "*3\r\n$7\r\nmessage\r\n$1\r\na\r\n$4\r\nnews\r\n"

TEST(a_subscriber_in_a_drain)
{
    scene_play(&(struct scene){.steps = STEPS({.says = "SUBSCRIBE a\r\n"}, {1, .does = publish},
                                              {.does = publish}, {.does = scene_drain}),
                               .hears = "*3\r\n$9\r\nsubscribe\r\n$1\r\na\r\n:1\r\n" NEWS NEWS,
                               .check = expect_no_subscriber},
               NULL);
}
