#include "grammar/formats.h"

#include <fmt/core.h>

namespace plait::grammar {
namespace {

constexpr std::string_view kDateRegex =
    R"(((\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000)-)"
    R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
    R"(|(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)-02-29))";
constexpr std::string_view kTimeRegex =
    R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
constexpr std::string_view kHostRegex =
    R"([a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*(\.[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*)*)";

std::string duration_regex() {
  const std::string time = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  return fmt::format(R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({0})?|{0}|\d+W))", time);
}

std::string ipv6_regex() {
  const auto groups = [](int min, int max) {
    if (max == 0) return std::string();
    return fmt::format("({0}(:{0}){{{1},{2}}}){3}", "[0-9a-fA-F]{1,4}", min > 0 ? min - 1 : 0,
                       max - 1, min == 0 ? "?" : "");
  };
  std::string regex = groups(8, 8);
  for (int before = 0; before < 8; ++before) {
    regex += fmt::format("|{}::{}", groups(before, before), groups(0, 7 - before));
  }
  return regex;
}

std::string uri_regex() {
  const auto text_with = [](std::string_view more) {
    return fmt::format(R"(([-\w.~!$&'()*+,;={}]|%[0-9a-fA-F]{{2}}))", more);
  };
  return fmt::format(R"([a-zA-Z][-a-zA-Z0-9+.]*:(//({0}*@)?{1}*(:\d*)?(/{2}*)?|/?({3}{2}*)?))"
                     R"((\?{4}*)?(#{4}*)?)",
                     text_with(":"), text_with(""), text_with(":@/"), text_with(":@"),
                     text_with(":@/?"));
}

}  // namespace

std::optional<std::string> format_regex(std::string_view format) {
  if (format == "date") return std::string(kDateRegex);
  if (format == "time") return std::string(kTimeRegex);
  if (format == "date-time") return fmt::format("{}T{}", kDateRegex, kTimeRegex);
  if (format == "duration") return duration_regex();
  if (format == "hostname") return std::string(kHostRegex);
  if (format == "email") {
    return fmt::format(R"({0}+(\.{0}+)*@{1})", R"([-\w!#$%&'*+/=?^`{|}~])", kHostRegex);
  }
  if (format == "ipv4")
    return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|(2[0-4]|1\d|[1-9])?\d))");
  if (format == "ipv6") return ipv6_regex();
  if (format == "uri") return uri_regex();
  if (format == "uuid") return fmt::format("{0}{{8}}(-{0}{{4}}){{3}}-{0}{{12}}", "[0-9a-fA-F]");
  return std::nullopt;
}

}  // namespace plait::grammar
