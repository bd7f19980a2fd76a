#include "text/tokenizer/json_field.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"

namespace isotone {

JsonField::JsonField(std::string_view text, std::string_view source)
    : document_(std::make_shared<Json>(parse_json(text, source))), value_(document_.get()), source_(source) {}

JsonField JsonField::child(const Json* value, std::string path) const {
  JsonField field = *this;
  field.value_ = value;
  field.path_ = std::move(path);
  return field;
}

JsonField JsonField::operator[](std::string_view key) const {
  if (is_null() || !value_->is_object()) must_be("an object");
  const auto member = value_->find(key);
  std::string path = path_.empty() ? path_ : path_ + '.';
  path += key;
  return child(member == value_->end() ? nullptr : &*member, std::move(path));
}

bool JsonField::is_null() const { return value_ == nullptr || value_->is_null(); }

std::string_view JsonField::string() const {
  if (is_null() || !value_->is_string()) must_be("a string");
  return value_->get_ref<const std::string&>();
}

bool JsonField::boolean_or(bool fallback) const {
  if (is_null()) return fallback;
  if (!value_->is_boolean()) must_be("true or false");
  return value_->get<bool>();
}

double JsonField::number_or(double fallback) const {
  if (is_null()) return fallback;
  if (!value_->is_number()) must_be("a number");
  return value_->get<double>();
}

int32_t JsonField::id_under(int32_t limit) const {
  if (is_null() || !value_->is_number_unsigned() || value_->get<double>() >= limit) {
    must_be(fmt::format("an id under {}", limit));
  }
  return value_->get<int32_t>();
}

std::vector<JsonField> JsonField::items() const {
  std::vector<JsonField> items;
  if (is_null()) return items;
  if (!value_->is_array()) must_be("an array");
  for (const Json& item : *value_) items.push_back(child(&item, fmt::format("{}[{}]", path_, items.size())));
  return items;
}

std::vector<JsonField> JsonField::steps(std::string_view key) const {
  if (is_null()) return {};
  if ((*this)["type"].string() != "Sequence") return {*this};
  std::vector<JsonField> steps;
  for (const JsonField& item : (*this)[key].items()) {
    for (JsonField& step : item.steps(key)) steps.push_back(std::move(step));
    if (steps.size() > kMaxTokenizerSteps) must_be(fmt::format("at most {} steps", kMaxTokenizerSteps));
  }
  return steps;
}

std::string JsonField::name() const { return fmt::format("{}: {}", source_, path_); }

void JsonField::must_be(std::string_view what) const { fail("{} must be {}", name(), what); }

void JsonField::unsupported() const {
  constexpr size_t kLongestShown = 80;
  const std::string shown = is_null() ? "null" : value_->dump(-1, ' ', /*ensure_ascii=*/true);
  fail("{} is {}, which is not supported", name(), shown.substr(0, kLongestShown));
}

}  // namespace isotone
