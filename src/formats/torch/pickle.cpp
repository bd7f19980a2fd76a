#include "formats/torch/pickle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>

#include "formats/field.h"
#include "formats/torch/byte_cursor.h"

namespace isotone {
namespace {

using Kind = PickleValue::Kind;

enum class Opcode : uint8_t {
  // clang-format off
  mark = '(', stop = '.', none = 'N', int32 = 'J', uint8 = 'K', uint16 = 'M', real = 'G', text32 = 'X',
  bytes8 = 'C', bytes32 = 'B', empty_list = ']', empty_tuple = ')', empty_dict = '}', tuple = 't',
  append = 'a', appends = 'e', set_item = 's', set_items = 'u', put8 = 'q', put32 = 'r', get8 = 'h',
  get32 = 'j', global = 'c', reduce = 'R', build = 'b', persistent_id = 'Q', protocol = 0x80, tuple1 = 0x85,
  tuple2 = 0x86, tuple3 = 0x87, yes = 0x88, no = 0x89, long8 = 0x8A, text8 = 0x8C, empty_set = 0x8F,
  add_items = 0x90, frozen_set = 0x91, stack_global = 0x93, memoize = 0x94, frame = 0x95,
  // clang-format on
};

// The names that stand for data. The last four yield their first argument.
constexpr auto kKnownNames =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"collections", "OrderedDict"},
                                                                  {"torch._utils", "_rebuild_tensor_v2"},
                                                                  {"torch._utils", "_rebuild_parameter"},
                                                                  {"torch", "Size"},
                                                                  {"__builtin__", "set"},
                                                                  {"_codecs", "encode"}});

class Unpickler {
 public:
  Unpickler(std::string_view bytes, const std::string& source)
      : what_(source + ": the pickle"), size_(bytes.size()), input_(bytes, what_) {}

  Pickle run() && {
    for (size_t steps = 0; steps < kMaxPickleSteps; ++steps) {
      const auto opcode = input_.read<Opcode>();
      if (opcode == Opcode::stop) {
        result_.root = pop();
        return std::move(result_);
      }
      if (!read_scalar(opcode) && !read_container(opcode) && !read_reference(opcode)) {
        fail("{} has opcode 0x{:02x}, which is not for plain data; save only tensors, numbers and strings",
             what_, static_cast<int>(opcode));
      }
    }
    fail("{} has more than {} opcodes", what_, kMaxPickleSteps);
  }

 private:
  bool read_scalar(Opcode opcode) {
    switch (opcode) {
      case Opcode::protocol:
        input_.take(1);
        break;
      case Opcode::frame:
        input_.take(8);
        break;
      case Opcode::none:
        push({});
        break;
      case Opcode::yes:
        push({.kind = Kind::boolean, .integer = 1});
        break;
      case Opcode::no:
        push({.kind = Kind::boolean});
        break;
      case Opcode::uint8:
        push_integer(input_.read<uint8_t>());
        break;
      case Opcode::uint16:
        push_integer(input_.read<uint16_t>());
        break;
      case Opcode::int32:
        push_integer(input_.read<int32_t>());
        break;
      case Opcode::long8:
        push_long(input_.take(input_.read<uint8_t>()));
        break;
      case Opcode::real:
        push({.kind = Kind::real, .real = std::bit_cast<double>(__builtin_bswap64(input_.read<uint64_t>()))});
        break;
      case Opcode::text8:
      case Opcode::bytes8:
        push({.kind = Kind::text, .text = input_.take(input_.read<uint8_t>())});
        break;
      case Opcode::text32:
      case Opcode::bytes32:
        push({.kind = Kind::text, .text = input_.take(input_.read<uint32_t>())});
        break;
      default:
        return false;
    }
    return true;
  }

