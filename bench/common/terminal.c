#include "bench/common/terminal.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_bool interrupt_seen;
static atomic_bool progress_shown;

static void print_complaint(const char *format, va_list arguments)
{
    char text[1024];

    vsnprintf(text, sizeof text, format, arguments); /* First, while errno still holds for %m. */
    progress_clear();
    fprintf(stderr, "belay-bench: %s\n", text);
}

#define WITH_ARGUMENTS(statement)    \
    do {                             \
        va_list arguments;           \
        va_start(arguments, format); \
        statement;                   \
        va_end(arguments);           \
    } while (0)

/* Not exit(): workers may still be running, and must not see the process being taken apart. */
static _Noreturn void leave(int status)
{
    fflush(stdout);
    _exit(status);
}

void complain(const char *format, ...)
{
    WITH_ARGUMENTS(print_complaint(format, arguments));
}

void die(const char *format, ...)
{
    WITH_ARGUMENTS(print_complaint(format, arguments));
    leave(EXIT_FAILURE);
}

void die_of_usage(const char *format, ...)
{
    WITH_ARGUMENTS(print_complaint(format, arguments));
    leave(EXIT_USAGE);
}

void *allocated(void *memory)
{
    if (!memory)
        die("out of memory");
    return memory;
}

void progress(const char *format, ...)
{
    char text[80];

    if (!isatty(STDERR_FILENO))
        return;
    WITH_ARGUMENTS(vsnprintf(text, sizeof text, format, arguments));
    fprintf(stderr, "\r%s\033[K", text);
    progress_shown = true;
}

void progress_clear(void)
{
    if (atomic_exchange(&progress_shown, false))
        fputs("\r\033[K", stderr);
}

static void note_interrupt(int number)
{
    (void)number;
    interrupt_seen = true;
}

void catch_interrupt(void)
{
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};

    sigaction(SIGINT, &action, NULL);
}

bool interrupted(void)
{
    return interrupt_seen;
}

struct label label(const char *format, ...)
{
    struct label result;

    WITH_ARGUMENTS(vsnprintf(result.text, sizeof result.text, format, arguments));
    return result;
}

struct label format_figure(double value, const char *unit)
{
    static const char *const longer[] = {"us", "ms", "s"};

    if (strcmp(unit, "ns") == 0)
        for (size_t i = 0; i < COUNT_OF(longer) && value >= 999.5; i++) {
            value /= 1000;
            unit = longer[i];
        }
    int decimals = (value < 99.95) + (value < 9.995);
    return label("%.*f%s%s", decimals, value, *unit ? " " : "", unit);
}

void print_json(const json_t *value)
{
    progress_clear();
    json_dumpf(value, stdout, JSON_COMPACT | JSON_REAL_PRECISION(12));
    putchar('\n');
    fflush(stdout);
}
