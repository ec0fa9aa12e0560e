/* The example servers, as processes, before more clients than a script could play. */
#include "tests/support/process.h"
#include "tests/support/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

struct server {
    const char *program;
    const char *question;
    const char *answer; /* how it starts */
    pid_t pid;
    belay_address address;
};

static struct server servers[] = {
    {.program = EXAMPLES "/echo_server", .question = "hello", .answer = "hello"},
    {.program = EXAMPLES "/http_server",
     .question = "GET / HTTP/1.1\r\nHost: a\r\n\r\n",
     .answer = "HTTP/1.1 200"},
    {.program = EXAMPLES "/kv_server", .question = "PING\r\n", .answer = "+PONG\r\n"},
};

static void start(struct server *server)
{
    char line[128] = "";
    int ends[2];

    EXPECT_EQ(pipe(ends), 0);
    server->pid = fork();
    if (server->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* a test that fails leaves no server */
        dup2(ends[1], STDOUT_FILENO);
        execl(server->program, server->program, "--port=0", "--workers=2", NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    EXPECT_GT(read(ends[0], line, sizeof line - 1), 0);
    close(ends[0]);
    EXPECT_CONTAINS(line, "127.0.0.1:");
    int port = (int)strtol(strchr(line, ':') + 1, NULL, 10);
    EXPECT_EQ(belay_address_parse(&server->address, "127.0.0.1", port), 0);
}

static void stop(const struct server *server, const int *clients, int count)
{
    int status;

    while (count)
        close_with_reset(clients[--count]);
    EXPECT_EQ(kill(server->pid, SIGTERM), 0);
    EXPECT_EQ(waitpid(server->pid, &status, 0), server->pid);
    EXPECT_EQ(status, 0);
}

static int ask(const struct server *server)
{
    int client = connect_blocking(&server->address);

    send_text(client, server->question);
    return client;
}

static void expect_cheap_idlers(struct server *server)
{
    enum { IDLE = 8000, AT_ONCE = 50 };
    static int clients[IDLE];

    need_descriptors(IDLE + 100);
    start(server);
    size_t before = resident_bytes(server->pid);
    for (int i = 0; i < IDLE + AT_ONCE; i++) {
        if (i < IDLE)
            clients[i] = ask(server);
        if (i >= AT_ONCE)
            expect_to_receive(clients[i - AT_ONCE], server->answer);
    }
    size_t cost = (resident_bytes(server->pid) - before) / IDLE;
    if (cost >= 1024)
        FAIL("an idle client of %s costs %zu bytes", server->program, cost);
    stop(server, clients, IDLE);
}

TEST(an_idle_client_costs_under_a_kilobyte)
{
    need_exact_memory();
    for (size_t i = 0; i < sizeof servers / sizeof *servers; i++)
        expect_cheap_idlers(&servers[i]);
}

/* Small segments and buffers keep the kernel's share small, at the server's end too. */
static int connect_narrowly(const belay_address *address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    EXPECT_EQ(setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &(int){500}, sizeof(int)), 0);
    EXPECT_EQ(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){2048}, sizeof(int)), 0);
    EXPECT_EQ(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){16384}, sizeof(int)), 0);
    EXPECT_EQ(connect(fd, (const struct sockaddr *)&address->storage, address->size), 0);
    return fd;
}

/* Repeats `text` from byte `*sent` until the socket is full. Returns whether it sent any. */
static bool flood(int fd, const char *text, size_t *sent)
{
    size_t size = strlen(text), before = *sent;
    ssize_t more;

    while ((more = send(fd, text + *sent % size, size - *sent % size, MSG_DONTWAIT)) > 0)
        *sent += (size_t)more;
    EXPECT_EQ(errno, EAGAIN);
    return *sent > before;
}

/* Each flooder sends `head` and 4,000 bytes that the server sends back, again and again. */
static void expect_service_in_a_flood(struct server *server, const char *head, const char *tail)
{
    enum { FLOODERS = 300 };
    int clients[FLOODERS];
    size_t sent[FLOODERS] = {0};
    char text[4200];

    snprintf(text, sizeof text, "%s%04000d%s", head, 0, tail);
    start(server);
    for (int i = 0; i < FLOODERS; i++)
        clients[i] = connect_narrowly(&server->address);

    /* It ends only if every flooder is held back in the end. */
    for (int quiet = 0; quiet < 5;) {
        bool took = false;

        for (int i = 0; i < FLOODERS; i++)
            took |= flood(clients[i], text, &sent[i]);
        int polite = ask(server);
        expect_to_receive(polite, server->answer);
        close_with_reset(polite);
        quiet = took ? 0 : quiet + 1;
    }
    stop(server, clients, FLOODERS);
}

TEST(clients_that_send_and_never_read_hold_up_nobody)
{
    expect_service_in_a_flood(&servers[0], "", "");
    expect_service_in_a_flood(&servers[1],
                              "POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 4000\r\n\r\n", "");
    expect_service_in_a_flood(&servers[2], "*2\r\n$4\r\nECHO\r\n$4000\r\n", "\r\n");
}
