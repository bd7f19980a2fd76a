#include "formats/gguf_file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "formats/model_file.h"
#include "formats/tensor_table.h"
#include "system/mapped_file.h"

namespace isotone {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kMaxGgufDimensions = 4;
constexpr int64_t kMaxAlignment = 1 << 30;

// Tensor types that GGUF has and we do not read, named for the error.
constexpr std::array<std::pair<uint32_t, std::string_view>, 17> kOtherTypes{{
    {9, "q8_1"},
    {15, "q8_k"},
    {16, "iq2_xxs"},
    {17, "iq2_xs"},
    {18, "iq3_xxs"},
    {19, "iq1_s"},
    {21, "iq3_s"},
    {22, "iq2_s"},
    {24, "i8"},
    {25, "i16"},
    {26, "i32"},
    {27, "i64"},
    {28, "f64"},
    {29, "iq1_m"},
    {34, "tq1_0"},
    {35, "tq2_0"},
    {40, "nvfp4"},
}};

class HeaderParser {
 public:
  explicit HeaderParser(const MappedFile& file) : path_(file.path()), text_(file.text()) {}

  int64_t position() const { return static_cast<int64_t>(position_); }

  void read_signature() {
    for (const std::string_view old : {"lmgg", "fmgg", "tjgg"}) {
      if (text_.starts_with(old)) fail("{}: this is the old GGML format; get the model as a GGUF", path_);
    }
    if (!text_.starts_with("GGUF")) {
      fail("{}: not a GGUF file; give a GGUF, a Hugging Face folder or a hub name", path_);
    }
    take(4);
    const auto version = read<uint32_t>();
    if (version != 0 && (version & 0xFFFFFF) == 0) {
      fail("{}: this GGUF is big-endian; get a little-endian one", path_);
    }
    if (version != 2 && version != 3) {
      fail("{}: GGUF version {} is not supported; get the model in version 2 or 3", path_, version);
    }
  }

  uint64_t read_count(uint64_t limit, std::string_view what) {
    const auto count = read<uint64_t>();
    if (count > limit)
      fail("{}: the header claims {} {}, which is too many; download it again", path_, count, what);
    return count;
  }

  FieldValue read_metadata(uint64_t count) {
    FieldValue::Object members;
    while (members.size() < count) {
      key_ = read_string();
      members.push_back({std::string(key_), read_value(read<GgufType>())});
    }
    std::sort(members.begin(), members.end(), [](const auto& a, const auto& b) { return a.key < b.key; });
    const auto repeated = std::adjacent_find(members.begin(), members.end(),
                                             [](const auto& a, const auto& b) { return a.key == b.key; });
    if (repeated != members.end()) {
      fail("{}: the key {} appears twice; download it again", path_, printable(repeated->key));
    }
    return {std::move(members)};
  }

  EncodedGgufKeys::value_type read_encoded_entry() {
    key_ = read_string();
    const size_t start = position_;
    read_value(read<GgufType>());
    return {std::string(key_), std::string(text_.substr(start, position_ - start))};
  }

  TensorEntry read_tensor() {
    TensorEntry entry{.name = std::string(read_string())};
    const auto dimensions = read<uint32_t>();
    if (dimensions > kMaxGgufDimensions) {
      fail("{}: tensor {} has {} dimensions, but GGUF allows {}; download it again", path_,
           printable(entry.name), dimensions, kMaxGgufDimensions);
    }
    for (uint32_t i = 0; i < dimensions; ++i) entry.shape.insert(entry.shape.begin(), read<int64_t>());
    const auto id = read<uint32_t>();
    entry.type_name = fmt::format("number {}", id);
    for (const auto& [other, name] : kOtherTypes) {
      if (other == id) entry.type_name = name;
    }
    for (const DTypeInfo& type : kDTypes) {
      if (type.gguf_id != id) continue;
      entry.type = type.type;
      entry.type_name = type.name;
    }
    entry.offset = read<int64_t>();
    return entry;
  }

