/**
 * @file
 * The machinery behind the macros of <belay/task.h>. Names with two underscores are private.
 *
 * A task function compiles to a step function, which runs a frame from one await to the next. The
 * frame's header records the await, and a computed goto at the top of the function returns there.
 * A `switch` would not do: it breaks inside the program's own.
 */
#ifndef BELAY_FRAME_H
#define BELAY_FRAME_H

#include <belay/binding.h>

BELAY_EXTERN_C_BEGIN

/** @cond */
#define BELAY__PENDING BELAY_STILL_WAITING

/* The header in front of each task struct. Only the frame's running task changes it. */
typedef struct belay__frame {
    const belay_task_type *type;
    uint64_t marks; /* BELAY__FIRST_DEFER flags, then one bit for each registered defer. */
    uint32_t site;  /* The low half of the address of the latest site; `type` gives the rest. */
    int outcome;
} belay__frame;

enum { BELAY__FIRST_DEFER = 3 };

/* The rare halves of the inline code below, and the only private names that the library exports. */
BELAY_API int belay__renew_budget(belay_await *await, int status);
BELAY_API void belay__defer_out_of_order(belay__frame *frame, unsigned mark);
BELAY_API void belay__report_bad_number(long double number) __attribute__((cold));
BELAY_API void belay__report_misfit(int value) __attribute__((cold));

/* Each returns a number as a status. The tests that its original type rules out fold away. */
static inline int belay__signed_status(long long number)
{
    if (BELAY__LIKELY(number >= 0 && number <= INT32_MAX))
        return (int)number;
    if (number < 0 && number >= BELAY_CANCELLED)
        return (int)number;
    belay_report_bad_status(number);
    return -ERANGE;
}

static inline int belay__unsigned_status(unsigned long long number)
{
    if (BELAY__LIKELY(number <= INT32_MAX))
        return (int)number;
    belay__report_bad_number((long double)number);
    return -ERANGE;
}

static inline int belay__wide_status(long double number)
{
    if (number >= BELAY_CANCELLED && number <= INT32_MAX)
        return (int)number;
    belay__report_bad_number(number);
    return -ERANGE;
}

/* An operation from a status that is known to be one, or from BELAY__PENDING. */
BELAY_MUST_USE static inline belay_op belay__op(int status)
{
    belay_op op = {status};
    return op;
}

static inline belay__frame *belay__frame_of(void *self)
{
    return (belay__frame *)self - 1;
}

/* Spends one unit of the worker's budget. Returns whether it has run out. */
__attribute__((always_inline)) static inline int belay__spend(belay_await *await)
{
    /* Relaxed: a hint. */
    return --await->belay__budget <= __atomic_load_n(&await->belay__floor, __ATOMIC_RELAXED);
}

/* Charges an operation that did not suspend to the turn, which may end the turn after all. */
static inline int belay__settle(belay_await *await, belay_op op)
{
    if (op.belay__status != BELAY__PENDING && BELAY__UNLIKELY(belay__spend(await)))
        return belay__renew_budget(await, op.belay__status);
    return op.belay__status;
}

/* A copy made for one site could draw that site away from its label in link-time optimisation. */
__attribute__((always_inline)) static inline void
belay__defer(belay__frame *frame, const belay_site *site, unsigned mark)
{
    /* Relaxed: all threads store the same constant, and each frame's own store precedes its use. */
    if (BELAY__UNLIKELY(!__atomic_load_n(&site->defers[mark], __ATOMIC_RELAXED)))
        __atomic_store_n(&site->defers[mark], site, __ATOMIC_RELAXED);
    if (BELAY__UNLIKELY(frame->marks >> mark))
        belay__defer_out_of_order(frame, mark);
    frame->marks |= (uint64_t)1 << mark;
}

/* clang-format off */
#define BELAY__PRAGMA(text) _Pragma(#text)
#define BELAY__PUSH BELAY__PRAGMA(GCC diagnostic push)
#define BELAY__POP BELAY__PRAGMA(GCC diagnostic pop)
#define BELAY__FORBID(warning) BELAY__PRAGMA(GCC diagnostic error warning)
#define BELAY__ALLOW_GNU BELAY__PUSH BELAY__PRAGMA(GCC diagnostic ignored "-Wpedantic")

/* To the compiler, a C local that crosses an await is one that the computed goto skipped. */
#ifdef __clang__
#define BELAY__FORBID_LOST_LOCALS \
    BELAY__FORBID("-Wuninitialized") BELAY__FORBID("-Wconditional-uninitialized")
#else
#define BELAY__FORBID_LOST_LOCALS \
    BELAY__FORBID("-Wuninitialized") BELAY__FORBID("-Wmaybe-uninitialized")
