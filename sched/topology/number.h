/*
 * Words and numbers as people type them, whatever the program's locale. It is all inline, so that
 * belay-bench can use it with the shared library too.
 */
#ifndef BELAY_SCHED_TOPOLOGY_NUMBER_H
#define BELAY_SCHED_TOPOLOGY_NUMBER_H

#include <locale.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BELAY__SPACES " \t\n\v\f\r"

struct belay__unit {
    const char *name; /* NULL ends a table */
    int64_t scale;
};

static inline int belay__fold_letter(char letter)
{
    if (letter == '-')
        return '_';
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* Whether the text is this word, ignoring case, the spaces around it, and "-" for "_". */
static inline bool belay__text_is(const char *text, const char *word)
{
    text += strspn(text, BELAY__SPACES);
    for (; *word; text++, word++)
        if (belay__fold_letter(*text) != belay__fold_letter(*word))
            return false;
    return text[strspn(text, BELAY__SPACES)] == '\0';
}

/*
 * Reads "4", "64 KB" or "1.5ms", and returns the number times its unit's scale. Returns -1 unless
 * that is from 0 to `max`, and for a fraction of the smallest unit.
 */
static inline double belay__number_parse(const char *text, const struct belay__unit *unit,
                                         int64_t max)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale)
        return -1;
    char *rest;
    double number = strtod_l(text, &rest, c_locale);
    freelocale(c_locale);
    while (unit->name && !belay__text_is(rest, unit->name))
        unit++;
    number *= (double)unit->scale;
    if (rest == text || !unit->name || !(number >= 0 && number <= (double)max))
        return -1;
    return unit->scale == 1 && number != (double)(int64_t)number ? -1 : number;
}

#endif
