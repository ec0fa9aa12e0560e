/* Rewrites messages for the next connection: what concerned only the last one is left out. */
#ifndef EXAMPLES_FORWARD_H
#define EXAMPLES_FORWARD_H

#include "../common/response.h"

/* Adds the whole request to `output`. `host` is for one that names none. */
void forward_request(const struct http_message *request, const char *host, struct buffer *output);

/* Answers the exchange with a backend's response. */
void forward_response(const struct http_message *response, struct http_exchange *exchange);

#endif
