#include "text/jinja/value.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "text/jinja/loop.h"

namespace isotone::jinja {
namespace {

template <class T>
std::shared_ptr<T> counted(T object) {
  struct Counted {
    Budget::Memory memory;
    T object;
  };
  const auto held = std::make_shared<Counted>(Counted{.object = std::move(object)});
  held->memory.add(sizeof(Counted));
  return {held, &held->object};
}

}  // namespace

Value::Value() = default;
Value::Value(Undefined undefined) : data_(std::move(undefined)) {}
Value::Value(bool boolean) : data_(std::in_place_type<bool>, boolean) {}
Value::Value(Integer integer) : data_(std::in_place_type<Integer>, integer) {}
Value::Value(double real) : data_(std::in_place_type<double>, real) {}
Value::Value(Text text) : data_(std::move(text)) {}
Value::Value(List list) : data_(std::move(list)) {}
Value::Value(Dict dict) : data_(std::shared_ptr<const Dict>(counted(std::move(dict)))) {}
Value::Value(Namespace name_space) : data_(name_space) {}
Value::Value(Generator generator) : data_(counted(std::move(generator))) {}
Value::Value(std::shared_ptr<Loop> loop) : data_(std::move(loop)) {}
Value::Value(Function function) : data_(std::shared_ptr<const Function>(counted(std::move(function)))) {}
Value::Value(Macro macro) : data_(std::shared_ptr<const Macro>(counted(std::move(macro)))) {}

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value::~Value() = default;

Value& Value::operator=(Value other) noexcept {
  data_ = std::move(other.data_);
  return *this;
}

bool Value::is_true() const {
  switch (type()) {
    case Type::none:
    case Type::undefined:
      return false;
    case Type::boolean:
    case Type::integer:
      return integer() != 0;
    case Type::real:
      return real() != 0;
    case Type::text:
      return !text().empty();
    case Type::list:
      return !list().empty();
    case Type::dict:
      return dict().size() != 0;
    default:
      return true;
  }
}

const char* Value::type_name() const {
  static constexpr std::array kLists{"list", "tuple", "range", "dict view"};
  static constexpr std::array kTypes{"NoneType",    "Undefined", "bool", "int",       "float",
                                     "str",         "list",      "dict", "Namespace", "generator",
                                     "LoopContext", "function",  "Macro"};
  return is(Type::list) ? kLists[static_cast<size_t>(list().kind())] : kTypes[data_.index()];
}

int Value::depth() const {
  switch (type()) {
    case Type::list:
      return list().depth();
    case Type::dict:
      return dict().depth();
    case Type::generator:
      return generator().rest.depth();
    case Type::loop:
      return loop().source().depth();
    case Type::function:
      return function().self.depth();
    default:
      return 0;
  }
}

template <class T>
const T& Value::get(std::string_view expected) const {
  const T* held = std::get_if<T>(&data_);
  if (held == nullptr) fail_expecting(expected);
  return *held;
}

Integer Value::integer() const { return is(Type::boolean) ? get<bool>("") : get<Integer>("an integer"); }
double Value::real() const {
  return is_integral() ? static_cast<double>(integer()) : get<double>("a number");
}
const Text& Value::text() const { return get<Text>("a string"); }
const List& Value::list() const { return get<List>("a list"); }
const Dict& Value::dict() const { return *get<std::shared_ptr<const Dict>>("a dict"); }
Dict& Value::attributes() const { return *get<Namespace>("a namespace").attributes; }
Generator& Value::generator() const { return *get<std::shared_ptr<Generator>>("a generator"); }
Loop& Value::loop() const { return *get<std::shared_ptr<Loop>>("a loop"); }
const Function& Value::function() const { return *get<std::shared_ptr<const Function>>("a function"); }
const Macro& Value::macro() const { return *get<std::shared_ptr<const Macro>>("a macro"); }

int64_t Value::index() const {
  constexpr Integer kFar = Integer{1} << 48;
  return static_cast<int64_t>(std::clamp(integer(), -kFar, kFar));
}

void Value::require_defined() const {
  const auto* undefined = std::get_if<Undefined>(&data_);
  if (undefined == nullptr) return;
  if (undefined->owner == nullptr) fail("'{}' is undefined", undefined->name.bytes());
  fail("the {} has no usable '{}'", undefined->owner, undefined->name.bytes());
}

void Value::fail_expecting(std::string_view expected) const {
  require_defined();
  fail("expected {}, not {}", expected, type_name());
}

int depth_around(const Value& item) {
  const int depth = item.depth() + 1;
  if (depth > kMaxValueDepth) fail("a value is nested more than {} levels deep", kMaxValueDepth);
  return depth;
}

}  // namespace isotone::jinja
