/* The commands. All but BLPOP are plain functions that never wait. */
#ifndef EXAMPLES_COMMANDS_H
#define EXAMPLES_COMMANDS_H

#include "pubsub.h"

/* A client that is sending commands. */
struct session {
    belay_stream *conn;
    struct resp_parser parser;
    struct buffer output; /* replies that have not been sent yet */
    struct subscriber *subscriber;
};

/* What a command leaves for the session's task to do. */
enum { COMMAND_DONE, COMMAND_BLPOP, COMMAND_QUIT };

/* Runs the parser's command. Returns one of the above, or -ENOMEM. */
int command_run(struct session *session);

/* Turns WRONG_TYPE into a reply and COMMAND_DONE, and returns any other status. */
int command_explain(struct session *session, int status);

#endif
