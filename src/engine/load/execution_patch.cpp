#include "engine/load/execution_patch.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/json.h"

namespace isotone {
namespace {

constexpr size_t kMostEntries = 4096;
constexpr size_t kLongestName = 200;
constexpr size_t kLongestPatchQuote = 80;

using Names = std::vector<std::string_view>;

std::string quote(const Json& value) { return value.dump(-1, ' ', true).substr(0, kLongestPatchQuote); }

// An object whose null members count as absent.
class Entry {
 public:
  Entry(const Json& value, std::string_view what, const Names& keys) : value_(value) {
    if (!value.is_object()) fail("{} must be an object, not {}", what, quote(value));
    for (const auto& item : value.items()) {
      if (std::find(keys.begin(), keys.end(), item.key()) != keys.end()) continue;
      fail("{} has no key {}; use {}", what, quote(item.key()), fmt::join(keys, ", "));
    }
  }

  bool has(const char* key) const { return value_.contains(key) && !value_[key].is_null(); }

  const Json& operator[](const char* key) const {
    if (!has(key)) fail("{} is missing", key);
    return value_[key];
  }

  std::string name(const char* key) const {
    const Json& value = (*this)[key];
    std::string text = value.is_string() ? value.get<std::string>() : "";
    const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != '+'; };
    if (text.empty() || text.size() > kLongestName || !std::all_of(text.begin(), text.end(), is_plain)) {
      fail("{} must be one name of at most {} ASCII characters, without a space or a +, not {}", key,
           kLongestName, quote(value));
    }
    return text;
  }

  // The index of the value among `names`.
  size_t choice(const char* key, const Names& names) const {
    const Json& value = (*this)[key];
    const auto found =
        std::find(names.begin(), names.end(), value.is_string() ? value.get<std::string>() : "");
    if (found == names.end()) fail("{} must be one of {}, not {}", key, fmt::join(names, ", "), quote(value));
    return found - names.begin();
  }

  float number(const char* key, float absent) const {
    if (!has(key)) return absent;
    const double number = value_[key].is_number() ? value_[key].get<double>() : NAN;
    if (std::abs(number) <= std::numeric_limits<float>::max()) return static_cast<float>(number);
    fail("{} must be a number that f32 can hold, not {}", key, quote(value_[key]));
  }

  DType type(const char* key, bool may_be_quantised) const {
    Names names;
    for (const DTypeInfo& type : kDTypes) {
      if (may_be_quantised || !is_quantised(type.type)) names.push_back(type.name);
    }
    return find_dtype(names[choice(key, names)]).value();
  }

 private:
  const Json& value_;
};

ExecutionPatch::Set read_set(const Json& value) {
  const Entry entry(value, "an entry", {"id", "precision", "kernel"});
  ExecutionPatch::Set set{.id = entry.name("id")};
  const Names activations{"f16", "f32"};
  if (entry.has("kernel")) set.kernel_set = entry.name("kernel");
  if (entry.has("precision") && entry["precision"].is_object()) {
    const Entry precision(entry["precision"], "precision", {"activations", "weights"});
    if (precision.has("activations")) set.f32_activations = precision.choice("activations", activations) == 1;
    if (precision.has("weights")) set.weight_type = precision.type("weights", /*may_be_quantised=*/true);
  } else if (entry.has("precision")) {
    set.f32_activations = entry.choice("precision", activations) == 1;
  }
  if (!set.f32_activations && !set.weight_type && set.kernel_set.empty())
    fail("give a precision or a kernel");
  return set;
}

ExecutionPatch::Remove read_remove(const Json& value) {
  const Json object = value.is_string() ? Json{{"id", value}} : value;
  const Entry entry(object, "an entry", {"id", "keep"});
  return {.id = entry.name("id"), .keep = entry.has("keep") ? entry.name("keep") : ""};
}

decltype(ExecutionPatch::Insert::step) read_step(const Json& value, std::string_view op) {
  if (op == "copy") return ExecutionPatch::CopyOf{Entry(value, op, {"id", "op", "of"}).name("of")};
  if (op == "add") return ExecutionPatch::SumWith{Entry(value, op, {"id", "op", "other"}).name("other")};
  if (op == "cast") {
    return Cast{.type =
                    Entry(value, op, {"id", "op", "toDtype"}).type("toDtype", /*may_be_quantised=*/false)};
  }
  if (op == "activate") {
    const Names in_order{"silu", "gelu_tanh", "gelu_erf", "relu", "sigmoid", "tanh"};
    const size_t index = Entry(value, op, {"id", "op", "activation"}).choice("activation", in_order);
    return Activate{.activation = static_cast<Activation>(index)};
  }
  const Entry entry(value, op, {"id", "op", "factor", "softCap"});
  const Scale scale{.factor = entry.number("factor", 1), .soft_cap = entry.number("softCap", 0)};
  if (scale.soft_cap < 0) fail("softCap must not be negative");
  return scale;
}

ExecutionPatch::Insert read_insert(const Json& value) {
  const Entry entry(value, "an entry", {"step", "insertBefore", "insertAfter"});
  const bool before = entry.has("insertBefore");
  if (before == entry.has("insertAfter")) fail("give either insertBefore or insertAfter");
  const Entry step(entry["step"], "step",
                   {"id", "op", "factor", "softCap", "toDtype", "activation", "other", "of"});
  const Names ops{"scale", "cast", "activate", "add", "copy"};
  return {.id = step.name("id"),
          .step = read_step(entry["step"], ops[step.choice("op", ops)]),
          .anchor = entry.name(before ? "insertBefore" : "insertAfter"),
          .before = before};
}

template <class Item>
std::vector<Item> read_list(const JsonList& setting, std::string_view key, Item (*read)(const Json&)) {
  const Json list = parse_json(setting.text, key);
  if (list.size() > kMostEntries)
    fail_usage("{} has {} entries; the most is {}", key, list.size(), kMostEntries);
  std::vector<Item> items;
  for (const Json& value : list) {
    try {
      items.push_back(read(value));
    } catch (const Error& error) {
      fail_usage("{}[{}]: {}", key, items.size(), error.what());
    }
  }
  return items;
}

}  // namespace

ExecutionPatch read_execution_patch(const Settings& settings) {
  return {.set = read_list(settings.patch_set, "executionPatch.set", read_set),
          .remove = read_list(settings.patch_remove, "executionPatch.remove", read_remove),
          .add = read_list(settings.patch_add, "executionPatch.add", read_insert)};
}

}  // namespace isotone
