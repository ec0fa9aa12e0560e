/*
 * A server's CPU time for each HTTP request. The server is a process of its own on the first CPUs,
 * and the client has the last.
 */
#include "bench/workloads/http.h"

#include "bench/common/child.h"
#include "bench/common/report.h"
#include "bench/workloads/catalogue.h"
#include "bench/workloads/loopback.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define START_LIMIT_NS BELAY_SEC(30)

struct server {
    pid_t pid;
    int port;
    cpu_set_t allowed, server_cpus, client_cpu;
};

/* What the server has used, at one moment. */
struct reading {
    int64_t at_ns;
    double cpu_ns;
    double user_ticks, system_ticks;
};

static void divide_cpus(struct server *server, int64_t workers)
{
    if (sched_getaffinity(0, sizeof server->allowed, &server->allowed) != 0)
        die("cannot read the allowed CPUs: %m");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &server->allowed))
            continue;
        if (CPU_COUNT(&server->server_cpus) < workers)
            CPU_SET(cpu, &server->server_cpus);
        CPU_ZERO(&server->client_cpu);
        CPU_SET(cpu, &server->client_cpu);
    }
    if (CPU_COUNT(&server->allowed) <= workers)
        complain("the client has to share a CPU with the server");
}

static void wait_until_listening(const struct server *server)
{
    int64_t limit_ns = belay_now() + START_LIMIT_NS;
    int fd;

    while ((fd = loopback_connect(server->port)) < 0) {
        if (!child_is_running(server->pid) || belay_now() > limit_ns)
            die("the server did not start");
        usleep(5000);
    }
    close(fd);
}

static struct server start_server(struct trial *trial)
{
    struct parameters *parameters = &trial->parameters;
    bool bare = strcmp(parameters->server, "bare") == 0;
    bool ours = bare || strcmp(parameters->server, "belay") == 0;
    struct server server = {0};

    if (!parameters->workers)
        parameters->workers = 1;
    json_object_set_new(trial->details, "peer", json_string(program_name(parameters->server)));
    divide_cpus(&server, parameters->workers);
    close(loopback_listen(&server.port)); /* To find a free one. */
    struct label workers = label("%jd", (intmax_t)parameters->workers);
    struct label port = label("%d", server.port);
    const char *command[] = {ours ? own_path() : parameters->server,
                             ours ? "serve" : "http",
                             "--workers",
                             workers.text,
                             "--port",
                             port.text,
                             bare ? "--bare" : NULL,
                             NULL};

    server.pid = child_start(command, &server.server_cpus, STDERR_FILENO);
    wait_until_listening(&server);
    return server;
}

/* The kernel counts CPU time exactly, but splits it between user and system only by sampling. */
static struct reading read_usage(const struct server *server)
{
    enum { FIELDS_BEFORE_UTIME = 12 }; /* After the program's name. See proc(5). */
    FILE *file = fopen(label("/proc/%d/stat", server->pid).text, "re");
    struct reading reading = {.at_ns = belay_now()};
    struct timespec used;
    clockid_t clock;
    char text[1024];

    check(child_is_running(server->pid), "the server has exited");
    if (!file || !fgets(text, sizeof text, file) || clock_getcpuclockid(server->pid, &clock) != 0 ||
        clock_gettime(clock, &used) != 0)
        die("cannot read the server's CPU time: %m");
    fclose(file);
    char *field = strrchr(text, ')');
    for (int i = 0; i < FIELDS_BEFORE_UTIME && field; i++)
        field = strchr(field + 1, ' ');
    if (!field)
        die("cannot make sense of the server's CPU time");
    reading.user_ticks = strtod(field, &field);
    reading.system_ticks = strtod(field, NULL);
    reading.cpu_ns = (double)used.tv_sec * 1e9 + (double)used.tv_nsec;
    return reading;
}

