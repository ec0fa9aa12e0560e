#include "sched/topology/cpuset.h"

#include "sched/topology/number.h"

#include <ctype.h>
#include <stdio.h>

/* Reads a CPU number and the spaces around it. Returns -1 if there is none. */
static int read_cpu(const char **text)
{
    const char *digits = *text + strspn(*text, BELAY__SPACES);
    if (!isdigit((unsigned char)*digits))
        return -1;
    char *end;
    long cpu = strtol(digits, &end, 10);
    *text = end + strspn(end, BELAY__SPACES);
    return cpu < BELAY__MAX_CPUS ? (int)cpu : -1;
}

bool belay__cpuset_parse(struct belay__cpuset *set, const char *list)
{
    *set = (struct belay__cpuset){0};
    for (;;) {
        int first = read_cpu(&list);
        int last = first;
        if (*list == '-') {
            list++;
            last = read_cpu(&list);
        }
        if (first < 0 || last < first)
            return false;
        for (int cpu = first; cpu <= last; cpu++)
            belay__cpuset_add(set, cpu);
        if (*list == '\0')
            return true;
        if (*list == ',')
            list++;
    }
}

const char *belay__cpuset_format(const struct belay__cpuset *set, char *text, size_t size)
{
    size_t length = 0;
    text[0] = '\0';
    for (int cpu = 0; cpu < BELAY__MAX_CPUS && length < size; cpu++) {
        if (!belay__cpuset_has(set, cpu))
            continue;
        int first = cpu;
        while (belay__cpuset_has(set, cpu + 1))
            cpu++;
        length += (size_t)snprintf(text + length, size - length, "%s%d", length ? "," : "", first);
        if (cpu > first && length < size)
            length += (size_t)snprintf(text + length, size - length, "-%d", cpu);
    }
    if (length >= size)
        memcpy(text + size - sizeof "...", "...", sizeof "...");
    return text;
}
