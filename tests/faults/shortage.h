/*
 * Makes the library's requests for memory, threads, rings and descriptors fail, and counts what it
 * has not given back. The linker sends those calls through shortage.c.
 *
 * Frames come from malloc() only under AddressSanitizer, so that build fails the most.
 */
#ifndef TESTS_FAULTS_SHORTAGE_H
#define TESTS_FAULTS_SHORTAGE_H

#include <stdbool.h>

/* Lets `granted` requests through, on any thread, and refuses the next `refused`. */
void shortage_begin(int granted, int refused);

/* Gives whether any request was refused. */
bool shortage_end(void);

/* Whether a refusal since shortage_begin() came with this error. */
bool shortage_gave(int error);

/* How many blocks, mapped bytes and threads are outstanding, in one sum. */
long shortage_outstanding(void);

#endif
