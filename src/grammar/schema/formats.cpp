#include "grammar/schema/formats.h"

#include <fmt/core.h>

#include <cstdint>
#include <limits>
#include <map>
#include <string>

#include "grammar/text/regex.h"

namespace isotone::grammar {
namespace {

constexpr uint32_t kLongestHostname = 253;
constexpr uint32_t kLongestEmail = 254;

std::string date() {
  constexpr std::string_view kYear = R"([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])";
  constexpr std::string_view kDay =
      R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  constexpr std::string_view kFourths = "(0[48]|[2468][048]|[13579][26])";
  return fmt::format(R"((({0})-({1})|(\d\d{2}|{2}00)-02-29))", kYear, kDay, kFourths);
}

std::string ipv4() { return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"); }

// Eight groups, or at most seven around a "::".
std::string ipv6() {
  constexpr std::string_view kGroup = "[0-9A-Fa-f]{1,4}";
  const auto groups = [&](int least, int most) {
    return fmt::format("{0}(:{0}){{{1},{2}}}", kGroup, least - 1, most - 1);
  };
  std::string pattern = groups(8, 8) + "|::(ffff:)?" + ipv4();
  for (int before = 0; before <= 7; ++before) {
    pattern += "|" + (before > 0 ? groups(before, before) : "") + "::";
    if (before < 7) pattern += "(" + groups(1, 7 - before) + ")?";
  }
  return pattern;
}

std::map<std::string_view, std::string> list_patterns() {
  const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string hours = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  const std::string label = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
  const std::string atom = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+";
  const std::string uuid = "[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}";
  const auto of = [](std::string_view more) {
    return fmt::format(R"(([\w.~!$&'()*+,;={}-]|%[0-9A-Fa-f]{{2}}))", more);
  };
  const std::string authority =
      fmt::format(R"(//({}*@)?{}+(:\d{{1,5}})?(/{}*)?)", of(":"), of(""), of(":@/"));
  const std::string tail = fmt::format(R"((\?{0}*)?(#{0}*)?)", of(":@/?"));
  const std::string rooted = fmt::format("/({}{}*)?", of(":@"), of(":@/"));
  const std::string uri = fmt::format("[A-Za-z][A-Za-z0-9+.-]*:({}|(//)?{}|{}{}*){}", authority, rooted,
                                      of(":@"), of(":@/"), tail);
  const std::string reference =
      fmt::format("{}|({}|{}|{}+(/{}*)?)?{}", uri, authority, rooted, of("@"), of(":@/"), tail);
  const std::string hostname = fmt::format(R"({0}(\.{0})*)", label);
  const std::string email = fmt::format(R"({0}(\.{0})*@({1}\.)+[A-Za-z]{{2,63}})", atom, label);
  const std::string pointer = "(/([^~/]|~[01])*)*";
  const std::string base64 = "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?";
  const auto versioned = [](char version) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-[89ABab]{0}{{3}}-{0}{{12}}", "[0-9A-Fa-f]", version);
  };
  return {{"date", date()},
          {"time", time},
          {"date-time", date() + "T" + time},
          {"duration", fmt::format(R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({0})?|{0}|\d+W))", hours)},
          {"email", email},
          {"idn-email", email},
          {"hostname", hostname},
          {"idn-hostname", hostname},
          {"ipv4", ipv4()},
          {"ipv6", ipv6()},
          {"uri", uri},
          {"url", uri},
          {"iri", uri},
          {"uri-reference", reference},
          {"iri-reference", reference},
          {"uuid", uuid},
          {"uuid4", versioned('4')},
          {"uuid7", versioned('7')},
          {"json-pointer", pointer},
          {"relative-json-pointer", R"((0|[1-9]\d*)(#|)" + pointer + ")"},
          {"byte", base64},
          {"base64", base64}};
}

template <class Integer>
std::vector<Assertion> range_of() {
  return {{.claim = is::Multiple{1}},
          {.claim = is::Bounded{{std::numeric_limits<Integer>::min()}, false}},
          {.claim = is::Bounded{{std::numeric_limits<Integer>::max()}, true}}};
}

}  // namespace

std::optional<std::vector<Assertion>> format_assertions(std::string_view name) {
  // These tell a program what to make of a value, and rule none out.
  for (const std::string_view hint :
       {"float", "double", "password", "binary", "path", "file-path", "directory-path"}) {
    if (name == hint) return std::vector<Assertion>();
  }
  if (name == "int32") return range_of<int32_t>();
  if (name == "int64" || name == "int") return range_of<int64_t>();
  if (name == "uint8") return range_of<uint8_t>();
  if (name == "uint16") return range_of<uint16_t>();
  if (name == "uint32") return range_of<uint32_t>();
  if (name == "uint64" || name == "uint") return range_of<uint64_t>();

  static const std::map<std::string_view, std::string> kPatterns = list_patterns();
  const auto found = kPatterns.find(name);
  if (found == kPatterns.end()) return std::nullopt;
  std::vector<Assertion> assertions = {{.claim = is::Matching{built_in_texts(found->second), false}}};
  if (name.ends_with("hostname")) assertions.push_back({.claim = is::Sized{kString, kLongestHostname, true}});
  if (name.ends_with("email")) assertions.push_back({.claim = is::Sized{kString, kLongestEmail, true}});
  return assertions;
}

}  // namespace isotone::grammar
