/*
 * Making a descriptor non-blocking for as long as a stream needs that.
 *
 * The flag belongs to the open file, which duplicates and other processes share, so it is put back
 * afterwards. Several streams may be on one file, as standard input and output are on a terminal,
 * and only the last to leave puts it back. Any thread.
 */
#ifndef BELAY_IO_FD_NONBLOCKING_H
#define BELAY_IO_FD_NONBLOCKING_H

/* Returns 0 or a negative errno value. */
int belay__nonblocking_begin(int fd);

void belay__nonblocking_end(int fd);

#endif