static void record_usage(struct trial *trial, const struct server *server, struct reading before,
                         double requests)
{
    struct reading after = read_usage(server);
    double cpu_ns = after.cpu_ns - before.cpu_ns;
    double wall_ns = (double)(after.at_ns - before.at_ns);
    double user_ticks = after.user_ticks - before.user_ticks;
    double user_part = user_ticks / fmax(1, user_ticks + after.system_ticks - before.system_ticks);

    if (requests == 0)
        return;
    samples_add(&trial->samples, cpu_ns / requests);
    trial_note(trial, "user", user_part * cpu_ns / requests);
    trial_note(trial, "sys", (1 - user_part) * cpu_ns / requests);
    trial_note(trial, "requests", requests);
    trial_note(trial, "requests_per_s", requests * 1e9 / wall_ns);
    trial_note(trial, "busy_percent", 100 * cpu_ns / wall_ns / (double)trial->parameters.workers);
}

static void run_on(const cpu_set_t *cpus)
{
    if (sched_setaffinity(0, sizeof *cpus, cpus) != 0)
        die("cannot move the client to its CPU: %m");
}

static void with_own_client(struct trial *trial)
{
    struct server server = start_server(trial);
    int64_t time_ns = trial->parameters.time_ns;

    run_on(&server.client_cpu);
    struct client *client = client_new(server.port, (size_t)trial->parameters.n);
    client_run(client, time_ns < BELAY_SEC(5) ? time_ns / 5 : BELAY_SEC(1));
    struct reading before = read_usage(&server);
    record_usage(trial, &server, before, (double)client_run(client, time_ns));
    client_free(client);
    run_on(&server.allowed);
    child_end(server.pid);
}

/* Returns the number of responses, or 0 after Ctrl-C. */
static double run_wrk(const struct server *server, int64_t connections, int64_t seconds)
{
    struct label count = label("-c%jd", (intmax_t)connections);
    struct label time = label("-d%jds", (intmax_t)seconds);
    struct label url = label("http://" LOOPBACK ":%d/", server->port);
    const char *command[] = {"wrk", "-t1", count.text, time.text, "--timeout=30s", url.text, NULL};
    char *output = child_output(command, &server->client_cpu, BELAY_SEC(seconds + 60));

    if (!output && interrupted())
        return 0;
    if (!output)
        die("http-wrk needs a working wrk");
    check(!strstr(output, "Socket errors") && !strstr(output, "Non-2xx"), "wrk saw errors");
    const char *line = strstr(output, " requests in ");
    check(line, "wrk gave no count of requests");
    while (line > output && line[-1] != '\n')
        line--;
    double requests = strtod(line, NULL);
    free(output);
    return requests;
}

/* wrk runs for whole seconds, which is too long for a warm-up in a short trial. */
static void with_wrk(struct trial *trial)
{
    struct server server = start_server(trial);
    int64_t seconds = (trial->parameters.time_ns + BELAY_SEC(0.5)) / BELAY_SEC(1);

    if (seconds >= 5)
        run_wrk(&server, trial->parameters.n, 1);
    struct reading before = read_usage(&server);
    record_usage(trial, &server, before,
                 run_wrk(&server, trial->parameters.n, seconds > 0 ? seconds : 1));
    child_end(server.pid);
}

static const char *object_to_connections(const struct parameters *parameters)
{
    return parameters->n > 25000 ? "--n must be 25000 or less, or ports run out" : NULL;
}

const struct workload http_workloads[] = {
    {"http", "Server CPU for an HTTP request, saturated over N connections", CPU_TIME,
     .function = with_own_client, .starts_runtimes = true, .n = 256, .time_ns = BELAY_SEC(5),
     .takes = TAKES_SERVER, .objection = object_to_connections},
    {"http-wrk", "The same, with wrk as the client", CPU_TIME, .function = with_wrk,
     .starts_runtimes = true, .n = 256, .time_ns = BELAY_SEC(5), .takes = TAKES_SERVER,
     .objection = object_to_connections},
    {0},
};
