#include "tests/support/harness.h"

#include <belay/address.h>

static void expect_parses(const char *host, int port, const char *formatted, bool loopback)
{
    char text[BELAY_ADDRESS_TEXT_BYTES];
    belay_address address;

    EXPECT_EQ(belay_address_parse(&address, host, port), 0);
    EXPECT_STR_EQ(belay_address_format(&address, text), formatted);
    EXPECT_EQ(belay_address_port(&address), port);
    EXPECT_EQ(belay_address_is_loopback(&address), loopback);
}

TEST(hosts_parse_as_people_type_them)
{
    expect_parses("127.0.0.1", 80, "127.0.0.1:80", true);
    expect_parses(" 127.8.9.1\r\n", 65535, "127.8.9.1:65535", true);
    expect_parses("LocalHost", 0, "127.0.0.1:0", true);
    expect_parses("0.0.0.0", 1, "0.0.0.0:1", false);
    expect_parses("192.0.2.127", 1, "192.0.2.127:1", false);
    expect_parses("::1", 443, "[::1]:443", true);
    expect_parses(" [2001:DB8::A] ", 443, "[2001:db8::a]:443", false);
    expect_parses("::ffff:127.0.0.1", 8, "[::ffff:127.0.0.1]:8", true);
    expect_parses("::ffff:192.0.2.1", 8, "[::ffff:192.0.2.1]:8", false);
    expect_parses("fe80::1%lo", 8, "[fe80::1%lo]:8", false);
}

TEST(anything_else_is_refused)
{
    static const char *const hosts[] = {
        NULL, "", " ", "[]", "[::1", "127.1", "1.2.3.256", "127.0.0.1:80", "example.invalid", ":::",
    };
    belay_address address;
    char huge[1000] = "";

    for (size_t i = 0; i < sizeof hosts / sizeof *hosts; i++)
        EXPECT_EQ(belay_address_parse(&address, hosts[i], 80), -EINVAL);
    memset(huge, ':', sizeof huge - 1);
    EXPECT_EQ(belay_address_parse(&address, huge, 80), -EINVAL);
    EXPECT_EQ(belay_address_parse(&address, "::1", -1), -EINVAL);
    EXPECT_EQ(belay_address_parse(&address, "::1", 65536), -EINVAL);
}

TEST(unix_paths_keep_their_text_up_to_the_kernels_limit)
{
    char text[BELAY_ADDRESS_TEXT_BYTES];
    char path[109] = "";
    belay_address address;

    EXPECT_EQ(belay_address_unix(&address, "@name"), 0);
    EXPECT_STR_EQ(belay_address_format(&address, text), "@name");
    EXPECT(belay_address_is_loopback(&address));
    EXPECT_EQ(belay_address_port(&address), 0);

    memset(path, 'a', 107);
    EXPECT_EQ(belay_address_unix(&address, path), 0);
    EXPECT_STR_EQ(belay_address_format(&address, text), path);
    path[107] = 'a';
    EXPECT_EQ(belay_address_unix(&address, path), -ENAMETOOLONG);
    EXPECT_EQ(belay_address_unix(&address, ""), -EINVAL);
}
