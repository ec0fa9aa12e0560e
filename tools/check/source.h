/* Checking one source file. */
#ifndef CHECK_SOURCE_H
#define CHECK_SOURCE_H

#include "array.h"

#include <stdbool.h>

/* Arguments for the compiler. The list owns them. */
typedef ARRAY(char *) argument_list;

void add_argument(argument_list *arguments, const char *argument);
void free_arguments(argument_list *arguments);

/*
 * Parses a file and checks its task functions. Gives false, having said why, if it does not
 * compile. `arguments` are as for a compiler, without its name; they name the file, and this adds
 * to them.
 */
bool check_source(const char *path, argument_list *arguments);

#endif
