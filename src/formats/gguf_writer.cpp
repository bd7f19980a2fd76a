#include "formats/gguf_writer.h"

#include <functional>
#include <numeric>

#include "base/arithmetic.h"
#include "base/overloaded.h"

namespace isotone {
namespace {

template <class T>
void put_value(std::string& bytes, const T& value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_value(std::string& bytes, const std::string& text) {
  put_value(bytes, uint64_t{text.size()});
  bytes += text;
}

template <class T>
std::string encode_one(GgufType type, const T& value) {
  std::string bytes;
  put_value(bytes, type);
  put_value(bytes, value);
  return bytes;
}

template <class T>
std::string encode_list(GgufType type, const std::vector<T>& items) {
  std::string bytes = encode_one(GgufType::array, type);
  put_value(bytes, uint64_t{items.size()});
  for (const auto& item : items) put_value(bytes, item);
  return bytes;
}

}  // namespace

std::string encode_gguf_value(const GgufValue& value) {
  return std::visit(
      Overloaded{[](bool flag) { return encode_one(GgufType::boolean, flag); },
                 [](int number) { return encode_one(GgufType::u32, number); },
                 [](float number) { return encode_one(GgufType::f32, number); },
                 [](const std::string& text) { return encode_one(GgufType::string, text); },
                 [](const std::vector<bool>& flags) { return encode_list(GgufType::boolean, flags); },
                 [](const std::vector<int>& numbers) { return encode_list(GgufType::i32, numbers); },
                 [](const std::vector<float>& numbers) { return encode_list(GgufType::f32, numbers); },
                 [](const std::vector<std::string>& texts) { return encode_list(GgufType::string, texts); }},
      value);
}

GgufLayout lay_out_gguf(const EncodedGgufKeys& keys, std::span<const GgufTensor> tensors) {
  GgufLayout layout{.header = "GGUF"};
  std::string& header = layout.header;
  put_value(header, uint32_t{3});
  put_value(header, uint64_t{tensors.size()});
  put_value(header, uint64_t{keys.size()});
  // Some readers need the architecture before the keys that are named after it.
  for (const bool general : {true, false}) {
    for (const auto& [key, value] : keys) {
      if (key.starts_with("general.") != general) continue;
      put_value(header, key);
      header += value;
    }
  }
  for (const GgufTensor& tensor : tensors) {
    put_value(header, tensor.name);
    put_value(header, static_cast<uint32_t>(tensor.shape.size()));
    for (size_t axis = tensor.shape.size(); axis > 0; --axis) put_value(header, tensor.shape[axis - 1]);
    put_value(header, info(tensor.type).gguf_id);
    put_value(header, layout.bytes);
    layout.offsets.push_back(layout.bytes);
    const int64_t values =
        std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
    layout.bytes += round_up(byte_size(tensor.type, values), kGgufAlignment);
  }
  const int64_t start = round_up(static_cast<int64_t>(header.size()), kGgufAlignment);
  for (int64_t& offset : layout.offsets) offset += start;
  layout.bytes += start;
  return layout;
}

}  // namespace isotone
