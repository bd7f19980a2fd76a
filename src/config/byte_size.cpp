#include "config/byte_size.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <string>

namespace isotone {

std::optional<int64_t> parse_byte_size(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  std::string unit;
  for (const char c : text.substr(end - text.data())) {
    if (c != ' ') unit += static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  }
  const size_t power = unit.empty() ? std::string_view::npos : std::string_view("KMGT").find(unit[0]);
  if (power != std::string_view::npos) {
    number = std::ldexp(number, 10 * static_cast<int>(power + 1));
    unit.erase(0, unit.ends_with("IB") ? 2 : 1);
  }
  if (!(unit.empty() || unit == "B") || !(number >= 0 && number <= 0x1p60)) return std::nullopt;
  return static_cast<int64_t>(number);
}

}  // namespace isotone
