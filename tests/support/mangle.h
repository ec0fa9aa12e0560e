/*
 * Input for fuzzing a parser.
 */
#ifndef TESTS_SUPPORT_MANGLE_H
#define TESTS_SUPPORT_MANGLE_H

/*
 * One of the samples, which end with NULL, after a few random edits. It is on the heap, with no
 * byte to spare, so that a sanitizer sees any read beyond it.
 */
char *mangle(const char *const *samples);

#endif
