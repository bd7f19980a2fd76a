#include "text/jinja/numbers.h"

#include <charconv>
#include <cmath>
#include <string>

#include "base/fail.h"

namespace isotone::jinja {
namespace {

constexpr int kNoDigit = 99;

int digit_value(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  const int letter = c | 0x20;
  return letter >= 'a' && letter <= 'z' ? letter - 'a' + 10 : kNoDigit;
}

int take_sign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative ? -1 : 1;
}

std::string without_underscores(std::string_view text, int base) {
  Budget::scan(2 * text.size());
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool separates = text[at] == '_' && at > 0 && at + 1 < text.size() &&
                           digit_value(text[at - 1]) < base && digit_value(text[at + 1]) < base;
    if (!separates) result += text[at];
  }
  return result;
}

int base_of_prefix(std::string_view text) {
  if (text.size() < 2 || text[0] != '0') return 10;
  const int letter = text[1] | 0x20;
  if (letter == 'x') return 16;
  if (letter == 'o') return 8;
  return letter == 'b' ? 2 : 10;
}

}  // namespace

std::optional<Integer> parse_integer(std::string_view text, int base) {
  const int sign = take_sign(text);
  const int prefixed = base_of_prefix(text);
  if (base == 0) base = prefixed;
  if (base == prefixed && base != 10) text.remove_prefix(2);
  if (text.empty() || base < 2 || base > 36) return std::nullopt;
  const std::string digits = without_underscores(text, base);
  for (const char c : digits) {
    if (digit_value(c) >= base) return std::nullopt;
  }
  Integer number = 0;
  for (const char c : digits) {
    number = number * base + digit_value(c);
    check_integer_size(static_cast<double>(number));
  }
  return sign * number;
}

std::optional<double> parse_real(std::string_view text) {
  const int sign = take_sign(text);
  const std::string digits = without_underscores(text, 10);
  double number = 0;
  const char* end = digits.data() + digits.size();
  const std::from_chars_result result = std::from_chars(digits.data(), end, number);
  if (digits.empty() || digits[0] == '-' || result.ptr != end) return std::nullopt;
  if (result.ec == std::errc::result_out_of_range) number = digits.find('-') == Text::kNowhere ? HUGE_VAL : 0;
  return sign * number;
}

void check_integer_size(double estimate) {
  constexpr double kLargest = 1e36;
  if (std::isnan(estimate) || std::abs(estimate) > kLargest) fail("an integer is larger than {}", kLargest);
}

void count_exact_arithmetic(double real) {
  if (std::isfinite(real) && real != 0) Budget::step(std::abs(std::ilogb(real)) / 2);
}

Integer to_integer(double real) {
  check_integer_size(real);
  return static_cast<Integer>(real);
}

Value key_from_text(const Text& text) {
  if (text.bytes().find_first_not_of("0123456789") != Text::kNowhere) return text;
  const std::optional<Integer> number = parse_integer(text.bytes(), 10);
  return number ? Value(*number) : Value(text);
}

}  // namespace isotone::jinja
