// The filters that treat their input as one string, number or value.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/builtin.h"
#include "text/jinja/format.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace isotone::jinja {
namespace {

Value or_default(const Value& self, const Arguments& arguments) {
  const bool absent = self.is(Type::undefined) || (arguments[1].is_true() && !self.is_true());
  return absent ? arguments.get(0, Text()) : self;
}

Value string(const Value& self, const Arguments&) { return to_text(self); }
Value safe(const Value& self, const Arguments&) { return to_text(self).with_markup(true); }
Value escape(const Value& self, const Arguments&) { return escape_html(to_text(self)); }

Value trim(const Value& self, const Arguments& arguments) {
  return strip(to_text(self), arguments[0], Side::both);
}

Value center(const Value& self, const Arguments& arguments) {
  return pad(to_text(self), arguments.index(0, 80), Text(" "), Side::both);
}

template <Case first, Case rest>
Value recased_filter(const Value& self, const Arguments&) {
  return change_case(to_text(self), first, rest);
}

Value title_filter(const Value& self, const Arguments&) {
  return change_case(to_text(self), Case::upper, Case::lower, [](char32_t code) {
    return is_space(code) || std::u32string_view(U"-({[<").find(code) != Text::kNowhere;
  });
}

Value replaced_filter(const Value& self, const Arguments& arguments) {
  const int64_t most = arguments[2].is(Type::none) ? -1 : arguments[2].index();
  return replace(to_text(self), to_text(arguments[0]), to_text(arguments[1]), most);
}

Value formatted_filter(const Value& self, const Arguments& arguments) {
  if (arguments.named.size() == 0) {
    return format_percent(to_text(self), arguments.positional.as(List::Kind::tuple));
  }
  if (!arguments.positional.empty()) fail("format takes positional or named arguments, not both");
  Dict named;
  for (const Dict::Entry& entry : arguments.named) named.set(entry.key, entry.value);
  return format_percent(to_text(self), std::move(named));
}

// A width in spaces, or the text itself.
Text indentation(const Value& width) {
  return width.is(Type::text) ? width.text() : repeat(Text(" "), width.index());
}

Value indent(const Value& self, const Arguments& arguments) {
  const Text prefix = indentation(arguments.get(0, Integer{4}));
  Text terminated;
  terminated.append(self.text());
  terminated.append("\n");
  Text result;
  bool first = true;
  for (const Value line : split_lines(terminated, false)) {
    if (!first) result.append("\n");
    if (first ? arguments[1].is_true() : line.is_true() || arguments[2].is_true()) result.append(prefix);
    result.append(line.text());
    first = false;
  }
  return result;
}

Value truncated(const Value& self, const Arguments& arguments) {
  const int64_t longest = arguments.index(0, 255);
  const Text ending = arguments.get(2, Text("...")).text();
  const int64_t kept = longest - static_cast<int64_t>(count_characters(ending));
  if (kept < 0) fail("truncate needs a length that has room for the ending");
  if (static_cast<int64_t>(length(self)) <= longest + arguments.index(3, 5)) return self;
  Text result = self.text().part(0, offset_of(self.text(), kept));
  if (!arguments[1].is_true()) result = result.part(0, find(result.bytes(), " ", Side::right));
  result.append(ending);
  return result;
}

Value word_count(const Value& self, const Arguments&) {
  const Text text = to_text(self);
  Integer count = 0;
  bool in_word = false;
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text.bytes(), at);
    const bool wordy = is_letter(character.code) || is_numeric(character.code) || character.code == '_';
    count += wordy && !in_word ? 1 : 0;
    in_word = wordy;
    at += character.size;
  }
  return count;
}

