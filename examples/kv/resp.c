#include "resp.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_COMMAND_BYTES = 64 * 1024 * 1024,
    MAX_INLINE_BYTES = 64 * 1024,
    MAX_WORDS = 1024 * 1024,
    MAX_LENGTH_LINE_BYTES = 32,
};

#if HIREDIS_MAJOR == 0
typedef int array_length;
#else
typedef size_t array_length;
#endif

static redisReplyObjectFunctions usual_functions, careful_functions;

/* hiredis is written for clients, and would allocate whatever length an array claims. */
static void *create_array(const redisReadTask *task, array_length length)
{
    return task->parent || length > MAX_WORDS ? NULL : usual_functions.createArray(task, length);
}

/* It would also take any two bytes for a string's CRLF, and so cut one whose length is wrong. */
static void *create_string(const redisReadTask *task, char *text, size_t size)
{
    return memcmp(text + size, "\r\n", 2) == 0 ? usual_functions.createString(task, text, size)
                                               : NULL;
}

int resp_init(void)
{
    redisReader *reader = redisReaderCreate();

    if (!reader)
        return -ENOMEM;
    careful_functions = usual_functions = *reader->fn;
    careful_functions.createArray = create_array;
    careful_functions.createString = create_string;
    redisReaderFree(reader);
    return 0;
}

static int refuse(struct resp_parser *parser, const char *problem)
{
    parser->problem = problem;
    return -EPROTO;
}

static bool is_array_of_strings(const redisReply *reply)
{
    for (size_t i = 0; i < reply->elements; i++) {
        if (reply->element[i]->type != REDIS_REPLY_STRING)
            return false;
    }
    return reply->type == REDIS_REPLY_ARRAY;
}

static int feed(struct resp_parser *parser, const char *data, size_t size)
{
    redisReader *reader = parser->reader;
    void *reply;

    if (redisReaderFeed(reader, data, size) != REDIS_OK)
        return -ENOMEM;
    bool valid = redisReaderGetReply(reader, &reply) == REDIS_OK;
    if (valid) {
        /* What the reader has left over can only be an unfinished string, from its length on. */
        size_t left = reader->len - reader->pos;

        parser->command = reply;
        valid = reply ? left == 0 && is_array_of_strings(reply)
                      : left < MAX_LENGTH_LINE_BYTES ||
                            memmem(reader->buf + reader->pos, MAX_LENGTH_LINE_BYTES, "\r\n", 2);
    }
    if (!valid)
        return refuse(parser, "Protocol error: expected an array of up to 1048576 strings");
    if (parser->command)
        parser->pending = 0;
    return 0;
}

/* Rewrites a line of words, quoted as for redis-cli, as the array that it stands for. */
static int feed_inline(struct resp_parser *parser)
{
    struct buffer *line = &parser->line;
    int count;

    buffer_add(line, "", 1);
    if (line->failed)
        return -ENOMEM;
    if (strlen(line->data) + 1 < line->size)
        return refuse(parser, "Protocol error: a zero byte in an inline command");
    sds *words = sdssplitargs(line->data, &count);
    if (!words)
        return refuse(parser, "Protocol error: unbalanced quotes");
    line->size = 0;
    resp_add_array(line, (size_t)count);
    for (int i = 0; i < count; i++)
        resp_add_string(line, words[i], sdslen(words[i]));
    sdsfreesplitres(words, count);

    int status = line->failed ? -ENOMEM : feed(parser, line->data, line->size);
    buffer_free(line);
    return status;
}

static int take_line(struct resp_parser *parser, const char *data, size_t size)
{
    bool is_inline = parser->pending ? parser->line.size > 0 : *data != '*';

    parser->pending += size;
    if (parser->pending > MAX_COMMAND_BYTES)
        return refuse(parser, "Protocol error: the command is over 64 MB");
    if (!is_inline)
        return feed(parser, data, size);
    if (parser->pending > MAX_INLINE_BYTES)
        return refuse(parser, "Protocol error: the inline command is over 64 KB");
    buffer_add(&parser->line, data, size);
    return data[size - 1] == '\n' || parser->line.failed ? feed_inline(parser) : 0;
}

/* How many more bytes are sure to be part of the string that the reader is waiting for. */
static size_t string_bytes_due(const redisReader *reader)
{
    if (reader->len - reader->pos < MAX_LENGTH_LINE_BYTES)
        return 0; /* most strings have no line break, and need no sum */

    char *end; /* of its length, which is where the reader stands; a zero follows the buffer */
    size_t size = strtoul(reader->buf + reader->pos, &end, 10);

    if (end[0] != '\r' || end[1] != '\n')
        return 0;
    size_t arrived = (size_t)(reader->buf + reader->len - (end + 2));
    return size > arrived ? size - arrived : 0;
}

int resp_parse(struct resp_parser *parser, const char *data, size_t size)
{
    size_t taken = 0;

    freeReplyObject(parser->command);
    parser->command = NULL;
    if (!parser->reader && !(parser->reader = redisReaderCreateWithFunctions(&careful_functions)))
        return -ENOMEM;

    /* A line at a time, so that the reader never sees the next command, which may be inline. */
    while (taken < size && !parser->command) {
        size_t from = taken + MIN(string_bytes_due(parser->reader), size - taken);
        const char *newline = memchr(data + from, '\n', size - from);
        size_t end = newline ? (size_t)(newline + 1 - data) : size;
        int status = take_line(parser, data + taken, end - taken);

        if (status < 0)
            return status;
        taken = end;
    }
    return (int)taken;
}

void resp_parser_free(struct resp_parser *parser)
{
    freeReplyObject(parser->command);
    if (parser->reader)
        redisReaderFree(parser->reader);
    buffer_free(&parser->line);
}

static void add_number_line(struct buffer *output, char type, size_t number)
{
    buffer_add(output, &type, 1);
    buffer_add_number(output, number);
    buffer_add_text(output, "\r\n");
}

void resp_add_string(struct buffer *output, const char *data, size_t size)
{
    add_number_line(output, '$', size);
    buffer_add(output, data, size);
    buffer_add_text(output, "\r\n");
}

void resp_add_integer(struct buffer *output, size_t number)
{
    add_number_line(output, ':', number);
}

void resp_add_array(struct buffer *output, size_t count)
{
    add_number_line(output, '*', count);
}

void resp_add_error(struct buffer *output, const char *text)
{
    buffer_add_text(output, "-ERR ");
    buffer_add_text(output, text);
    buffer_add_text(output, "\r\n");
}
