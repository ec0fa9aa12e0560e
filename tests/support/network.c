#include "tests/support/network.h"

#include "tests/support/tasks.h"

#include <belay/udp.h>

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

void need_own_network(void)
{
    if (unshare(CLONE_NEWNET) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
        test_skip("it needs a network namespace");
    network_bring_up("lo");
}

void need_ipv6(void)
{
    belay_udp *udp;

    if (belay_udp_bind(&udp, "::1", 0) < 0)
        test_skip("it needs IPv6 on the loopback interface");
    belay_udp_close(udp);
}

void network_set(const char *name, const char *value)
{
    char path[128];

    snprintf(path, sizeof path, "/proc/sys/net/%s", name);
    int fd = open(path, O_WRONLY);
    if (fd < 0)
        test_skip("it needs to change its own network's settings");
    EXPECT_EQ(write(fd, value, strlen(value)), strlen(value));
    close(fd);
}

void network_narrow_ports(int first, int last)
{
    char range[32];

    snprintf(range, sizeof range, "%d %d", first, last);
    network_set("ipv4/ip_local_port_range", range);
}

static void configure(int family, unsigned command, void *request)
{
    int fd = socket(family, SOCK_DGRAM, 0);

    if (ioctl(fd, command, request) < 0)
        test_skip("it needs to configure its own network");
    close(fd);
}

void network_bring_up(const char *interface)
{
    struct ifreq request = {.ifr_flags = IFF_UP};

    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface);
    configure(AF_INET, SIOCSIFFLAGS, &request);
}

void network_give_address(const char *interface, const char *host)
{
    struct ifreq v4 = {0};
    struct {
        struct in6_addr address;
        uint32_t prefix;
        unsigned interface;
    } v6 = {.prefix = 128, .interface = if_nametoindex(interface)};
    belay_address address = address_of(host, 0);
    belay_udp *udp;

    snprintf(v4.ifr_name, sizeof v4.ifr_name, "%s", interface);
    memcpy(&v4.ifr_addr, &address.storage, sizeof v4.ifr_addr);
    bool is_v6 = inet_pton(AF_INET6, host, &v6.address);
    configure(address.storage.ss_family, SIOCSIFADDR, is_v6 ? (void *)&v6 : &v4);
    /* An IPv6 address is tentative for a moment. */
    BLOCK_UNTIL(belay_udp_bind(&udp, host, 0) == 0);
    belay_udp_close(udp);
}

belay_address address_of(const char *host, int port)
{
    belay_address address;

    EXPECT_EQ(belay_address_parse(&address, host, port), 0);
    return address;
}

void expect_same_address(const belay_address *a, const belay_address *b)
{
    char a_text[BELAY_ADDRESS_TEXT_BYTES], b_text[BELAY_ADDRESS_TEXT_BYTES];

    EXPECT_STR_EQ(belay_address_format(a, a_text), belay_address_format(b, b_text));
}
