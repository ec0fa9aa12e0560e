#include "commands.h"

#include "store.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

/* A command's arguments, and where its reply goes. */
struct call {
    redisReply *const *words;
    size_t count;
    struct buffer *output;
    struct subscriber *subscriber;
};

static bool is_word(const redisReply *word, const char *text)
{
    return word->len == strlen(text) && strcasecmp(word->str, text) == 0;
}

static int reply(const struct call *call, const char *text)
{
    buffer_add_text(call->output, text);
    return COMMAND_DONE;
}

static int reply_number(const struct call *call, int status)
{
    if (status < 0)
        return status;
    resp_add_integer(call->output, (size_t)status);
    return COMMAND_DONE;
}

static int reply_with(const struct call *call, int (*fetch)(const redisReply *, struct blob **))
{
    struct blob *value;
    int status = fetch(call->words[0], &value);

    if (!value)
        return status < 0 ? status : reply(call, "$-1\r\n");
    resp_add_string(call->output, value->data, value->size);
    blob_release(value);
    return COMMAND_DONE;
}

static int run_echo(const struct call *call)
{
    resp_add_string(call->output, call->words[0]->str, call->words[0]->len);
    return COMMAND_DONE;
}

static int run_ping(const struct call *call)
{
    if (call->subscriber->count)
        reply(call, "*2\r\n$4\r\npong\r\n");
    if (call->count)
        return run_echo(call);
    return reply(call, call->subscriber->count ? "$0\r\n\r\n" : "+PONG\r\n");
}

static int run_get(const struct call *call)
{
    return reply_with(call, store_get);
}

static int run_set(const struct call *call)
{
    if (call->count > 2)
        return reply(call, "-ERR SET takes no options here\r\n");
    int status = store_set(call->words[0], call->words[1]);
    return status < 0 ? status : reply(call, "+OK\r\n");
}

static int run_del(const struct call *call)
{
    int deleted = 0;

    for (size_t i = 0; i < call->count; i++)
        deleted += store_delete(call->words[i]);
    return reply_number(call, deleted);
}

/* LLEN too, which is to push nothing. */
static int run_rpush(const struct call *call)
{
    return reply_number(call, store_push(call->words[0], call->words + 1, call->count - 1));
}

static int run_lpop(const struct call *call)
{
    return reply_with(call, store_pop);
}

static int run_blpop(const struct call *call)
{
    (void)call;
    return COMMAND_BLPOP;
}

static int run_subscribe(const struct call *call)
{
    int status = COMMAND_DONE;

    for (size_t i = 0; i < call->count && status >= 0; i++)
        status = pubsub_subscribe(call->subscriber, call->words[i], call->output);
    return status;
}

static int run_unsubscribe(const struct call *call)
{
    if (call->count == 0)
        pubsub_unsubscribe(call->subscriber, NULL, call->output);
    for (size_t i = 0; i < call->count; i++)
        pubsub_unsubscribe(call->subscriber, call->words[i], call->output);
    return COMMAND_DONE;
}

static int run_publish(const struct call *call)
{
    return reply_number(call, pubsub_publish(call->words[0], call->words[1]));
}

static int run_quit(const struct call *call)
{
    reply(call, "+OK\r\n");
    return COMMAND_QUIT;
}

/* redis-benchmark asks whether anything is saved to disk. */
static int run_config(const struct call *call)
{
    if (!is_word(call->words[0], "get"))
        return reply(call, "-ERR only CONFIG GET is supported\r\n");
    if (is_word(call->words[1], "save"))
        return reply(call, "*2\r\n$4\r\nsave\r\n$0\r\n\r\n");
    if (is_word(call->words[1], "appendonly"))
        return reply(call, "*2\r\n$10\r\nappendonly\r\n$2\r\nno\r\n");
    return reply(call, "*0\r\n");
}

/* redis-cli asks for hints to show as one types. */
static int run_command(const struct call *call)
{
    return reply(call, "*0\r\n");
}

/* A web page can make a browser POST here, and the body would then be run as inline commands. */
static int run_post(const struct call *call)
{
    reply(call, "-ERR this is not an HTTP server\r\n");
    return COMMAND_QUIT;
}

#define ANY SIZE_MAX

static const struct command {
    const char *name;
    size_t least, most; /* arguments */
    int (*run)(const struct call *call);
    bool suits_subscriber;
} commands[] = {
    {"get", 1, 1, run_get, false},
    {"set", 2, ANY, run_set, false},
    {"ping", 0, 1, run_ping, true},
    {"rpush", 2, ANY, run_rpush, false},
    {"blpop", 2, BELAY_MAX_SELECT_CASES - 1, run_blpop, false},
    {"lpop", 1, 1, run_lpop, false},
    {"llen", 1, 1, run_rpush, false},
    {"del", 1, ANY, run_del, false},
    {"publish", 2, 2, run_publish, false},
    {"subscribe", 1, ANY, run_subscribe, true},
    {"unsubscribe", 0, ANY, run_unsubscribe, true},
    {"echo", 1, 1, run_echo, false},
    {"quit", 0, ANY, run_quit, true},
    {"config", 2, 2, run_config, false},
    {"command", 0, ANY, run_command, false},
    {"post", 0, ANY, run_post, true},
    {"host:", 0, ANY, run_post, true},
    {0},
};

/* Quotes only the start of the name, and nothing that could break the reply's line. */
static int refuse(const struct call *call, const char *problem, const char *name)
{
    char text[128];
    int size = 0;

    while (size < 64 && isprint((unsigned char)name[size]))
        size++;
    snprintf(text, sizeof text, "%s '%.*s'", problem, size, name);
    resp_add_error(call->output, text);
    return COMMAND_DONE;
}

int command_explain(struct session *session, int status)
{
    if (status != WRONG_TYPE)
        return status;
    buffer_add_text(&session->output, "-WRONGTYPE the key holds the other kind of value\r\n");
    return COMMAND_DONE;
}

int command_run(struct session *session)
{
    const redisReply *array = session->parser.command;

    if (array->elements == 0)
        return COMMAND_DONE; /* a blank line */

    const redisReply *name = array->element[0];
    const struct command *command = commands;
    struct call call = {array->element + 1, array->elements - 1, &session->output,
                        session->subscriber};

    while (command->name && !is_word(name, command->name))
        command++;
    if (!command->name)
        return refuse(&call, "unknown command", name->str);
    if (call.count < command->least || call.count > command->most)
        return refuse(&call, "wrong number of arguments for", command->name);
    if (session->subscriber->count && !command->suits_subscriber)
        return refuse(&call, "a subscriber cannot use", command->name);
    return command_explain(session, command->run(&call));
}
