#include "text/jinja/format.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/numbers.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace isotone::jinja {
namespace {

constexpr int64_t kMostDigits = 100;

struct Style {
  Text fill = Text(" ");
  char align = 0;  // one of <>^=
  char sign = 0;   // + or a space
  char group = 0;  // a comma or an underscore
  int64_t width = 0;
  std::optional<int64_t> precision;
  char type = 0;
};

// Takes the first character of `rest` if it is one of `set`, and otherwise returns zero.
char take_one_of(std::string_view& rest, std::string_view set) {
  if (rest.empty() || set.find(rest[0]) == Text::kNowhere) return 0;
  const char taken = rest[0];
  rest.remove_prefix(1);
  return taken;
}

int64_t take_number(std::string_view& rest) {
  int64_t number = 0;
  while (const char digit = take_one_of(rest, "0123456789")) {
    number = std::min<int64_t>(number * 10 + (digit - '0'), INT32_MAX);
  }
  return number;
}

// The digits of a number's magnitude.
std::string digits(const Value& value, const Style& style) {
  if (style.precision > kMostDigits) fail("a format asks for more than {} digits", kMostDigits);
  if (style.type == 0 && !style.precision) {
    std::string text(to_text(value.is_integral() ? Value(value.integer()) : value).bytes());
    return text.substr(text[0] == '-' ? 1 : 0);
  }
  if (std::string_view("dxXob").find(style.type) != Text::kNowhere) {
    const Integer number = value.integer();
    return fmt::format(fmt::runtime(std::string("{:0>{}") + style.type + "}"), number < 0 ? -number : number,
                       style.precision.value_or(1));
  }
  const int64_t precision = style.precision.value_or(6);
  Budget::step(precision);
  const double magnitude = std::abs(value.real());
  count_exact_arithmetic(magnitude);
  if (style.type == '%') return fmt::format("{:.{}f}%", magnitude * 100, precision);
  if (std::string_view("eEfFgG").find(style.type) == Text::kNowhere)
    fail("this number format is not supported");
  return fmt::format(fmt::runtime(std::string("{:.{}") + style.type + "}"), magnitude, precision);
}

Text aligned(const Text& text, const Style& style, char fallback) {
  const char align = style.align != 0 ? style.align : fallback;
  if (align != '^') return pad(text, style.width, style.fill, align == '<' ? Side::right : Side::left);
  const int64_t with_left = (style.width + static_cast<int64_t>(count_characters(text))) / 2;
  return pad(pad(text, with_left, style.fill, Side::left), style.width, style.fill, Side::right);
}

Text format_number(const Value& value, const Style& style) {
  std::string body = digits(value, style);
  if (style.group != 0) {
    for (size_t at = std::min(body.find_first_not_of("0123456789"), body.size()); at > 3; at -= 3) {
      body.insert(at - 3, 1, style.group);
    }
  }
  std::string sign(style.sign != 0 ? 1 : 0, style.sign);
  if (std::signbit(value.real())) sign = '-';
  if (style.align != '=') return aligned(Text(sign + body), style, '>');
  Text result(sign);
  result.append(pad(Text(body), style.width - std::ssize(sign), style.fill, Side::left));
  return result;
}

Text format_text(const Text& text, const Style& style) {
  return aligned(style.precision ? text.part(0, offset_of(text, *style.precision)) : text, style, '<');
}

Style take_percent_style(std::string_view& rest) {
  Style style{.align = '>'};
  bool zeros = false;
  while (const char flag = take_one_of(rest, "-+ 0")) {
    if (flag == '-') style.align = '<';
    if (flag == '+' || flag == ' ') style.sign = std::max(style.sign, flag);
    zeros = zeros || flag == '0';
  }
  style.width = take_number(rest);
  if (take_one_of(rest, ".") != 0) style.precision = take_number(rest);
  style.type = take_one_of(rest, "srdixXoeEfFgG");
  if (style.type == 0) fail("a % in the pattern is not followed by a supported format");
  if (style.type == 'i') style.type = 'd';
  if (zeros && style.align == '>' && style.type != 's' && style.type != 'r') {
    style.align = '=';
    style.fill = Text("0");
  }
  return style;
}

Text format_percent_field(const Value& value, const Style& style) {
  if (style.type == 's') return format_text(to_text(value), style);
  if (style.type == 'r') return format_text(to_repr(value), style);
  const bool truncates = style.type == 'd' && value.is(Type::real);
  return format_number(truncates ? Value(to_integer(value.real())) : value, style);
}

Style parse_braces_style(const Text& text, bool for_number) {
  constexpr std::string_view kAlignments = "<>^=";
  Style style;
  std::string_view rest = text.bytes();
  const size_t second = offset_of(text, 1);
  const bool has_fill = second < rest.size() && kAlignments.find(rest[second]) != Text::kNowhere;
  if (has_fill) {
    style.fill = text.part(0, second);
    rest.remove_prefix(second);
  }
  style.align = take_one_of(rest, kAlignments);
  if (take_one_of(rest, "-") == 0) style.sign = take_one_of(rest, "+ ");
  if (take_one_of(rest, "0") != 0 && !has_fill) {
    style.fill = Text("0");
    if (style.align == 0 && for_number) style.align = '=';
  }
  style.width = take_number(rest);
  style.group = take_one_of(rest, ",_");
  if (take_one_of(rest, ".") != 0) style.precision = take_number(rest);
  style.type = take_one_of(rest, for_number ? "dxXobeEfFgG%" : "s");
  const bool needs_number = style.sign != 0 || style.group != 0 || style.align == '=';
  if (!rest.empty() || (needs_number && !for_number))
    fail("the format '{}' is not supported for this value", text.bytes());
  return style;
}

// Finds `name`, `0` or nothing (the next argument), and follows `.attribute` and `[key]` after it.
Value find_field(std::string_view path, const Arguments& arguments, size_t& next) {
  const auto take_key = [&path](std::string_view ends) -> Value {
    const std::string_view word = path.substr(0, path.find_first_of(ends));
    path.remove_prefix(word.size());
    return key_from_text(Text(word));
  };
  Value key = take_key(".[");
  if (key.is(Type::text) && key.text().empty()) key = Integer{next++};
  const Value* named = arguments.named.find(key);
  if (named == nullptr && !(key.is_integral() && arguments.has(key.index()))) {
    fail("format() has no argument for the field '{}'", to_text(key).bytes());
  }
  Value value = named != nullptr ? *named : arguments[key.index()];
  while (const char opening = take_one_of(path, ".[")) {
    value = get_item(value, take_key(opening == '.' ? ".[" : "]"));
    take_one_of(path, "]");
  }
  return value;
}

Text format_braces_field(const Text& field, const Arguments& arguments, size_t& next) {
  const size_t colon = std::min(field.bytes().find(':'), field.size());
  const std::string_view head = field.bytes().substr(0, colon);
  Value value = find_field(head.substr(0, head.find('!')), arguments, next);
  if (head.ends_with("!r")) value = to_repr(value);
  if (head.ends_with("!s")) value = to_text(value);
  if (colon + 1 >= field.size()) return to_text(value);
  const Style style = parse_braces_style(field.part(colon + 1), value.is_number());
  return value.is_number() ? format_number(value, style) : format_text(value.text(), style);
}

}  // namespace

