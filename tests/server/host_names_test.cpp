#include "server/host_names.h"

#include <gmock/gmock.h>

#include "plait/error.h"

namespace plait::server {
namespace {

TEST(HostNames, LoopbackIsAllowedHoweverItIsSpelled) {
  for (const char* host : {"", "localhost", "LocalHost:8000", "localhost.:1", "app.localhost:80",
                           "127.0.0.1", "127.8.9.10:8000", "0.0.0.0:8000", "[::1]", "[::1]:8000",
                           "[0:0:0:0:0:0:0:1]", "[::ffff:127.0.0.1]:80"}) {
    EXPECT_TRUE(is_allowed_host(host, {})) << host;
  }
}

TEST(HostNames, NamesThatOnlyLookLikeLoopbackAreNot) {
  for (const char* host :
       {"other.example", "localhost.other.example", "127.0.0.1.other.example:8000", "notlocalhost",
        "localhost:8000@other.example", "other.example#.localhost", "other.example/.localhost",
        "other.example, localhost", "localhost:80x", "192.0.2.1", "[2001:db8::1]", "[::1", "[::1]x",
        "::1", ":8000", ".", "[]"}) {
    EXPECT_FALSE(is_allowed_host(host, {})) << host;
  }
}

TEST(HostNames, ListedNamesAreAllowedBesidesLoopback) {
  const std::vector<std::string> allowed = {"LLM.example:443", "*.lan.test", "192.0.2.1",
                                            "2001:db8::1", "my_service"};
  check_allowed_hosts(allowed);
  for (const char* host : {"llm.example", "llm.EXAMPLE.:8000", "a.b.lan.test", "192.0.2.1:1",
                           "[2001:db8::1]:8000", "my_service:8000", "localhost"}) {
    EXPECT_TRUE(is_allowed_host(host, allowed)) << host;
  }
  for (const char* host : {"a.llm.example", "lan.test", "plan.test", "192.0.2.10"}) {
    EXPECT_FALSE(is_allowed_host(host, allowed)) << host;
  }
  EXPECT_TRUE(is_allowed_host("other.example", {"*"}));
}

TEST(HostNames, AnEntryThatCouldNeverMatchIsRefused) {
  for (const char* entry : {"http://a.test", "a.test/v1", "a.*", "*.", ".a.test", "a b", ""}) {
    EXPECT_THROW(check_allowed_hosts({entry}), UsageError) << entry;
  }
}

}  // namespace
}  // namespace plait::server
