/*
 * Scenes: short programs that between them use every public operation, and keep books.
 *
 * A scene passes on any error or cancellation, so it may be stopped anywhere. Its audit then says
 * whether something was lost. Each test program here plays every scene under one kind of trouble.
 */
#ifndef TESTS_FAULTS_SCENE_H
#define TESTS_FAULTS_SCENE_H

#include "tests/support/sockets.h"
#include "tests/support/tasks.h"

/* clang-format off */
#define EACH_SCENE(X)                                                  \
    X(calls) X(groups) X(races) X(handles) X(jobs)                     \
    X(rendezvous) X(bounded_channel) X(unbounded_channel) X(reply)     \
    X(locks) X(events)                                                 \
    X(unix_stream) X(pipe_stream) X(tcp_stream)                        \
    X(unix_connections) X(tcp_connections) X(datagrams) X(descriptors) \
    X(files)
/* clang-format on */

struct scene {
    const belay_task_type *type;
    /* Checks and clears what the task left, once its runtime has gone. May be NULL. */
    void (*audit)(int status);
};

#define SCENE_DECLARE(name) extern const struct scene scene_##name;
EACH_SCENE(SCENE_DECLARE)

/* Defines a scene whose body is that of a task function. `struct name` must come first. */
#define SCENE(name, audit)                                            \
    BELAY_DECLARE_STATIC(name);                                       \
    const struct scene scene_##name = {BELAY_TASK_TYPE(name), audit}; \
    BELAY_STATIC_TASK(name)

/* Defines a scene that is one call: `SCENE_CALLING(name, audit, task, ...)`. */
#define SCENE_CALLING(name, audit, ...)       \
    struct name {                             \
        int unused;                           \
    };                                        \
    SCENE(name, audit)                        \
    {                                         \
        BELAY_BEGIN;                          \
        BELAY_AWAIT(belay_call(__VA_ARGS__)); \
        BELAY_END;                            \
    }

/* `EACH_SCENE(TEST_SCENE)` defines a test for each scene, which calls the file's test_scene(). */
#define TEST_SCENE(name)           \
    TEST(name)                     \
    {                              \
        test_scene(&scene_##name); \
    }

struct scene_play {
    const struct scene *scene;
};
BELAY_DECLARE(scene_play);

/* The scene's own audit, and then that of tokens and loans. */
void scene_audit(const struct scene *scene, int status);

#define MOMENT_NS BELAY_US(30)

/* Awaits an operation that should give `wanted`, and passes on any other error. */
#define AWAIT_GIVING(op, wanted)         \
    do {                                 \
        int scene__status;               \
        BELAY_CATCH(scene__status, op);  \
        if (scene__status != (wanted)) { \
            EXPECT_LT(scene__status, 0); \
            BELAY_RETURN(scene__status); \
        }                                \
    } while (0)

/* Unwinds if a constructor gave NULL. */
#define CHECK_MADE(pointer) BELAY_CHECK((pointer) ? 0 : -ENOMEM)

/* Tokens stand for anything that must be freed exactly once. */
void token_take(void);
void token_give_back(void);

/*
 * A buffer for the kernel, whose writes no sanitizer sees. Canaries surround it, and fill it once
 * it has been returned.
 */
char *loan_take(size_t size);
void loan_return(char *loan, size_t size);

#endif
