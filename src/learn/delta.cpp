// A frame is: the magic; a byte each for the format and the mode; its place after the last full copy, in
// four bytes; the checksum of what it is a difference from; in a full copy, the names and shapes; each
// tensor's code; and the checksum of all that.
#include "isotone/delta.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include "base/arithmetic.h"
#include "cache/checksum.h"
#include "learn/delta_codes.h"

namespace isotone {
namespace {

using learn::BitReader;
using learn::BitWriter;
using Mode = DeltaOptions::Mode;

constexpr std::string_view kMagic = "ISODELTA";
constexpr uint32_t kDeltaFormat = 1;

struct DeltaHead {
  Mode mode = Mode::lossless;
  uint32_t place = 0;
  Checksum follows{};
};

std::string_view text_of(const Checksum& checksum) {
  return {reinterpret_cast<const char*>(checksum.data()), checksum.size()};
}

Checksum checksum_of_frame(std::string_view body) {
  return checksum_of(std::as_bytes(std::span(body)), kMagic);
}

Checksum checksum_of_tensors(const NamedTensors& tensors) {
  Checksum checksum{};
  for (const auto& [name, tensor] : tensors)
    checksum = checksum_of(std::as_bytes(std::span(tensor.values)), name + std::string(text_of(checksum)));
  return checksum;
}

void write_head(BitWriter& out, const DeltaHead& head) {
  for (const char letter : kMagic) out.put(letter, 8);
  out.put(kDeltaFormat, 8);
  out.put(static_cast<uint32_t>(head.mode), 8);
  out.put(head.place, 32);
  for (const std::byte byte : head.follows) out.put(static_cast<uint8_t>(byte), 8);
}

DeltaHead read_head(BitReader& in) {
  for (const char letter : kMagic) BitReader::require(static_cast<char>(in.get(8)) == letter);
  if (const uint32_t format = in.get(8); format != kDeltaFormat)
    fail("the frame has format {}, but this version of Isotone reads {}", format, kDeltaFormat);
  DeltaHead head{.mode = static_cast<Mode>(in.get(8)), .place = in.get(32)};
  BitReader::require(head.mode <= Mode::sparse);
  for (std::byte& byte : head.follows) byte = static_cast<std::byte>(in.get(8));
  return head;
}

int64_t count_of(const std::string& name, const std::vector<int64_t>& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    count = checked_multiply(count, size, name);
    if (std::max(count, size) > INT_MAX) fail_usage("tensor {} has more than {} values", name, INT_MAX);
  }
  return count;
}

void write_layout(BitWriter& out, const NamedTensors& tensors) {
  out.put(tensors.size(), 32);
  for (const auto& [name, tensor] : tensors) {
    out.put_small(name.size(), 6);
    for (const char letter : name) out.put(letter, 8);
    out.put_small(tensor.shape.size(), 1);
    for (const int64_t size : tensor.shape) out.put_small(size, 8);
  }
}

// As tensors of zeros.
NamedTensors read_layout(BitReader& in) {
  NamedTensors tensors;
  int64_t blocks = 0;
  for (uint32_t left = in.get(32); left > 0; --left) {
    std::string name;
    for (uint32_t letters = in.get_small(6); letters > 0; --letters) name += static_cast<char>(in.get(8));
    FloatTensor& tensor = tensors[name];
    for (uint32_t sizes = in.get_small(1); sizes > 0; --sizes) tensor.shape.push_back(in.get_small(8));
    const int64_t count = count_of(name, tensor.shape);
    blocks += count / static_cast<int64_t>(learn::kDeltaBlock);
    BitReader::require(blocks <= in.bits_left());
    tensor.values.resize(count);
  }
  return tensors;
}

bool same_layout(const NamedTensors& one, const NamedTensors& other) {
  return std::ranges::equal(
      one, other, [](auto& a, auto& b) { return a.first == b.first && a.second.shape == b.second.shape; });
}

void check_finite(const std::string& name, std::span<const float> old, std::span<const float> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i] - old[i]))
      fail_usage("tensor {} has {} at index {}, which only the lossless mode can hold", name, values[i], i);
  }
}

}  // namespace

DeltaCoder::DeltaCoder(DeltaOptions options) : options_(options) {
  for (const int bits : {options.bits, options.full_bits}) {
    if (bits < 2 || bits > 16) fail_usage("DeltaOptions: bits must be from 2 to 16, not {}", bits);
  }
  if (!(options.share > 0 && options.share <= 1))
    fail_usage("DeltaOptions: share must be above 0 and at most 1, not {}", options.share);
  if (options.full_every < 1) fail_usage("DeltaOptions: full_every must be at least 1");
}

std::string DeltaCoder::encode(const NamedTensors& tensors) {
  const bool full = frames_ == 0 || frames_ >= options_.full_every || !same_layout(tensors, reconstruction_);
  DeltaHead head{.mode = full && options_.mode == Mode::sparse ? Mode::lossless : options_.mode};
  if (!full) head = {options_.mode, static_cast<uint32_t>(frames_), checksum_};
  BitWriter out;
  write_head(out, head);
  if (full) write_layout(out, tensors);
  for (const auto& [name, tensor] : tensors) {
    const std::vector<float>& values = tensor.values;
    if (const int64_t count = count_of(name, tensor.shape); count != std::ssize(values))
      fail_usage("tensor {} has {} values, but its shape has {}", name, values.size(), count);
    const std::vector<float> zeros(full ? values.size() : 0);
    const std::vector<float>& old = full ? zeros : reconstruction_.at(name).values;
    if (options_.mode != Mode::lossless) check_finite(name, old, values);
    if (head.mode == Mode::lossless) write_lossless(out, old, values);
    if (head.mode == Mode::quantised)
      write_quantised(out, old, values, full ? options_.full_bits : options_.bits);
    if (head.mode == Mode::sparse) write_sparse(out, old, values, options_.share);
  }
  std::string frame = std::move(out).finish();
  frame += text_of(checksum_of_frame(frame));
  // The only reconstruction is the decoder's, so the two ends cannot drift apart.
  decode(frame);
  return frame;
}

const NamedTensors& DeltaCoder::decode(std::string_view frame) {
  const std::string_view body = frame.substr(0, frame.size() - std::min(frame.size(), sizeof(Checksum)));
  BitReader in(body);
  const DeltaHead head = read_head(in);
  BitReader::require(frame.substr(body.size()) == text_of(checksum_of_frame(body)));
  if (head.place > 0 && (head.place != frames_ || head.follows != checksum_))
    fail("the frame is a difference from other tensors; decode its series in order, from a full copy");
  NamedTensors next = head.place == 0 ? read_layout(in) : reconstruction_;
  for (auto& [name, tensor] : next) {
    if (head.mode == Mode::lossless) read_lossless(in, tensor.values);
    if (head.mode == Mode::quantised) read_quantised(in, tensor.values);
    if (head.mode == Mode::sparse) read_sparse(in, tensor.values);
  }
  checksum_ = checksum_of_tensors(next);
  reconstruction_ = std::move(next);
  frames_ = int64_t{head.place} + 1;
  return reconstruction_;
}

bool DeltaCoder::is_full(std::string_view frame) {
  BitReader in(frame);
  return read_head(in).place == 0;
}

}  // namespace isotone