#endif

/* Opens a block that has a label of its own. */
#define BELAY__BLOCK_WITH(label) BELAY__ALLOW_GNU { __label__ label; BELAY__POP

#if defined(__SANITIZE_ADDRESS__)
#define BELAY__ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define BELAY__ASAN 1
#endif
#endif

/*
 * Over-aligned frames bypass the pool. So AddressSanitizer sees the end of each of the program's
 * frames, even where the library was built without it.
 */
#ifdef BELAY__ASAN
#define BELAY__ALIGNMENT(name) (_Alignof(struct name) > 32 ? _Alignof(struct name) : 32)
#else
#define BELAY__ALIGNMENT(name) _Alignof(struct name)
#endif

/* BELAY_BEGIN ends the last pragma here, once it has declared its label; BELAY_END the others. */
#define BELAY__DEFINE(linkage, name)                                                              \
    _Static_assert(sizeof(struct name) <= BELAY_MAX_FRAME_BYTES,                                  \
                   "the frame of " #name " is over 64 KB: allocate its large members");           \
    static belay_step belay__body_##name(belay_await *, struct name *, int, void *);             \
    static belay_step belay__step_##name(belay_await *belay__core, void *belay__self,            \
                                          int belay__status, void *belay__resume)                 \
    {                                                                                             \
        return belay__body_##name(belay__core, (struct name *)belay__self, belay__status,         \
                                  belay__resume);                                                 \
    }                                                                                             \
    linkage const belay_task_type belay_task__##name = {                                          \
        belay__step_##name, #name, sizeof(struct name), BELAY__ALIGNMENT(name)};                  \
    BELAY__PUSH BELAY__FORBID("-Wreturn-type") BELAY__FORBID_LOST_LOCALS BELAY__ALLOW_GNU         \
    static belay_step belay__body_##name(belay_await *const belay__core __attribute__((unused)), \
                                          struct name *const self, int belay__status,             \
                                          void *const belay__resume)

/* Tells the macros where they stand. A struct tag may hide another without a warning. */
enum { BELAY__BETWEEN_SECTIONS = 1, BELAY__IN_SECTION, BELAY__IN_DEFER };
#define BELAY__ENTER(place) struct belay__place { char belay__size[place]; }
#define BELAY__REQUIRE(place, message) \
    _Static_assert(sizeof(struct belay__place) == (place), message)
#define BELAY__NOT_IN_DEFER \
    BELAY__REQUIRE(BELAY__IN_SECTION, "a defer cannot leave its frame or defer again")

/*
 * A section is the body or the finally section. Each unwinds to its own end, which lies outside
 * the block of the program's declarations, so that unwinding never jumps into their scope.
 */
#define BELAY__SECTION_BEGIN             \
    BELAY__BLOCK_WITH(belay__unwind)     \
        BELAY__ENTER(BELAY__IN_SECTION); \
        {                                \
            BELAY__NOT_IN_DEFER
#define BELAY__SECTION_END  \
        }                   \
        belay__status = 0;  \
        goto belay__unwind; \
    belay__unwind:;         \
    }

#define BELAY__MARK_SITE(label, source)                                                \
    static const belay_site belay__here = {                                           \
        __extension__ &&label, source, __FILE__, __extension__ __func__, belay__defers, \
        __LINE__};                                                                     \
    belay__frame_of(belay__self)->site = (uint32_t)(uintptr_t)&belay__here

/* Leaves the status of `op` in belay__status, now or in a later turn. */
#define BELAY__SUSPEND(source, op)                                           \
    BELAY__BLOCK_WITH(belay__resumed)                                        \
        _Static_assert(sizeof(struct belay__place) != BELAY__IN_DEFER,       \
                       "a defer cannot await");                              \
        BELAY__MARK_SITE(belay__resumed, source);                            \
        {                                                                    \
            belay_await *const belay__only_inside_an_await = belay__core;    \
            BELAY__PUSH BELAY__FORBID("-Wunused-result")                     \
            belay__status = belay__settle(belay__only_inside_an_await, op);  \
            BELAY__POP                                                       \
        }                                                                    \
        if (belay__status == BELAY__PENDING)                                 \
            return (belay_step){BELAY__PENDING};                            \
    belay__resumed:;                                                         \
    }

#define BELAY__UNWIND_IF(condition)     \
    if (BELAY__UNLIKELY(condition))     \
        goto belay__unwind

