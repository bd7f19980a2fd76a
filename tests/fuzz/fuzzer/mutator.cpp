#include "fuzz/fuzzer/mutator.h"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace isotone::fuzz {
namespace {

// clang-format off
constexpr std::string_view kEdgeNumbers[] = {
    "0", "1", "2", "3", "4", "7", "8", "16", "32", "64", "255", "1000", "65536", "1000000", "16777216", "-1", "-2", "0.5",
    "2147483647", "2147483648", "-2147483648", "4294967296", "9223372036854775807", "-9223372036854775808",
    "18446744073709551616", "1e-30", "1e38", "1e308", "-1e308", "1e-999"};
constexpr std::string_view kEdgeValues[] = {
    "null", "true", "false", R"("")", R"("\u0000")", R"("é😀")", R"("\ud800")", "[]", "{}", "[0]", "[[]]", "[{}]", R"([""])"};
constexpr uint32_t kEdgeWords[] = {
    0, 1, 2, 3, 4, 8, 16, 32, 64, 255, 65536, 1 << 24, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF,
    0x7F7FFFFF, 0x7F800000, 0x7FC00000};  // the largest float, infinity and NaN
// clang-format on

struct Extent {
  size_t begin = 0;
  size_t size = 0;
};

class Mutator {
 public:
  Mutator(std::string& input, std::span<const std::string> words, std::minstd_rand& random)
      : input_(input), words_(words), random_(random) {}

  void run() {
    const bool binary = input_.find('\0') != std::string::npos;
    if (binary && below(2) == 0) return replace_binary_number();
    switch (below(9)) {
      case 0:
      case 1:
        return replace(run_of([](int c) { return std::isdigit(c) != 0; }), one_of(kEdgeNumbers));
      case 2:
      case 3:
        return replace(run_of([](int c) { return std::isalpha(c) != 0 || c == '_'; }), one_of(words_));
      case 4:
      case 5:
        return replace(value_after(":[,(="), new_value());
      case 6:
        return replace({after("{"), 0}, '"' + one_of(words_) + "\":" + new_value() + ",");
      case 7: {
        const Extent item = value_after(",");
        return replace({item.begin - std::min<size_t>(item.begin, 1), item.size + 1}, "");
      }
      default:
        return replace({after("{[,"), 0}, text_of(value_after("{[,")) + ",");
    }
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }
  size_t anywhere() { return below(input_.size() + 1); }
  template <class List>
  std::string one_of(const List& list) {
    return std::string(list[below(std::size(list))]);
  }

  std::string text_of(Extent extent) const { return input_.substr(extent.begin, extent.size); }
  void replace(Extent extent, const std::string& text) { input_.replace(extent.begin, extent.size, text); }

  size_t after(std::string_view marks) {
    const size_t at = input_.find_first_of(marks, anywhere());
    return at == std::string::npos ? input_.size() : at + 1;
  }

  template <class Belongs>
  Extent run_of(const Belongs& belongs) {
    const auto inside = [&](size_t at) {
      return at < input_.size() && belongs(static_cast<uint8_t>(input_[at]));
    };
    size_t begin = anywhere();
    while (begin < input_.size() && !inside(begin)) ++begin;
    while (begin > 0 && inside(begin - 1)) --begin;
    size_t end = begin;
    while (inside(end)) ++end;
    return {begin, end - begin};
  }

  // Up to the comma or bracket that ends it.
  Extent value_after(std::string_view marks) {
    const size_t begin = after(marks);
    size_t end = begin;
    bool quoted = false;
    for (int depth = 0; end < input_.size(); ++end) {
      const char c = input_[end];
      if (c == '"' && input_[end - 1] != '\\') quoted = !quoted;
      if (quoted) continue;
      if (c == '[' || c == '{' || c == '(') ++depth;
      if (c == ']' || c == '}' || c == ')') --depth;
      if (depth < 0 || (depth == 0 && c == ',')) break;
    }
    return {begin, end - begin};
  }

  std::string new_value() {
    switch (below(6)) {
      case 0:
        return one_of(kEdgeNumbers);
      case 1:
        return one_of(kEdgeValues);
      case 2:
        return '"' + one_of(words_) + '"';
      case 3:
        return below(2) == 0 ? "[" + new_value() + "]" : "{\"" + one_of(words_) + "\":" + new_value() + "}";
      default:
        return text_of(value_after(":("));
    }
  }

  // Most numbers are small, so one is found by the zeros after it. In GGUF a value follows its type.
  void replace_binary_number() {
    const size_t zeros = input_.find(std::string(3, '\0'), anywhere());
    if (zeros == std::string::npos || zeros == 0) return;
    const size_t at = zeros - 1 + 4 * below(3);
    if (at + 4 <= input_.size()) std::memcpy(&input_[at], &kEdgeWords[below(std::size(kEdgeWords))], 4);
  }

  std::string& input_;
  std::span<const std::string> words_;
  std::minstd_rand& random_;
};

}  // namespace

void mutate(std::string& input, std::span<const std::string> words, std::minstd_rand& random) {
  Mutator(input, words, random).run();
}

}  // namespace isotone::fuzz
