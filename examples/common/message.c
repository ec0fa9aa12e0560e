#include "message.h"

#include <strings.h>

enum { SKIP_BODY = 1 }; /* what llhttp takes from on_headers_complete */

static int refuse(struct http_message *message, int error)
{
    message->error = error;
    return HPE_USER;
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

static int on_head_end(llhttp_t *parser)
{
    struct http_message *message = parser->data;

    if (message->head.failed)
        return refuse(message, -ENOMEM);
    if (parser->http_major != 1)
        return refuse(message, -EBADMSG);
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

int http_message_parse(struct http_message *message, belay_stream *conn, const char *data,
                       size_t size)
{
    if (size == 0) {
        llhttp_finish(&message->parser); /* a response may run to the end of the stream */
        return message->progress == HTTP_COMPLETE ? 0 : -ENODATA;
    }
    if (message->progress < HTTP_IN_BODY && size > HTTP_MAX_HEAD_BYTES - message->head_bytes)
        size = HTTP_MAX_HEAD_BYTES - message->head_bytes;

    llhttp_errno_t result = llhttp_execute(&message->parser, data, size);
    if (result == HPE_PAUSED)
        size = (size_t)(llhttp_get_error_pos(&message->parser) - data);
    else if (result != HPE_OK)
        return message->error ? message->error : -EBADMSG;
    belay_stream_consume(conn, size);

    if (message->progress < HTTP_IN_BODY && (message->head_bytes += size) == HTTP_MAX_HEAD_BYTES)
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
