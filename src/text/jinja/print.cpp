#include "text/jinja/print.h"

#include <cmath>
#include <string>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace isotone::jinja {
namespace {

// fmt, like Python, writes the shortest digits that read back, with an exponent outside [1e-4, 1e16).
std::string real_repr(double real) {
  if (std::isnan(real)) return "nan";
  const std::string digits = fmt::format("{}", real);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

// The escapes that Python and JSON share; empty for any other character.
std::string common_escape(char32_t code, char quote) {
  if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  return code == '\t' ? "\\t" : "";
}

void write_text_repr(Text& out, const Text& text) {
  const bool prefers_double =
      text.bytes().find('\'') != Text::kNowhere && text.bytes().find('"') == Text::kNowhere;
  const std::string_view quote = prefers_double ? "\"" : "'";
  out.append(quote);
  append_rewritten(out, text, [quote](char32_t code, size_t) {
    std::string escape = common_escape(code, quote[0]);
    if (!escape.empty() || is_printable(code)) return escape;
    const uint32_t number = code;
    if (number < 0x100) return fmt::format("\\x{:02x}", number);
    return number < 0x10000 ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
  });
  out.append(quote);
}

void write_repr(Text& out, const Value& value);

void write_list_repr(Text& out, const List& items) {
  const bool tuple = items.kind() == List::Kind::tuple;
  out.append(tuple ? "(" : "[");
  for (size_t at = 0; at < items.size(); ++at) {
    if (at > 0) out.append(", ");
    write_repr(out, items[at]);
  }
  if (tuple && items.size() == 1) out.append(",");
  out.append(tuple ? ")" : "]");
}

void write_dict_repr(Text& out, const Dict& dict) {
  out.append("{");
  const char* separator = "";
  for (const Dict::Entry& entry : dict) {
    out.append(std::exchange(separator, ", "));
    write_repr(out, entry.key);
    out.append(": ");
    write_repr(out, entry.value);
  }
  out.append("}");
}

std::string plain_repr(const Value& value) {
  Budget::step();
  switch (value.type()) {
    case Type::none:
      return "None";
    case Type::undefined:
      return "Undefined";
    case Type::boolean:
      return value.is_true() ? "True" : "False";
    case Type::integer:
      return fmt::format("{}", value.integer());
    case Type::real:
      return real_repr(value.real());
    default:
      return fmt::format("<{}>", value.type_name());
  }
}

void write_repr(Text& out, const Value& value) {
  const Budget::Level level;
  if (value.is(Type::text)) {
    write_text_repr(out, value.text());
  } else if (value.is(Type::list)) {
    write_list_repr(out, value.list());
  } else if (value.is(Type::dict)) {
    write_dict_repr(out, value.dict());
  } else {
    out.append(plain_repr(value));
  }
}

class JsonWriter {
 public:
  JsonWriter(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    const Budget::Level level;
    if (value.is(Type::text)) {
      write_string(value.text());
    } else if (value.is(Type::dict)) {
      write_items(entries(value.dict()), "{}");
    } else if (value.is(Type::list) &&
               (value.list().kind() == List::Kind::list || value.list().kind() == List::Kind::tuple)) {
      write_items(value.list(), "[]");
    } else {
      out_.append(scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Type::none)) return "null";
    if (value.is(Type::boolean)) return value.is_true() ? "true" : "false";
    if (!value.is_number()) value.fail_expecting("a value that JSON can hold");
    if (std::isnan(value.real())) return "NaN";
    if (std::isinf(value.real())) return value.real() > 0 ? "Infinity" : "-Infinity";
    return plain_repr(value);
  }

  List entries(const Dict& dict) const {
    const List all = pairs(dict);
    return style_.sort_keys ? sorted(all, all, false) : all;
  }

  void write_string(const Text& text) {
    out_.append("\"");
    append_rewritten(out_, text, [this](char32_t code, size_t) -> std::string {
      if (code == '\b') return "\\b";
      if (code == '\f') return "\\f";
      std::string escape = common_escape(code, '"');
      if (!escape.empty() || (code >= ' ' && (code <= '~' || !style_.ensure_ascii))) return escape;
      const uint32_t number = code;
      if (number < 0x10000) return fmt::format("\\u{:04x}", number);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((number - 0x10000) >> 10),
                         0xDC00 + (number & 0x3FF));
    });
    out_.append("\"");
  }

  void write_member(const List& pair) {
    const Value key = pair[0];
    write_string(key.is(Type::text) ? key.text() : Text(scalar(key)));
    out_.append(style_.key_separator);
    write(pair[1]);
  }

  void write_items(const List& items, std::string_view brackets) {
    out_.append(brackets.substr(0, 1));
    ++depth_;
    for (size_t at = 0; at < items.size(); ++at) {
      if (at > 0) out_.append(style_.item_separator);
      start_line();
      if (brackets == "{}") {
        write_member(items[at].list());
      } else {
        write(items[at]);
      }
    }
    --depth_;
    if (!items.empty()) start_line();
    out_.append(brackets.substr(1));
  }

  void start_line() {
    if (!style_.indent) return;
    out_.append("\n");
    out_.append(repeat(*style_.indent, depth_));
  }

  Text& out_;
  const JsonStyle& style_;
  int depth_ = 0;
};

}  // namespace

Text to_text(const Value& value) {
  if (value.is(Type::text)) return value.text();
  return value.is(Type::undefined) ? Text() : to_repr(value);
}

Text to_repr(const Value& value) {
  Text out;
  write_repr(out, value);
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(out, style).write(value);
  return out;
}

}  // namespace isotone::jinja
