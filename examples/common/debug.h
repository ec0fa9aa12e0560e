/* Pages that say what a server is doing. They show its source, so only this machine gets them. */
#ifndef EXAMPLES_DEBUG_H
#define EXAMPLES_DEBUG_H

#include "http.h"

struct debug_page {
    struct http_exchange *exchange;
    belay_runtime *runtime;
    belay_format format;
    const char *content_type;
    char *body;
    size_t size;
};
BELAY_DECLARE(debug_page);

/* For a table of routes. With `?json`, the first two give JSON. */
/* clang-format off */
#define DEBUG_ROUTES                                                   \
    {"/debug/tasks", HTTP_GET, .task = BELAY_TASK_TYPE(debug_page)},   \
    {"/debug/cancels", HTTP_GET, .task = BELAY_TASK_TYPE(debug_page)}, \
    {"/metrics", HTTP_GET, .task = BELAY_TASK_TYPE(debug_page)}
/* clang-format on */

#endif