  bool read_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::mark:
        if (marks_.size() == kMaxPickleDepth)
          fail("{} is nested more than {} levels deep", what_, marks_.size());
        marks_.push_back(stack_.size());
        break;
      case Opcode::empty_list:
      case Opcode::empty_tuple:
      case Opcode::empty_set:
        push({.kind = Kind::list});
        break;
      case Opcode::empty_dict:
        push({.kind = Kind::dict});
        break;
      case Opcode::tuple1:
        push({.kind = Kind::list, .items = pop(1)});
        break;
      case Opcode::tuple2:
        push({.kind = Kind::list, .items = pop(2)});
        break;
      case Opcode::tuple3:
        push({.kind = Kind::list, .items = pop(3)});
        break;
      case Opcode::tuple:
      case Opcode::frozen_set:
        push({.kind = Kind::list, .items = pop_to_mark()});
        break;
      case Opcode::append:
        extend(Kind::list, pop(1));
        break;
      case Opcode::appends:
      case Opcode::add_items:
        extend(Kind::list, pop_to_mark());
        break;
      case Opcode::set_item:
        extend(Kind::dict, pop(2));
        break;
      case Opcode::set_items:
        extend(Kind::dict, pop_to_mark());
        break;
      default:
        return false;
    }
    return true;
  }

  bool read_reference(Opcode opcode) {
    switch (opcode) {
      case Opcode::put8:
        memo_[input_.read<uint8_t>()] = top();
        break;
      case Opcode::put32:
        memo_[input_.read<uint32_t>()] = top();
        break;
      case Opcode::memoize:
        memo_.emplace(memo_.size(), top());
        break;
      case Opcode::get8:
        recall(input_.read<uint8_t>());
        break;
      case Opcode::get32:
        recall(input_.read<uint32_t>());
        break;
      case Opcode::global: {
        const std::string_view module = line();
        push_name(module, line());
        break;
      }
      case Opcode::stack_global: {
        const std::vector<PickleValue*> parts = pop(2);
        push_name(parts[0]->text, parts[1]->text);
        break;
      }
      case Opcode::persistent_id:
        push_record(Kind::storage, *pop());
        break;
      case Opcode::reduce:
        reduce();
        break;
      case Opcode::build:
        pop();
        break;  // a state dictionary's attributes
      default:
        return false;
    }
    return true;
  }

  void reduce() {
    const PickleValue& arguments = *pop();
    const PickleValue& name = *pop();
    require(name.kind == Kind::name && arguments.kind == Kind::list);
    if (name.text == "OrderedDict") {
      require(arguments.items.empty());
      push({.kind = Kind::dict});
    } else if (name.text == "_rebuild_tensor_v2") {
      push_record(Kind::tensor, arguments);
    } else {
      require(!arguments.items.empty());
      stack_.push_back(arguments.items[0]);
    }
  }

  void push_record(Kind kind, const PickleValue& tuple) {
    require(tuple.kind == Kind::list && tuple.items.size() >= 5 && tuple.items.size() <= 7);
    push({.kind = kind, .items = tuple.items});
  }

  void push_name(std::string_view module, std::string_view name) {
    const bool known =
        (module == "torch" && name.ends_with("Storage")) ||
        std::find(kKnownNames.begin(), kKnownNames.end(), std::pair(module, name)) != kKnownNames.end();
    if (!known) {
      fail(
          "{} refers to {}.{}, which is not plain data and was not run; save only tensors, numbers and "
          "strings",
          what_, printable(module), printable(name));
    }
    push({.kind = Kind::name, .text = name});
  }

  // Two's complement, low byte first. One that does not fit 64 bits, such as a seed, is of no use here.
  void push_long(std::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return push({});
    int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    push_integer(value);
  }

  void push_integer(int64_t value) { push({.kind = Kind::integer, .integer = value}); }
  void push(PickleValue value) { stack_.push_back(&result_.values.emplace_back(std::move(value))); }

  void recall(uint32_t index) {
    require(memo_.contains(index));
    stack_.push_back(memo_[index]);
  }

  void extend(Kind kind, const std::vector<PickleValue*>& items) {
    require(top()->kind == kind && (kind != Kind::dict || items.size() % 2 == 0));
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }

  // The values above the latest mark.
  size_t available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  PickleValue* top() const {
    require(available() > 0);
    return stack_.back();
  }

  PickleValue* pop() { return pop(1)[0]; }

  std::vector<PickleValue*> pop(size_t count) {
    require(available() >= count);
    std::vector<PickleValue*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<PickleValue*> pop_to_mark() {
    require(!marks_.empty());
    std::vector<PickleValue*> items = pop(available());
    marks_.pop_back();
    return items;
  }

  std::string_view line() {
    const std::string_view text = input_.take(input_.rest().find('\n'));
    input_.take(1);
    return text;
  }

  void require(bool sound) const {
    if (!sound)
      fail("{} is damaged before byte {}; download the file again", what_, size_ - input_.rest().size());
  }

  std::string what_;
  size_t size_;
  ByteCursor input_;
  Pickle result_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;  // heights of the stack
  std::map<uint32_t, PickleValue*> memo_;
};

}  // namespace

const PickleValue* PickleValue::find(std::string_view key) const {
  for (size_t i = kind == Kind::dict ? items.size() : 0; i > 0; i -= 2) {
    if (items[i - 2]->kind == Kind::text && items[i - 2]->text == key) return items[i - 1];
  }
  return nullptr;
}

Pickle read_pickle(std::string_view bytes, const std::string& source) {
  return Unpickler(bytes, source).run();
}

}  // namespace isotone