/* A number of any type as a status. */
#define BELAY__STATUS(number)                                \
    __extension__({                                          \
        const __auto_type belay__number = (number) + 0LL;    \
        _Generic(belay__number,                              \
                 long long: belay__signed_status,            \
                 unsigned long long: belay__unsigned_status, \
                 default: belay__wide_status)(belay__number); \
    })

#define BELAY__STORE_VALUE(n)                                                                 \
    if (BELAY__UNLIKELY((unsigned)(__typeof__(n))belay__status != (unsigned)belay__status)) { \
        belay__report_misfit(belay__status);                                                  \
        belay__status = -ERANGE;                                                              \
        goto belay__unwind;                                                                   \
    }                                                                                         \
    (n) = (__typeof__(n))belay__status

/* The sizeof refuses a bit-field, which clang's _Generic takes for an int. */
#define BELAY__STORE_STATUS(rc)                                                   \
    {                                                                             \
        _Static_assert(_Generic((rc), int: 1, long: 1, long long: 1, default: 0) && \
                       sizeof(rc) >= sizeof(int),                                 \
                       "a status can be negative: receive it in an int");         \
        (rc) = belay__status;                                                     \
    }

/*
 * The first of some arguments, and the others, of which there may be none. ISO C wants an argument
 * for the dots, and adding an empty one would rule out a trailing comma. So BELAY__OTHERS looks at
 * the second argument: only its own stand-in spreads into two, and so moves BELAY__NONE into place.
 */
#define BELAY__FIRST(...) BELAY__FIRST_OF(__VA_ARGS__, ~)
#define BELAY__OTHERS(...)                                                           \
    BELAY__CHOOSE(BELAY__SECOND_OF(__VA_ARGS__, (~, BELAY__NONE), ~))(__VA_ARGS__)
#define BELAY__CHOOSE(second) BELAY__SECOND(BELAY__SPREAD second, BELAY__OTHERS_OF, ~)
#define BELAY__SECOND(...) BELAY__SECOND_OF(__VA_ARGS__)
#define BELAY__FIRST_OF(first, ...) first
#define BELAY__SECOND_OF(first, second, ...) second
#define BELAY__OTHERS_OF(first, ...) __VA_ARGS__
#define BELAY__SPREAD(...) __VA_ARGS__
#define BELAY__NONE(first)

#if !defined(__cplusplus) && (defined(BELAY_DEBUG) || (!defined(NDEBUG) && !defined(__OPTIMIZE__)))
#define BELAY__CHECK_ARGUMENTS(self) belay_frame_check_arguments(self, __FILE__, __LINE__)
/*
 * That check reads padding too, where an old stack address may linger. Compilers clear the whole of
 * an object that is mostly zeros.
 */
#define BELAY__ARGUMENTS(name, ...)                                                       \
    (struct {                                                                             \
        char belay__zeros[sizeof(struct name) < 4096 ? 4 * sizeof(struct name) + 16 : 1]; \
        struct name belay__value;                                                         \
    }){.belay__value = {__VA_ARGS__}}.belay__value
#else
#define BELAY__CHECK_ARGUMENTS(self) (void)0
#define BELAY__ARGUMENTS(name, ...) (struct name){__VA_ARGS__}
#endif

/*
 * A filled frame, or NULL. Either way the initialisers are evaluated once. A memcpy() would allow
 * const members, but gcc then builds the frame on the stack first, which doubles the cost of a call.
 */
#define BELAY__FILL(memory, name, ...)                                         \
    __extension__({                                                            \
        struct name *const belay__new = (struct name *)(memory);               \
        if (BELAY__LIKELY(belay__new)) {                                       \
            *belay__new = BELAY__ARGUMENTS(name, __VA_ARGS__);                 \
            BELAY__CHECK_ARGUMENTS(belay__new);                                \
        } else {                                                               \
            (void)(struct name){__VA_ARGS__};                                  \
        }                                                                      \
        belay__new;                                                            \
    })

/* The dots are the name of a task function and any initialisers. */
#define BELAY__NEW_FRAME(await, ...)                                             \
    BELAY__FILL(belay_call_frame_new(await, BELAY__TYPE(BELAY__FIRST(__VA_ARGS__))), \
                BELAY__FIRST(__VA_ARGS__), BELAY__OTHERS(__VA_ARGS__))
#define BELAY__NEW_TASK(...)                                             \
    BELAY__FILL(belay_spawn_frame_new(BELAY__TYPE(BELAY__FIRST(__VA_ARGS__))), \
                BELAY__FIRST(__VA_ARGS__), BELAY__OTHERS(__VA_ARGS__))
#define BELAY__TYPE(name) BELAY_TASK_TYPE(name)
/* clang-format on */
/** @endcond */

BELAY_EXTERN_C_END

#endif
