/*
 * Plays one client against an example's connection handler, under belay_cancel_everywhere().
 *
 * A test includes this and then the example's main file, whose main() becomes example_main().
 */
#ifndef TESTS_EXAMPLES_SCENE_H
#define TESTS_EXAMPLES_SCENE_H

#include "tests/support/sockets.h"

/* A table of steps ends with a zeroed one. */
struct step {
    int after_ms; /* of virtual time since the step before */
    const char *says;
    void (*does)(void);
};

struct scene {
    const struct step *steps;
    /* All that an undisturbed client hears; a cancel may cut it short. `#` stands for any byte. */
    const char *hears;
    const char *last_word;            /* what a cancel may add to that, or NULL */
    void (*check)(const char *heard); /* after each run, or NULL */
};

#define STEPS(...) ((const struct step[]){__VA_ARGS__, {0}})

#define HTTP_TEXT_HEAD(status, length)                       \
    "HTTP/1.1 " status "\r\nDate: #########################" \
    " GMT\r\nContent-Type: text/plain\r\nContent-Length: " #length "\r\n"
#define HTTP_CLOSE "Connection: close\r\n\r\n"
#define HTTP_SHUTTING_DOWN \
    HTTP_TEXT_HEAD("503 Service Unavailable", 29) "\r\nThe server is shutting down.\n"

/* Runs the example's main() with these options, which end with NULL. */
void scene_play(const struct scene *scene, ...);

/* For steps. */
void scene_hang_up(void);
void scene_drain(void);

int example_main(int argc, char **argv);
#define main example_main

#endif
