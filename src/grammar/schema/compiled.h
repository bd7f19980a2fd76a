// What a schema compiles to.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "grammar/machine.h"

namespace isotone::grammar {

struct CompiledValue;

// One of the machines for a value's objects, and the same as a list of members.
struct ObjectForm {
  struct Member {
    std::string name;
    bool required = false;
    const CompiledValue* value = nullptr;
  };

  const Machine* machine = nullptr;
  std::vector<Member> members;
};

struct CompiledValue {
  Machine machine;

  // Its alternatives again, by kind. Some machines among them may match nothing.
  std::vector<std::string> fixed_strings;
  std::vector<LeafPointer> strings;  // TextLeaf
  std::vector<ObjectForm> objects;
  std::vector<Edge> others;

  // As Schema gives them.
  bool any_string = false;
  std::vector<const CompiledValue*> list_items;
};

struct CompiledSchema {
  std::string source;
  std::deque<CompiledValue> values;  // the root is first
  std::deque<Machine> containers;    // of arrays and objects
  size_t memory_bytes = 0;
  size_t work = 0;  // in a Budget's units
};

}  // namespace isotone::grammar
