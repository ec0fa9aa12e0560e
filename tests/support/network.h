/* For tests that bind a wildcard, pick their own ports or change the network's settings. */
#ifndef TESTS_SUPPORT_NETWORK_H
#define TESTS_SUPPORT_NETWORK_H

#include <belay/address.h>

/* Moves the process to a network of its own, with only loopback; or skips. Before any thread. */
void need_own_network(void);

/* Skips the test unless ::1 exists. */
void need_ipv6(void);

/* These change the process's own network. `name` is below /proc/sys/net. */
void network_set(const char *name, const char *value);
void network_narrow_ports(int first, int last); /* those that the kernel picks */
void network_bring_up(const char *interface);

/* An IPv4 address replaces the one that the interface had; an IPv6 address is added. */
void network_give_address(const char *interface, const char *host);

belay_address address_of(const char *host, int port);
void expect_same_address(const belay_address *a, const belay_address *b);

#endif
