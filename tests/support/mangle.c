#include "tests/support/mangle.h"

#include "tests/support/harness.h"

enum { MOST_BYTES = 8192, MOST_EDITS = 3 };

static const char *any_of(const char *const *texts)
{
    size_t count = 1;

    while (texts[count])
        count++;
    return texts[test_random_below(count)];
}

static void insert(char text[static MOST_BYTES], size_t at, const char *piece, size_t size)
{
    size_t length = strlen(text);

    if (length + size >= MOST_BYTES)
        return;
    memmove(text + at + size, text + at, length - at + 1);
    memcpy(text + at, piece, size);
}

static void edit(char text[static MOST_BYTES], const char *const *samples)
{
    static const char *const awkward[] = {"0",
                                          "9",
                                          "-",
                                          ",",
                                          ".",
                                          " ",
                                          "\n",
                                          ":",
                                          "/",
                                          "\\",
                                          "\\000",
                                          "%s",

                                          "4294967296",
                                          "9223372036854775807",
                                          "99999999999999999999",
                                          NULL};
    size_t length = strlen(text);
    size_t at = test_random_below(length + 1);
    size_t end = at + test_random_below(length - at + 1);
    const char *piece = any_of(test_random_below(2) ? awkward : samples);

    switch (test_random_below(5)) {
    case 0:
        memmove(text + at, text + end, length - end + 1);
        break;
    case 1:
        insert(text, at, &(char){(char)(1 + test_random_below(255))}, 1);
        break;
    case 2:
        for (uint64_t copies = 1 << test_random_below(10); copies > 0; copies--)
            insert(text, end, text + at, end - at);
        break;
    default:
        insert(text, at, piece, strlen(piece));
    }
}

char *mangle(const char *const *samples)
{
    char text[MOST_BYTES] = "";
    const char *sample = any_of(samples);

    insert(text, 0, sample, strlen(sample));
    for (uint64_t edits = test_random_below(MOST_EDITS + 1); edits > 0; edits--)
        edit(text, samples);
    return strdup(text);
}
