/* belay-bench: picks the command. */
#include "bench/commands.h"
#include "bench/common/report.h"
#include "bench/common/terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#ifdef BENCH_SHARED
const char library_linkage[] = "shared";
#else
const char library_linkage[] = "static";
#endif

static int version_command(int argc, char **argv)
{
    if (argc > 1)
        die_of_usage("unexpected argument \"%s\"", argv[1]);
    puts("belay-bench " BENCH_VERSION);
    return EXIT_SUCCESS;
}

static int help_command(int argc, char **argv);

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"run", run_command, "Measure a workload"},
    {"compare", compare_command, "Measure belay against Go and Tokio"},
    {"serve", serve_command, "Run the HTTP server of the http workload"},
    {"soak", soak_command, "Cancel traffic for a long time, and check that nothing is lost"},
#ifndef BENCH_SHARED /* These two use what the shared library hides. */
    {"topology", topology_command, "Show where the workers would run, and why"},
    {"tune", tune_command, "Search for the best settings"},
#endif
    {"--help", help_command, "Show this; after a command, show its options"},
    {"--version", version_command, "Show the version"},
};

static void print_help(FILE *stream)
{
    fputs("Usage: belay-bench COMMAND [OPTION]...\n"
          "Measures belay on this machine.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-12s%s\n", commands[i].name, commands[i].summary);
}

static int help_command(int argc, char **argv)
{
    (void)argc;
    (void)argv;
    print_help(stdout);
    return EXIT_SUCCESS;
}

static const struct command *find_command(const char *name)
{
    if (strcmp(name, "-h") == 0 || strcasecmp(name, "help") == 0)
        name = "--help";
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcasecmp(name, commands[i].name) == 0)
            return &commands[i];
    die_of_usage("unknown command \"%s\"; try --help", name);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    int status = find_command(argv[1])->run(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the output: %m");
    return status == EXIT_SUCCESS && interrupted() ? EXIT_INTERRUPTED : status;
}
