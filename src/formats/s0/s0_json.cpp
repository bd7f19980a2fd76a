// The JSON forms of an S0 checkpoint. Numbers go straight from the mapped file into floats, in one
// pass, because as a tree of values they would take ten times the memory.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/json_cursor.h"
#include "base/saved_text.h"
#include "formats/json_fields.h"
#include "formats/model_file.h"
#include "formats/s0/s0.h"
#include "formats/tensor_table.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

using Shape = std::vector<int64_t>;

constexpr size_t kResidentBytes = 4 << 20;  // of text that has been read
constexpr size_t kMaxTensors = 100'000;

class Scanner : public JsonCursor<Scanner> {
 public:
  explicit Scanner(const std::string& path) : file_(open_model_file(path)) {
    text = file_->text();
    if (!is_eight_bit_text(text)) text = decoded_ = decode_saved_text(text, path);
    if (text.starts_with("\xEF\xBB\xBF")) at = 3;
  }

  Checkpoint run() {
    Checkpoint checkpoint;
    std::string settings;
    each_member([&](std::string_view key) {
      if ((key == "model" || key == "state") && peek() == '{') return read_tensors(checkpoint.tensors);
      const std::string_view value = skip_value();
      if (key != "config" && key != "tokenizer" && key != "vocab_size" && key != "vocabSize") return;
      settings += fmt::format("{}\"{}\":{}", settings.empty() ? "" : ",", key, value);
    });
    if (text.find_first_not_of(" \t\r\n", at) != std::string_view::npos) expected("the end of the file");
    checkpoint.metadata = parse_json_fields("{" + settings + "}", file_->path());
    return checkpoint;
  }

 private:
  friend JsonCursor<Scanner>;

  void read_tensors(Tensors& tensors) {
    each_member([&](std::string_view name) {
      if (is_s0_mask(name)) {
        skip_value();
        return;
      }
      where_ = fmt::format("{}: tensor {}", file_->path(), printable(name));
      if (tensors.size() == kMaxTensors)
        fail("{}: there are more than {} tensors", file_->path(), kMaxTensors);
      if (!tensors.emplace(name, read_tensor()).second) fail("{} appears twice; export it again", where_);
    });
    where_.clear();
  }

  Tensor read_tensor() {
    values_.clear();
    const Shape shape = peek() == '{' ? read_record() : read_array();
    if (values_.empty()) fail("{} has no values; export it again", where_);
    return {.file = file_->path(),
            .shape = shape,
            .type_name = "f32",
            .matrix = Matrix::from_floats(std::ssize(values_) / shape.back(), shape.back(), values_)};
  }

  // {"shape": [...], "data": [...]}. Whatever its dtype, the values are read as f32.
  Shape read_record() {
    Shape stated;
    Shape found;
    each_member([&](std::string_view key) {
      if (key == "data" && found.empty()) {
        found = read_array();
      } else if (key == "shape") {
        each_item('[', ']', [&] { stated.push_back(read_size(stated.size())); });
      } else {
        skip_value();
      }
    });
    if (stated.empty() || found.empty())
      fail("{} needs a \"shape\" and its \"data\"; export it again", where_);
    int64_t count = 1;
    for (const int64_t size : stated) count = checked_multiply(count, size, where_);
    if (found != stated && found != Shape{count}) {
      fail("{} has shape {}, but its data has {}; export it again", where_, describe_shape(stated),
           describe_shape(found));
    }
    return stated;
  }

  // A list of numbers, or a list of such rows.
  Shape read_array() {
    int64_t rows = 0;
    int64_t columns = 0;
    each_item('[', ']', [&] {
      const int64_t before = std::ssize(values_);
      const bool is_row = peek() == '[';
      if (before > 0 && is_row != (rows > 0)) fail("{} is ragged: it mixes rows and numbers", where_);
      if (!is_row) return values_.push_back(read_number());
      each_item('[', ']', [&] { values_.push_back(read_number()); });
      const int64_t length = std::ssize(values_) - before;
      if (length == 0 || (rows > 0 && length != columns)) {
        fail("{} is ragged: row {} has {} values, after rows of {}; export it again", where_, rows, length,
             columns);
      }
      columns = length;
      ++rows;
    });
    return rows > 0 ? Shape{rows, columns} : Shape{std::ssize(values_)};
  }

  float read_number() {
    release_read_text();
    // JavaScript writes null for NaN, and Python writes NaN and Infinity, which from_chars reads.
    if (peek() == 'n' && text.substr(at).starts_with("null")) {
      at += 4;
      return std::numeric_limits<float>::quiet_NaN();
    }
    double value = 0;
    const auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), value);
    if (error != std::errc()) expected("a number");
    at = end - text.data();
    const bool too_large = std::abs(value) > std::numeric_limits<float>::max();
    return too_large ? std::numeric_limits<float>::infinity() : static_cast<float>(value);
  }

  int64_t read_size(size_t dimension) {
    peek();
    int64_t size = 0;
    const char* end = std::from_chars(&text[at], text.data() + text.size(), size).ptr;
    if (size < 1 || dimension >= 2) expected("a shape of one or two sizes above 0");
    at = end - text.data();
    return size;
  }

  // Escapes are left as they are, since no name that matters has one.
  std::string_view read_string() {
    expect('"');
    const size_t begin = at;
    while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
    if (at >= text.size()) expected("more");
    return text.substr(begin, at++ - begin);
  }

  void release_read_text() {
    if (at - released_ <= kResidentBytes || !decoded_.empty()) return;
    file_->release(file_->bytes().subspan(released_, at - released_));
    released_ = at;
  }

  [[noreturn]] void expected(std::string_view what) const {
    const std::string& where = where_.empty() ? file_->path() : where_;
    if (at >= text.size()) fail("{}: the JSON ends early; download the file again", where);
    fail("{}: expected {} at byte {}; correct the file or download it again", where, what, at);
  }

  std::shared_ptr<const MappedFile> file_;
  std::string decoded_;  // for a file in UTF-16
  size_t released_ = 0;
  std::string where_;          // names the current tensor
  std::vector<float> values_;  // of that tensor
};

}  // namespace

Checkpoint read_s0_json(const std::string& path) { return Scanner(path).run(); }

}  // namespace isotone
