#include "message.h"

#include <strings.h>

enum { SKIP_BODY = 1 }; /* what llhttp takes from on_headers_complete */

static int refuse(struct http_message *message, int error)
{
    message->error = error;
    return HPE_USER;
}

static int malformed(struct http_message *message, const char *problem)
{
    message->problem = problem;
    return -EBADMSG;
}

static int on_begin(llhttp_t *parser)
{
    ((struct http_message *)parser->data)->progress = HTTP_IN_HEAD;
    return 0;
}

static int on_text(llhttp_t *parser, const char *text, size_t size)
{
    struct http_message *message = parser->data;

    if (message->progress == HTTP_IN_HEAD) /* and not in a trailer */
        buffer_add(&message->head, text, size);
    return 0;
}

static int on_text_end(llhttp_t *parser)
{
    return on_text(parser, "", 1);
}

static int on_header_end(llhttp_t *parser)
{
    struct http_message *message = parser->data;
    struct buffer *head = &message->head;

    if (++message->header_count > HTTP_MAX_HEADERS)
        return refuse(message, -EMSGSIZE);
    while (head->size && (head->data[head->size - 1] == ' ' || head->data[head->size - 1] == '\t'))
        head->size--;
    return on_text_end(parser);
}

bool http_may_have_body(const struct http_message *message)
{
    int status = message->parser.status_code;

    return !message->answers_head && status / 100 != 1 && status != 204 && status != 304;
}

static int count_headers(const struct http_message *message, const char *name)
{
    int count = 0;

    for (struct http_header header = {0}; http_next_header(message, &header);)
        count += strcasecmp(header.name, name) == 0;
    return count;
}

/* RFC 9112, section 6.1. */
static int check_coding(struct http_message *message)
{
    const char *coding = http_find_header(message, "Transfer-Encoding");

    if (!coding)
        return 0;
    if (message->parser.http_minor == 0 || http_find_header(message, "Content-Length"))
        return malformed(message, "Transfer-Encoding needs HTTP/1.1, and no Content-Length.\n");
    if (strcasecmp(coding, "chunked") != 0 || count_headers(message, "Transfer-Encoding") > 1)
        return -ENOTSUP;
    return 0;
}

/* RFC 9112, section 3.2. */
static int read_host(struct http_message *request)
{
    request->host = http_find_header(request, "Host");
    if (!request->host)
        return request->parser.http_minor ? malformed(request, "The request has no Host.\n") : 0;
    if (count_headers(request, "Host") > 1)
        return malformed(request, "The request has more than one Host.\n");
    request->host_size = strlen(request->host);
    if (!http_is_authority(request->host, request->host_size))
        return malformed(request, "The request's Host is not a host with an optional port.\n");
    return 0;
}

/* Splits a target that is a whole URI. Its host overrides the header (RFC 9112, section 3.2.2). */
static bool split_uri(struct http_message *request)
{
    char *host = http_skip_scheme(request->head.data);
    size_t size = host ? strcspn(host, "/?") : 0;

    if (size == 0 || !http_is_authority(host, size))
        return false;
    if (host[size] != '/') { /* the host moves over, to make room for a path */
        bool is_server_wide = request->parser.method == HTTP_OPTIONS && !host[size];

        host = memmove(host - 1, host, size);
        host[size] = is_server_wide ? '*' : '/';
    }
    request->host = host;
    request->host_size = size;
    request->target = host + size;
    return true;
}

static int read_target(struct http_message *request)
{
    const char *target = request->target = request->head.data;

    if (request->parser.method == HTTP_CONNECT)
        return -ENOTSUP;
    if (request->parser.method == HTTP_OPTIONS && strcmp(target, "*") == 0)
        return 0;
    if (strchr(target, '#') || (*target != '/' && !split_uri(request)))
        return malformed(request, "The request's target is neither a path nor an HTTP URI.\n");
    return 0;
}

static int read_head(struct http_message *message)
{
    if (message->head.failed)
        return -ENOMEM;
    if (message->parser.http_major != 1)
        return -EBADMSG;

    int error = check_coding(message);
    if (error || message->parser.type == HTTP_RESPONSE)
        return error;
    error = read_host(message);
    return error ? error : read_target(message);
}