Value json(const Value& self, const Arguments& arguments) {
  JsonStyle style{.ensure_ascii = arguments[0].is_true(), .sort_keys = arguments[3].is_true()};
  if (!arguments[1].is(Type::none)) style.indent = indentation(arguments[1]);
  if (arguments[2].is(Type::none)) {
    style.item_separator = Text(style.indent ? "," : ", ");
    style.key_separator = Text(": ");
  } else {
    const List separators = iterate(arguments[2]);
    if (separators.size() != 2) fail("tojson needs two separators");
    style.item_separator = separators[0].text();
    style.key_separator = separators[1].text();
  }
  return to_json(self, style);
}

std::optional<double> real_of(const Value& value) {
  value.require_defined();
  if (value.is(Type::text)) return parse_real(strip(value.text(), {}, Side::both).bytes());
  return value.is_number() ? std::optional(value.real()) : std::nullopt;
}

Value as_real(const Value& self, const Arguments& arguments) {
  const std::optional<double> real = real_of(self);
  return real ? Value(*real) : arguments.get(0, 0.0);
}

Value as_integer(const Value& self, const Arguments& arguments) {
  if (self.is_integral()) return self.integer();
  if (self.is(Type::text)) {
    const auto base = static_cast<int>(std::clamp<int64_t>(arguments.index(1, 10), -1, 100));
    if (const auto number = parse_integer(strip(self.text(), {}, Side::both).bytes(), base)) return *number;
  }
  const std::optional<double> real = real_of(self);
  return real && std::isfinite(*real) ? Value(to_integer(*real)) : arguments.get(0, Integer{0});
}

Value absolute(const Value& self, const Arguments&) {
  if (!self.is_integral()) return std::abs(self.real());
  return self.integer() < 0 ? -self.integer() : self.integer();
}

Value rounded(const Value& self, const Arguments& arguments) {
  const int64_t places = std::clamp<int64_t>(arguments.index(0, 0), -300, 300);
  const double scale = std::pow(10.0, static_cast<double>(std::abs(places)));
  const double scaled = places < 0 ? self.real() / scale : self.real() * scale;
  const auto unscaled = [&](double whole) { return places < 0 ? whole * scale : whole / scale; };
  const Text method = arguments.get(1, Text("common")).text();
  if (method.bytes() == "ceil") return unscaled(std::ceil(scaled)) + 0.0;
  if (method.bytes() == "floor") return unscaled(std::floor(scaled));
  if (method.bytes() != "common") fail("round's method must be common, ceil or floor");
  if (self.is_integral()) return places < 0 ? to_integer(unscaled(std::nearbyint(scaled))) : self.integer();
  if (places < 0) return unscaled(std::nearbyint(scaled));
  // Printing rounds the exact value, as Python does; scaling would round twice.
  const std::string digits = fmt::format("{:.{}f}", self.real(), places);
  Budget::step(digits.size());
  count_exact_arithmetic(self.real());
  return parse_real(digits).value_or(self.real());
}

constexpr auto kScalarFilters = std::to_array<Builtin>({
    {"abs", "", absolute},
    {"capitalize", "", recased_filter<Case::title, Case::lower>},
    {"center", "width?", center},
    {"d", "default_value? boolean?", or_default},
    {"default", "default_value? boolean?", or_default},
    {"e", "", escape},
    {"escape", "", escape},
    {"float", "default?", as_real},
    {"format", "*", formatted_filter},
    {"indent", "width? first? blank?", indent},
    {"int", "default? base?", as_integer},
    {"lower", "", recased_filter<Case::lower, Case::lower>},
    {"replace", "old new count?", replaced_filter},
    {"round", "precision? method?", rounded},
    {"safe", "", safe},
    {"string", "", string},
    {"title", "", title_filter},
    {"tojson", "ensure_ascii? indent? separators? sort_keys?", json},
    {"trim", "chars?", trim},
    {"truncate", "length? killwords? end? leeway?", truncated},
    {"upper", "", recased_filter<Case::upper, Case::upper>},
    {"wordcount", "", word_count},
});

}  // namespace

std::span<const Builtin> scalar_filters() { return kScalarFilters; }

}  // namespace isotone::jinja
