#include "formats/field.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/overloaded.h"

namespace isotone {

struct Field::Tree {
  FieldValue root;
  std::string source;
  std::shared_ptr<const MappedFile> file;
};

Field::Field(FieldValue value, std::string source, std::shared_ptr<const MappedFile> file)
    : tree_(std::make_shared<Tree>(Tree{std::move(value), std::move(source), std::move(file)})),
      value_(&tree_->root) {}

template <class T>
const T& Field::get(std::string_view wanted) const {
  if (!holds<T>()) expected(wanted);
  return std::get<T>(value_->data);
}

Field Field::child(const FieldValue* value, std::string path) const {
  Field field;
  field.tree_ = tree_;
  field.value_ = value;
  field.path_ = std::move(path);
  field.is_setting_ = is_setting_;
  return field;
}

Field Field::as_setting() const {
  Field field = *this;
  field.is_setting_ = true;
  return field;
}

Field Field::operator[](std::string_view key) const {
  std::string path = path_.empty() ? printable(key) : path_ + "." + printable(key);
  if (!*this) return child(nullptr, std::move(path));
  const auto& object = get<FieldValue::Object>("an object");
  const auto found = std::partition_point(object.begin(), object.end(),
                                          [&](const FieldValue::Member& member) { return member.key < key; });
  return child(found != object.end() && found->key == key ? &found->value : nullptr, std::move(path));
}

std::vector<std::pair<std::string_view, Field>> Field::members() const {
  std::vector<std::pair<std::string_view, Field>> members;
  if (!*this) return members;
  for (const auto& member : get<FieldValue::Object>("an object")) {
    members.emplace_back(member.key, (*this)[member.key]);
  }
  return members;
}

std::vector<Field> Field::items() const {
  if (!*this) return {};
  if (!is_list()) return {*this};
  std::vector<Field> items;
  for (const FieldValue& item : std::get<FieldValue::List>(value_->data)) {
    items.push_back(child(&item, fmt::format("{}[{}]", path_, items.size())));
  }
  return items;
}

Field Field::item(size_t index) const {
  const std::string wanted = fmt::format("a list of more than {}", index);
  std::string path = fmt::format("{}[{}]", path_, index);
  if (is_list()) {
    const auto& list = std::get<FieldValue::List>(value_->data);
    if (index >= list.size()) expected(wanted);
    return child(&list[index], std::move(path));
  }
  const auto& numbers = get<FieldValue::Numbers>(wanted);
  if (index >= numbers.size()) expected(wanted);
  Field number({numbers[index]}, tree_->source);
  number.path_ = std::move(path);
  return number;
}

bool Field::boolean() const { return get<bool>("true or false"); }

int64_t Field::integer(int64_t lowest, int64_t highest) const {
  if (holds<int64_t>()) {
    const int64_t value = std::get<int64_t>(value_->data);
    if (value >= lowest && value <= highest) return value;
  } else if (holds<double>()) {
    // Some writers save 4096 as 4096.0.
    const double value = std::get<double>(value_->data);
    const bool whole = std::abs(value) <= 0x1p53 && value == std::floor(value);
    if (whole && static_cast<int64_t>(value) >= lowest && static_cast<int64_t>(value) <= highest) {
      return static_cast<int64_t>(value);
    }
  }
  expected(fmt::format("a whole number from {} to {}", lowest, highest));
}

double Field::number() const {
  if (holds<int64_t>()) return static_cast<double>(std::get<int64_t>(value_->data));
  const double value = get<double>("a number");
  if (!std::isfinite(value)) expected("a finite number");
  return value;
}

std::string_view Field::text() const { return get<std::string>("a string"); }

std::span<const double> Field::numbers() const {
  if (!*this) return {};
  return get<FieldValue::Numbers>("an array of numbers");
}

std::span<const std::string_view> Field::texts() const {
  if (!*this) return {};
  return get<FieldValue::Texts>("an array of strings");
}

std::string Field::describe() const {
  if (!present()) return "missing";
  return std::visit(Overloaded{[](std::monostate) -> std::string { return "null"; },
                               [](bool value) { return fmt::format("{}", value); },
                               [](int64_t value) { return fmt::format("{}", value); },
                               [](double value) { return fmt::format("{}", value); },
                               [](const std::string& value) { return '"' + printable(value) + '"'; },
                               [](const FieldValue::Object&) -> std::string { return "an object"; },
                               [](const auto& list) { return fmt::format("a list of {}", list.size()); }},
                    value_->data);
}

void Field::reject(std::string_view reason) const {
  throw Error(fmt::format("{}: {} is {}, but {}", tree_ ? tree_->source : "model",
                          path_.empty() ? "the content" : path_, describe(), reason),
              is_setting_ ? Error::Kind::usage : Error::Kind::failure);
}

void Field::expected(std::string_view wanted) const {
  reject(fmt::format("{} is needed{}", wanted, is_setting_ ? "" : "; correct the file or download it again"));
}

std::string printable(std::string_view text) {
  constexpr size_t kLongest = 120;
  std::string result;
  for (const unsigned char byte : text.substr(0, kLongest)) {
    if (byte >= ' ' && byte <= '~') {
      result += static_cast<char>(byte);
    } else {
      result += fmt::format("\\x{:02x}", byte);
    }
  }
  return text.size() > kLongest ? result + "..." : result;
}

}  // namespace isotone
