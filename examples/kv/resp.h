/* RESP, the Redis protocol. hiredis reads the commands, and each is an array of strings. */
#ifndef EXAMPLES_RESP_H
#define EXAMPLES_RESP_H

#include "../common/buffer.h"

#include <hiredis/hiredis.h>

/* Zero is ready to use. */
struct resp_parser {
    redisReader *reader;
    struct buffer line;  /* of an inline command */
    size_t pending;      /* bytes of a command that is not complete yet */
    redisReply *command; /* what the latest resp_parse() completed, or NULL */
    const char *problem; /* after -EPROTO */
};

/* Call it once, before any parsing. Returns 0 or -ENOMEM. */
int resp_init(void);

/* Takes bytes up to the end of one command at most. Returns their number, -EPROTO or -ENOMEM. */
int resp_parse(struct resp_parser *parser, const char *data, size_t size);

void resp_parser_free(struct resp_parser *parser);

void resp_add_string(struct buffer *output, const char *data, size_t size);
void resp_add_integer(struct buffer *output, size_t number);
void resp_add_array(struct buffer *output, size_t count);

/* Adds `-ERR text`. The text holds no line break. */
void resp_add_error(struct buffer *output, const char *text);

#endif
