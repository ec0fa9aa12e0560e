/* belay-check: finds the C locals that a task function expects to survive an await. */
#include "findings.h"
#include "source.h"

#include <clang-c/CXCompilationDatabase.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] = "usage: belay-check FILE... [-- FLAGS]\n"
                            "       belay-check -p BUILD_DIR [FILE...] [-- FLAGS]\n";

static const char help[] =
    "\n"
    "Finds the C locals, and their addresses, that a belay task uses after an await or\n"
    "in a defer. Warns of unshielded awaits in finally sections.\n"
    "\n"
    "  -p, --build DIR  take each file's flags from DIR/compile_commands.json;\n"
    "                   with no FILE, check every C file in there\n"
    "  -- FLAGS         compiler flags, such as -I and -D\n"
    "  -h, --help       show this text\n"
    "      --version    show the version\n"
    "\n"
    "A comment with \"belay-check: allow\" silences its line, or the next if it stands alone.\n"
    "Exits with 0 if there is no error, 1 if there is, and 2 if a file could not be checked.\n";

struct options {
    const char *build;
    char **files, **flags;
    int file_count, flag_count;
};

static _Noreturn void refuse(const char *reason)
{
    if (reason)
        warnx("%s", reason);
    fputs(usage, stderr);
    exit(EXIT_CANNOT_CHECK);
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"build", required_argument, NULL, 'p'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"version", no_argument, NULL, 'V'},
                                          {0}};
    struct options options = {0};
    int own = 1;

    while (own < argc && strcmp(argv[own], "--") != 0)
        own++;
    if (own < argc) {
        options.flags = argv + own + 1;
        options.flag_count = argc - own - 1;
    }
    for (int option; (option = getopt_long(own, argv, "p:h", known, NULL)) != -1;) {
        if (option == '?')
            refuse("compiler flags go after --");
        if (option != 'p') {
            printf("%s%s", option == 'h' ? usage : "belay-check " BELAY_VERSION,
                   option == 'h' ? help : "\n");
            exit(EXIT_SUCCESS);
        }
        options.build = optarg;
    }
    options.files = argv + optind;
    options.file_count = own - optind;
    if (!options.build && !options.file_count)
        refuse("no file to check");
    return options;
}

/* Frees `arguments`. */
static bool check_with(const struct options *options, const char *path, argument_list arguments)
{
    for (int i = 0; i < options->flag_count; i++)
        add_argument(&arguments, options->flags[i]);
    bool checked = check_source(path, &arguments);
    free_arguments(&arguments);
    return checked;
}

static void add_string(argument_list *arguments, CXString string)
{
    add_argument(arguments, clang_getCString(string));
    clang_disposeString(string);
}

static bool check_command(const struct options *options, CXCompileCommand command, const char *path)
{
    argument_list arguments = {0};
    char home[PATH_MAX];

    if (!getcwd(home, sizeof home))
        err(EXIT_CANNOT_CHECK, "the current directory");
    add_argument(&arguments, "-working-directory");
    add_string(&arguments, clang_CompileCommand_getDirectory(command));
    for (unsigned i = 1; i < clang_CompileCommand_getNumArgs(command); i++)
        add_string(&arguments, clang_CompileCommand_getArg(command, i));
    bool checked = check_with(options, path, arguments);

    /* libclang has changed the whole process's directory, and the next path may be relative. */
    if (chdir(home) != 0)
        err(EXIT_CANNOT_CHECK, "%s", home);
    return checked;
}

/* A file may be compiled several times, with different flags. Disposes of `commands`. */
static bool check_commands(const struct options *options, CXCompileCommands commands)
{
    bool all_checked = true, any = false;

    for (unsigned i = 0; i < clang_CompileCommands_getSize(commands); i++) {
        CXCompileCommand command = clang_CompileCommands_getCommand(commands, i);
        CXString name = clang_CompileCommand_getFilename(command);
        const char *path = clang_getCString(name), *suffix = strrchr(path, '.');
        if (options->file_count || (suffix && strcmp(suffix, ".c") == 0)) {
            all_checked &= check_command(options, command, path);
            any = true;
        }
        clang_disposeString(name);
    }
    clang_CompileCommands_dispose(commands);
    if (!any)
        warnx("%s/compile_commands.json has no command for a C file", options->build);
    return any && all_checked;
}

static bool check_file(const struct options *options, CXCompilationDatabase build, const char *path)
{
    char absolute[PATH_MAX];
    struct stat status;

    if (!realpath(path, absolute) || stat(path, &status) != 0) {
        warn("%s", path);
        return false;
    }
    if (S_ISDIR(status.st_mode)) {
        warnx("%s is a directory; for a build directory, use -p", path);
        return false;
    }
    if (build)
        return check_commands(options, clang_CompilationDatabase_getCompileCommands(
                                           build, path[0] == '/' ? path : absolute));
    argument_list arguments = {0};
    add_argument(&arguments, path);
    return check_with(options, path, arguments);
}

static CXCompilationDatabase open_build(const char *directory)
{
    CXCompilationDatabase_Error error;
    CXCompilationDatabase build = clang_CompilationDatabase_fromDirectory(directory, &error);

    if (error)
        errx(EXIT_CANNOT_CHECK,
             "cannot read %s/compile_commands.json; CMake writes it with "
             "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
             directory);
    return build;
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    CXCompilationDatabase build = options.build ? open_build(options.build) : NULL;
    bool all_checked = true;

    if (!options.file_count)
        all_checked =
            check_commands(&options, clang_CompilationDatabase_getAllCompileCommands(build));
    for (int i = 0; i < options.file_count; i++)
        all_checked &= check_file(&options, build, options.files[i]);
    clang_CompilationDatabase_dispose(build);

    if (!all_checked)
        return EXIT_CANNOT_CHECK;
    return errors_were_reported() ? EXIT_MISTAKES : EXIT_SUCCESS;
}