Text format_percent(const Text& pattern, const Value& values) {
  const bool is_tuple = values.is(Type::list) && values.list().kind() == List::Kind::tuple;
  const List supplied = is_tuple ? values.list() : List::of({values}, List::Kind::tuple);
  size_t used = 0;
  Text result;
  std::string_view rest = pattern.bytes();
  while (true) {
    const size_t at = pattern.size() - rest.size();
    const size_t percent = rest.find('%');
    result.append(pattern.part(at).part(0, percent));
    if (percent == Text::kNowhere) break;
    Budget::step();
    rest.remove_prefix(percent + 1);
    if (take_one_of(rest, "%") != 0) {
      result.append(pattern.part(at + percent).part(0, 1));
      continue;
    }
    const Value* named = nullptr;
    if (const size_t close = rest.starts_with('(') ? rest.find(')') : Text::kNowhere;
        close != Text::kNowhere) {
      named = values.dict().find(Text(rest.substr(1, close - 1)));
      if (named == nullptr) fail("the pattern needs a value for {}", rest.substr(0, close + 1));
      rest.remove_prefix(close + 1);
    } else if (used == supplied.size()) {
      fail("the pattern needs more than {} values", used);
    }
    result.append(
        format_percent_field(named != nullptr ? *named : supplied[used++], take_percent_style(rest)));
  }
  Budget::scan(pattern.size());
  // Python lets anything with items go unused.
  const bool has_items = values.is(Type::dict) || values.is(Type::list) || values.is(Type::undefined);
  if (used < supplied.size() && (is_tuple || !has_items))
    fail("the pattern uses only {} of its values", used);
  return result;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  Budget::scan(pattern.size());
  Text result;
  size_t next = 0;
  Text rest = pattern;
  for (size_t at = 0; (at = rest.bytes().find_first_of("{}")) != Text::kNowhere;) {
    Budget::step();
    const std::string_view bytes = rest.bytes();
    const bool doubled = at + 1 < bytes.size() && bytes[at + 1] == bytes[at];
    const size_t end = doubled ? at + 1 : bytes.find('}', at);
    if (end == at || end == Text::kNowhere) fail("the pattern has an unmatched '{}'", bytes[at]);
    result.append(rest.part(0, doubled ? at + 1 : at));
    if (!doubled) result.append(format_braces_field(rest.part(at + 1, end), arguments, next));
    rest = rest.part(end + 1);
  }
  result.append(rest);
  return result;
}

}  // namespace isotone::jinja
