/**
 * @file
 * The version, statuses, and what every other header needs.
 */
#ifndef BELAY_BASE_H
#define BELAY_BASE_H

#include <belay/must_use.h>

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BELAY_VERSION_MAJOR 0 /**< Of these headers. The build reads all three from here. */
#define BELAY_VERSION_MINOR 2 /**< Of these headers. */
#define BELAY_VERSION_PATCH 0 /**< Of these headers. */

/** @cond */
#define BELAY_API __attribute__((visibility("default")))
#define BELAY_MUST_USE __attribute__((warn_unused_result))

#ifdef __cplusplus
#define BELAY_EXTERN_C_BEGIN extern "C" {
#define BELAY_EXTERN_C_END }
extern "C++" template <typename T, size_t N> const T *belay__elements(const T (&array)[N])
{
    return array;
}
#define BELAY__ARRAY(type, ...) belay__elements<type>({__VA_ARGS__})
#define BELAY__TEMPORARY(type, ...) (__extension__ BELAY__ARRAY(type, type{__VA_ARGS__}))
#else
#define BELAY_EXTERN_C_BEGIN
#define BELAY_EXTERN_C_END
#define BELAY__ARRAY(type, ...) ((const type[]){__VA_ARGS__})
#define BELAY__TEMPORARY(type, ...) (__extension__ & (const type){__VA_ARGS__})
#endif

/* The two arguments that carry an option struct into the library. */
#define BELAY__OPTIONS(type, ...) BELAY__TEMPORARY(type, __VA_ARGS__), sizeof(type)
#define BELAY__COUNT(type, ...) (__extension__ sizeof((const type[]){__VA_ARGS__}) / sizeof(type))

#define BELAY__LIKELY(condition) __builtin_expect(!!(condition), 1)
#define BELAY__UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/** @endcond */

BELAY_EXTERN_C_BEGIN

/**
 * The status of cancelled work.
 *
 * A status is an `int`: a value (>= 0), an error (a negative errno value, above this) or this. Any
 * other number that is given as a status becomes -ERANGE, and the error hook is told.
 */
#define BELAY_CANCELLED (-0x10000)

/**
 * Marks a pointer parameter of an operation that copies what it points to before it suspends.
 *
 * belay-check then allows the address of a C local there.
 */
#ifdef __clang__
#define BELAY_COPIED __attribute__((annotate("belay_copied")))
#else
#define BELAY_COPIED
#endif

/** Whether a status is an error: negative, and not BELAY_CANCELLED. */
static inline bool belay_is_error(int status)
{
    return status < 0 && status != BELAY_CANCELLED;
}

/** The version of the library that is running, such as "0.2.0". */
BELAY_API const char *belay_version(void);

/** Describes any status in English. The text is constant. Callable from any thread. */
BELAY_API const char *belay_strerror(int status);

BELAY_EXTERN_C_END

#endif