 private:
  void need(uint64_t bytes) const {
    if (bytes <= text_.size() - position_) return;
    fail("{}: the header runs past the end of the file, at byte {}; download it again", path_, text_.size());
  }

  std::string_view take(uint64_t bytes) {
    need(bytes);
    return {text_.data() + std::exchange(position_, position_ + bytes), bytes};
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view read_string() { return take(read<uint64_t>()); }

  int64_t read_integer(GgufType type) {
    switch (type) {
      case GgufType::boolean:
      case GgufType::u8:
        return read<uint8_t>();
      case GgufType::i8:
        return read<int8_t>();
      case GgufType::u16:
        return read<uint16_t>();
      case GgufType::i16:
        return read<int16_t>();
      case GgufType::u32:
        return read<uint32_t>();
      case GgufType::i32:
        return read<int32_t>();
      case GgufType::u64:
        return static_cast<int64_t>(
            std::min<uint64_t>(read<uint64_t>(), std::numeric_limits<int64_t>::max()));
      case GgufType::i64:
        return read<int64_t>();
      default:
        fail("{}: the key {} has a value of unknown type {}; download it again", path_, printable(key_),
             static_cast<uint32_t>(type));
    }
  }

  double read_number(GgufType type) {
    if (type == GgufType::f32) return read<float>();
    if (type == GgufType::f64) return read<double>();
    return static_cast<double>(read_integer(type));
  }

  FieldValue read_array() {
    const auto type = read<GgufType>();
    const uint64_t count = read_count(kMaxGgufArrayItems - array_items_, "more array items");
    array_items_ += count;
    if (type == GgufType::string) {
      need(count * sizeof(uint64_t));
      FieldValue::Texts texts(count);
      for (std::string_view& text : texts) text = read_string();
      return {std::move(texts)};
    }
    need(count);
    FieldValue::Numbers numbers(count);
    for (double& number : numbers) number = read_number(type);
    return {std::move(numbers)};
  }

  FieldValue read_value(GgufType type) {
    if (type == GgufType::array) return read_array();
    if (type == GgufType::string) return {std::string(read_string())};
    if (type == GgufType::boolean) return {read_integer(type) != 0};
    if (type == GgufType::f32 || type == GgufType::f64) return {read_number(type)};
    return {read_integer(type)};
  }

  std::string_view path_;
  std::string_view text_;
  size_t position_ = 0;
  std::string_view key_;  // of the value being read
  uint64_t array_items_ = 0;
};

int64_t read_alignment(const Field& field) {
  const int64_t alignment = field ? field.integer(1, kMaxAlignment) : kGgufAlignment;
  if (!std::has_single_bit(static_cast<uint64_t>(alignment))) field.expected("a power of two");
  return alignment;
}

}  // namespace

EncodedGgufKeys read_encoded_gguf_keys(const std::string& path) {
  const auto file = open_model_file(path);
  HeaderParser parser(*file);
  parser.read_signature();
  parser.read_count(kMaxGgufEntries, "tensors");
  EncodedGgufKeys keys;
  for (uint64_t left = parser.read_count(kMaxGgufEntries, "keys"); left > 0; --left)
    keys.insert(parser.read_encoded_entry());
  return keys;
}

Checkpoint read_gguf_file(const std::string& path) {
  const auto file = open_model_file(path);
  HeaderParser parser(*file);
  parser.read_signature();
  const uint64_t tensor_count = parser.read_count(kMaxGgufEntries, "tensors");
  const uint64_t key_count = parser.read_count(kMaxGgufEntries, "keys");
  const Field metadata(parser.read_metadata(key_count), path, file);
  std::vector<TensorEntry> entries;
  while (entries.size() < tensor_count) entries.push_back(parser.read_tensor());

  const int64_t alignment = read_alignment(metadata["general.alignment"]);
  const DataLayout layout{.start = round_up(parser.position(), alignment), .alignment = alignment};
  return {.format = Checkpoint::Format::gguf,
          .path = path,
          .metadata = metadata,
          .tensors = map_tensors(std::move(entries), layout, file)};
}

}  // namespace isotone
