#include "config/config.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json_member.h"
#include "config/byte_size.h"
#include "config/wording.h"

namespace isotone {
namespace {

constexpr size_t kLongestQuote = 80;

// What a Doppler profile says about itself, beside its `runtime`.
constexpr std::string_view kProfileKeys =
    "id name description intent compatibleIntents stability owner createdAtUtc deprecatedAtUtc replacementId "
    "extends model";

bool is_within(std::string_view key, std::string_view section) {
  return key.starts_with(section) && (key.size() == section.size() || key[section.size()] == '.');
}

const std::string_view* find_section(std::span<const std::string_view> sections, std::string_view key) {
  for (const std::string_view& section : sections) {
    if (is_within(key, section)) return &section;
  }
  return nullptr;
}

const SettingSpec* find_spec(std::string_view key) {
  for (const SettingSpec& spec : setting_specs()) {
    if (spec.key == key) return &spec;
  }
  return nullptr;
}

// The setting that holds an object, and that `key` names or lies within.
const SettingSpec* find_object_spec(std::string_view key) {
  const SettingSpec* spec = find_spec(key.substr(0, key.find('.')));
  return spec != nullptr && std::holds_alternative<JsonObject Settings::*>(spec->member) ? spec : nullptr;
}

bool is_section(std::string_view key) {
  const auto specs = setting_specs();
  return key.empty() ||
         std::any_of(specs.begin(), specs.end(), [&](const auto& spec) { return is_within(spec.key, key); });
}

std::string_view unwrapped(std::string_view key) {
  for (const std::string_view wrapper : {"runtime", "inference"}) {
    if (is_within(key, wrapper)) key.remove_prefix(std::min(key.size(), wrapper.size() + 1));
  }
  return key;
}

bool is_listed(std::string_view words, const std::string& word) {
  return word.find(' ') == std::string::npos &&
         fmt::format(" {} ", words).find(" " + word + " ") != std::string::npos && !word.empty();
}

// Each read() returns false for a value that the spec does not allow.
bool read(const SettingSpec& /*spec*/, const Json& value, bool& result) {
  if (value.is_boolean()) result = value.get<bool>();
  return value.is_boolean();
}

template <class Number>
requires std::is_arithmetic_v<Number>
bool read(const SettingSpec& spec, const Json& value, Number& result) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (!(number >= spec.least && number <= spec.most)) return false;
  if (std::is_integral_v<Number> && std::fmod(number, spec.multiple_of) != 0) return false;
  result = static_cast<Number>(number);
  return true;
}

bool read(const SettingSpec& spec, const Json& value, std::string& result) {
  if (!value.is_string()) return false;
  result = value.get<std::string>();
  return spec.choices.empty() ? !result.empty() : is_listed(spec.choices, result);
}

bool read(const SettingSpec& /*spec*/, const Json& value, ByteSize& result) {
  const auto bytes = parse_byte_size(value.is_string() ? value.get<std::string>() : dump_json(value));
  result.bytes = bytes.value_or(0);
  return bytes.has_value();
}

bool read(const SettingSpec& /*spec*/, const Json& value, JsonList& result) {
  result.text = (value.is_array() ? "" : "[") + dump_json(value) + (value.is_array() ? "" : "]");
  return value.is_array() || value.is_object() || value.is_string();
}

bool read(const SettingSpec& /*spec*/, const Json& value, JsonObject& result) {
  result.text = dump_json(value);
  return value.is_object();
}

bool read(const SettingSpec& spec, const Json& value, TokenNumbers& result) {
  if (!value.is_object()) return false;
  for (const auto& item : value.items()) {
    auto& [id, number] = result.emplace_back();
    const std::string& key = item.key();
    std::from_chars(key.data(), key.data() + key.size(), id);
    if (id < 0 || key != std::to_string(id) || !read(spec, item.value(), number)) return false;
  }
  return true;
}

template <class T>
bool read(const SettingSpec& spec, const Json& value, std::optional<T>& result) {
  return read(spec, value, result.emplace());
}

template <class T>
bool read(const SettingSpec& spec, const Json& value, std::vector<T>& result) {
  if (!value.is_array()) return read(spec, value, result.emplace_back());
  return std::all_of(value.begin(), value.end(),
                     [&](const Json& item) { return read(spec, item, result.emplace_back()); });
}

template <class T>
T null_value(const T& built_in) {
  return built_in;
}

template <class T>
std::optional<T> null_value(const std::optional<T>& /*built_in*/) {
  return std::nullopt;
}

template <class T>
Json as_json(const T& value) {
  return value;
}

template <class T>
Json as_json(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json as_json(const std::optional<ByteSize>& value) { return value ? Json(value->bytes) : Json(); }

Json as_json(const std::string& value) { return value.empty() ? Json() : Json(value); }

Json as_json(const TokenNumbers& value) {
  Json object = Json::object();
  for (const auto& [id, number] : value) object[std::to_string(id)] = number;
  return object;
}

Json as_json(const JsonList& value) { return parse_json(value.text, ""); }

Json as_json(const JsonObject& value) { return parse_json(value.text, ""); }

// The setting's object, with `value` put at `key`. Objects are merged, and the rest replaced.
Json merged(const Settings& settings, const SettingSpec& spec, std::string_view key, Json value) {
  key.remove_prefix(spec.key.size());
  if (key.empty() && !value.is_object()) return value;
  if (const size_t dot = key.find('.', 1); dot != std::string_view::npos) {
    value = Json::object({{std::string(key.substr(dot + 1)), std::move(value)}});
    key = key.substr(0, dot);
  }
  if (!key.empty()) value = Json::object({{std::string(key.substr(1)), std::move(value)}});
  Json whole = as_json(settings.*std::get<JsonObject Settings::*>(spec.member));
  for (const auto& item : value.items()) {
    Json& member = whole[item.key()];
    if (member.is_object() && item.value().is_object()) {
      member.update(item.value());
    } else {
      member = item.value();
    }
  }
  return whole;
}

void assign(Settings& settings, const SettingSpec& spec, const Json& value, std::string_view source) {
  const bool allowed = std::visit(
      [&]<class T>(T Settings::*member) {
        static const Settings kBuiltIn;
        T result = value.is_null() ? null_value(kBuiltIn.*member) : T{};
        if (!value.is_null() && !read(spec, value, result)) return false;
        settings.*member = std::move(result);
        return true;
      },
      spec.member);
  if (allowed) return;
  if (value.is_string() && is_listed(spec.unsupported, value.get<std::string>())) {
    fail_usage("{}: {} {} is not supported; use {}", source, spec.key, dump_json(value),
               allowed_values(spec));
  }
  fail_usage("{}: {} must be {}, not {}", source, spec.key, allowed_values(spec),
             dump_json(value).substr(0, kLongestQuote));
}

Json parse_typed_value(const SettingSpec* spec, std::string_view text) {
  const auto is = [&]<class T>(T /*example*/) {
    return spec != nullptr && std::holds_alternative<T Settings::*>(spec->member);
  };
  const bool list = text.starts_with('[');
  if (!list && is(std::vector<std::string>()) && !text.starts_with('"')) return text;
  // A folder may be named 2024.
  if (spec != nullptr && (spec->key == "kvcache.directory" || spec->key == "speculative.draft") &&
      text != "null" && !text.starts_with('"'))
    return text;
  try {
    return parse_json(!list && is(std::vector<int32_t>()) ? fmt::format("[{}]", text) : std::string(text),
                      "");
  } catch (const Error&) {
    double number = 0;  // such as ".5", which JSON lacks
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
    const bool whole = parsed.ec == std::errc() && parsed.ptr == text.data() + text.size();
    return whole && std::isfinite(number) ? Json(number) : Json(text);
  }
}

}  // namespace

void Config::read_json(std::string_view text, std::string_view source) {
  const Json document = parse_json(text, source);
  if (!document.is_object()) fail_usage("{}: a configuration must be a JSON object", source);
  for (const auto& item : document.items()) {
    if (!document.contains("runtime") || !is_listed(kProfileKeys, item.key())) {
      apply(std::string(unwrapped(item.key())), item.value(), source);
    } else if (std::find(inert_.begin(), inert_.end(), item.key()) == inert_.end()) {
      inert_.push_back(item.key());
    }
  }
}

void Config::set(std::string_view key, std::string_view value, std::string_view source) {
  key = unwrapped(key);
  apply(std::string(key), parse_typed_value(find_spec(key), value), source);
}

void Config::set_default(std::string_view key, std::string_view value, std::string_view source) {
  if (!sources_.contains(key)) set(key, value, source);
}

void Config::apply(const std::string& key, const Json& value, std::string_view source) {
  const std::string_view* inert = find_section(inert_keys(), key);
  const bool inline_kernel_path = key == "kernelPath" && value.is_object();
  if (inert != nullptr || inline_kernel_path) {
    const std::string name(inline_kernel_path ? "an inline kernelPath" : *inert);
    if (std::find(inert_.begin(), inert_.end(), name) == inert_.end()) inert_.push_back(name);
  } else if (const SettingSpec* whole = find_object_spec(key)) {
    assign(values_, *whole, merged(values_, *whole, key, value), source);
    sources_[std::string(whole->key)] = source;
  } else if (const SettingSpec* spec = find_spec(key)) {
    assign(values_, *spec, value, source);
    sources_[key] = source;
  } else if (!is_section(key)) {
    fail_usage("{}: unknown setting {}; did you mean {}?", source, dump_json(key).substr(0, kLongestQuote),
               nearest_key(key));
  } else if (value.is_object()) {
    for (const auto& item : value.items()) {
      apply(std::string(unwrapped(key.empty() ? item.key() : key + "." + item.key())), item.value(), source);
    }
  } else if (!value.is_null()) {
    fail_usage("{}: \"{}\" is a section, so it needs an object of settings", source, key);
  }
}

std::string Config::value_text(const SettingSpec& spec) const {
  return dump_json(std::visit([&](auto member) { return as_json(values_.*member); }, spec.member));
}

std::string Config::source_of(std::string_view key) const {
  const auto found = sources_.find(key);
  return found == sources_.end() ? "default" : found->second;
}

std::vector<std::string> Config::keys_without_effect(bool on_gpu) const {
  std::vector<std::string> keys = inert_;
  const bool tiered =
      values_.kv_type == "tiered" || values_.kv_layout == "tiered" || values_.tiering_mode != "off";
  for (const SettingSpec& spec : setting_specs()) {
    const bool idle = (spec.key == "kvcache.tiering.hotWindow" && !tiered) || (spec.gpu_only && !on_gpu) ||
                      (spec.key == "kvcache.pageSize" && values_.kv_layout == "contiguous");
    if (idle && sources_.contains(spec.key)) keys.emplace_back(spec.key);
  }
  return keys;
}

}  // namespace isotone