static int on_head_end(llhttp_t *parser)
{
    struct http_message *message = parser->data;
    int error = read_head(message);

    if (error)
        return refuse(message, error);
    message->progress = HTTP_IN_BODY;
    if (!http_may_have_body(message))
        return SKIP_BODY;
    return parser->content_length > HTTP_MAX_BODY_BYTES ? refuse(message, -EFBIG) : 0;
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
    struct http_message *message = parser->data;

    if (message->body.size + size > HTTP_MAX_BODY_BYTES)
        return refuse(message, -EFBIG);
    buffer_add(&message->body, data, size);
    return message->body.failed ? refuse(message, -ENOMEM) : 0;
}

static int on_end(llhttp_t *parser)
{
    struct http_message *message = parser->data;

    message->progress = HTTP_COMPLETE;
    message->keep_alive = llhttp_should_keep_alive(parser);
    return HPE_PAUSED; /* the next message stays in the stream */
}

void http_message_begin(struct http_message *message, llhttp_type_t type)
{
    static const llhttp_settings_t settings = {
        .on_message_begin = on_begin,
        .on_url = on_text,
        .on_url_complete = on_text_end,
        .on_status = on_text,
        .on_status_complete = on_text_end,
        .on_header_field = on_text,
        .on_header_field_complete = on_text_end,
        .on_header_value = on_text,
        .on_header_value_complete = on_header_end,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_end,
    };

    *message = (struct http_message){.head = message->head, .body = message->body};
    message->head.size = message->body.size = 0;
    llhttp_init(&message->parser, type, &settings);
    message->parser.data = message;
}

void http_message_free(struct http_message *message)
{
    buffer_free(&message->head);
    buffer_free(&message->body);
}

/* Returns how many of the bytes were taken, or an error. */
static int feed(struct http_message *message, const char *data, size_t size)
{
    size_t sound = http_scan_head(&message->scan, data, size);
    llhttp_errno_t result = llhttp_execute(&message->parser, data, sound);

    if (result == HPE_PAUSED)
        return (int)(llhttp_get_error_pos(&message->parser) - data);
    if (result != HPE_OK)
        return message->error ? message->error : -EBADMSG;
    if (message->scan == SCAN_INVALID)
        return -EBADMSG;
    if (message->scan != SCAN_AFTER_NAME)
        return (int)size;
    /* RFC 9112, section 5.1: such a request is refused, and such a response loses the space. */
    if (message->parser.type == HTTP_REQUEST)
        return malformed(message, "The request has a space in or after a header's name.\n");
    return (int)sound + 1;
}

int http_message_parse(struct http_message *message, belay_stream *conn, const char *data,
                       size_t size)
{
    if (size == 0) {
        llhttp_finish(&message->parser); /* a response may run to the end of the stream */
        return message->progress == HTTP_COMPLETE ? 0 : -ENODATA;
    }
    if (message->progress < HTTP_IN_BODY && size > HTTP_MAX_HEAD_BYTES - message->head_bytes)
        size = HTTP_MAX_HEAD_BYTES - message->head_bytes;

    int taken = feed(message, data, size);
    if (taken < 0)
        return taken;
    belay_stream_consume(conn, taken);

    if (message->progress < HTTP_IN_BODY && (message->head_bytes += taken) == HTTP_MAX_HEAD_BYTES)
        return -EMSGSIZE;
    return 0;
}

static const char *next_string(const char *text)
{
    return text + strlen(text) + 1;
}

bool http_next_header(const struct http_message *message, struct http_header *header)
{
    header->name = next_string(header->value ? header->value : message->head.data);
    if (header->name == message->head.data + message->head.size)
        return false;
    header->value = next_string(header->name);
    return true;
}

const char *http_find_header(const struct http_message *message, const char *name)
{
    for (struct http_header header = {0}; http_next_header(message, &header);) {
        if (strcasecmp(header.name, name) == 0)
            return header.value;
    }
    return NULL;
}
