// The values of a template, which follow Python's. All but namespaces, generators and loops are
// immutable, and all are cheap to copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "text/jinja/budget.h"
#include "text/jinja/text.h"

namespace isotone::jinja {

class Value;
class Dict;
class Loop;
struct Builtin;
struct Function;
struct Generator;
struct Macro;

// Holds every integer of a JSON document, signed or not.
using Integer = __int128;

// Destroying a value recurses, so containers nest no deeper than this.
constexpr int kMaxValueDepth = 300;

struct None {};

struct Undefined {
  Text name;
  const char* owner = nullptr;  // the type that lacks the attribute; null for a variable
};

// Evenly spaced items of a shared buffer that only grows, so that slices cost nothing and
// `list = list + [item]` in a loop is linear. A range has no buffer: its items are the positions.
class List {
 public:
  enum class Kind : uint8_t { list, tuple, range, view };

  struct Iterator {
    const List* list;
    size_t index;
    Value operator*() const;
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  List() = default;
  static List of(std::initializer_list<Value> items, Kind kind);
  static List range(int64_t start, int64_t step, size_t size);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Value operator[](size_t index) const;
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size_}; }
  Kind kind() const { return kind_; }
  int depth() const;
  bool is_same(const List& other) const;

  List as(Kind kind) const;
  List slice(int64_t start, int64_t step, size_t size) const;
  List reversed() const { return slice(static_cast<int64_t>(size_) - 1, -1, size_); }
  void push(Value item);

 private:
  struct Buffer;

  std::shared_ptr<Buffer> buffer_;
  int64_t start_ = 0;
  int64_t step_ = 1;
  uint32_t size_ = 0;
  Kind kind_ = Kind::list;
};

// The interpreter owns the attributes, so a namespace may hold itself.
struct Namespace {
  Dict* attributes;
};

class Value {
 public:
  // In the order of the alternatives of `data_`.
  enum class Type {
    none,
    undefined,
    boolean,
    integer,
    real,
    text,
    list,
    dict,
    name_space,
    generator,
    loop,
    function,
    macro
  };

  Value();
  Value(Undefined undefined);
  Value(bool boolean);
  Value(Integer integer);
  Value(double real);
  Value(Text text);
  Value(List list);
  Value(Dict dict);
  Value(Namespace name_space);
  Value(Generator generator);
  Value(std::shared_ptr<Loop> loop);
  Value(Function function);
  Value(Macro macro);
  Value(const void*) = delete;

  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(Value other) noexcept;
  ~Value();

  Type type() const { return static_cast<Type>(data_.index()); }
  bool is(Type wanted) const { return type() == wanted; }
  bool is_integral() const { return is(Type::integer) || is(Type::boolean); }
  bool is_number() const { return is_integral() || is(Type::real); }
  bool is_true() const;
  // Python's name for the type.
  const char* type_name() const;
  int depth() const;

  // These throw when the value has another type. As in Python, a boolean is also an integer, and
  // an integer a real.
  Integer integer() const;
  double real() const;
  const Text& text() const;
  const List& list() const;
  const Dict& dict() const;
  Dict& attributes() const;
  Generator& generator() const;
  Loop& loop() const;
  const Function& function() const;
  const Macro& macro() const;

  // The integer, clamped so that sums of positions cannot overflow.
  int64_t index() const;
  // Throws, naming what is missing, if the value is undefined.
  void require_defined() const;
  [[noreturn]] void fail_expecting(std::string_view expected) const;

 private:
  template <class T>
  const T& get(std::string_view expected) const;

  std::variant<None, Undefined, bool, Integer, double, Text, List, std::shared_ptr<const Dict>, Namespace,
               std::shared_ptr<Generator>, std::shared_ptr<Loop>, std::shared_ptr<const Function>,
               std::shared_ptr<const Macro>>
      data_;
};

using Type = Value::Type;

// Keeps its keys in order of insertion.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  int depth() const { return depth_; }

  // Null when absent. Valid until the next set().
  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);

 private:
  size_t position(const Value& key) const;
  void add_slot(size_t entry);

  Budget::Memory memory_;
  std::vector<Entry> entries_;
  std::vector<uint32_t> slots_;  // open addressing: an entry's position plus one; unused while small
  int depth_ = 1;
};

// What map, select and the like return. As in Python it is always true, has no length, and gives
// each item once.
struct Generator {
  List rest;
};

// A global function, or a method bound to its object.
struct Function {
  const Builtin* builtin;
  Value self;
};

struct Scope;
struct Statement;

struct Macro {
  const Statement* definition;
  std::weak_ptr<Scope> scope;  // weak, because the scope holds the macro
};

// The depth of a container that holds `item`. Throws beyond kMaxValueDepth.
int depth_around(const Value& item);

}  // namespace isotone::jinja
