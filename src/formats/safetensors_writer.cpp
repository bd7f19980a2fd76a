#include "formats/safetensors_writer.h"

#include <fmt/format.h>

#include <cstdint>

namespace isotone {
namespace {

std::string quoted(const std::string& name) {
  std::string text = "\"";
  for (const char c : name) {
    const bool plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
    text += plain ? std::string(1, c) : fmt::format("\\u{:04x}", static_cast<int>(c));
  }
  return text + '"';
}

}  // namespace

std::string safetensors_bytes(const NamedTensors& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt","isotone_version":"1"})";
  size_t data_bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    const size_t end = data_bytes + tensor.values.size() * sizeof(float);
    header += fmt::format(R"(,{}:{{"dtype":"F32","shape":[{}],"data_offsets":[{},{}]}})", quoted(name),
                          fmt::join(tensor.shape, ","), data_bytes, end);
    data_bytes = end;
  }
  header += '}';
  header.append((8 - header.size() % 8) % 8, ' ');
  const uint64_t header_bytes = header.size();
  std::string bytes(reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes);
  bytes.reserve(bytes.size() + header.size() + data_bytes);
  bytes += header;
  for (const auto& [name, tensor] : tensors)
    bytes.append(reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size() * sizeof(float));
  return bytes;
}

}  // namespace isotone
