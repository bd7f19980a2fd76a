#include "backend/reference/kv_cache.h"

#include <algorithm>
#include <cmath>

#include "program/kv_codec.h"
#include "program/kv_layout.h"
#include "tensor/half.h"

namespace isotone::reference {
namespace {

using Kind = KvStore::Kind;

void round_to_f16(std::span<float> floats, int layer) {
  for (float& x : floats) {
    if (std::abs(x) >= kF16Overflow) fail_cache_overflow(layer);
    x = f16_to_f32(f32_to_f16(x));
  }
}

Row decode_codes(const uint8_t* codes, int count, int bits, float scale) {
  Row row(count);
  for (int i = 0; i < count; ++i) row[i] = (static_cast<float>(codes[i]) - middle_code(bits)) * scale;
  return row;
}

void unspread(Row row, std::span<float> head) {
  hadamard(row);
  std::copy_n(row.begin(), head.size(), head.begin());
}

void decode_head(const CodedHead& coded, int bits, const HeadBasis* basis, std::span<float> key,
                 std::span<float> value) {
  const int dim = coded_dim(static_cast<int>(key.size()));
  unspread(decode_codes(coded.key_codes, dim, bits, coded.key_scale), key);
  Row values = decode_codes(coded.value_codes, dim, bits, coded.value_scale);
  if (basis != nullptr) {
    Row turned(dim);
    for (int i = 0; i < dim; ++i) {
      turned[i] = f16_to_f32(basis->row[i]);
      values[i] += f16_to_f32(basis->row[dim + i]);
    }
    basis->turn.apply(turned.data(), 1);
    for (size_t i = 0; i < key.size(); ++i) key[i] += turned[i];
  }
  unspread(values, value);
}

}  // namespace

KvCache::KvCache(const Program& program, const ExecutorOptions& options)
    : layers_(program.cache_layers), options_(options) {
  for (int layer = 0; layer < std::ssize(layers_); ++layer)
    key_rotaries_.push_back(key_rotary(program, layer));
}

void KvCache::store(int layer, const StepSequence& sequence, int position, int32_t token,
                    const CacheEntry& entry) {
  const Kind kind = storage_of(layers_[layer], options_.kv_store, options_.window_blocks > 0).kind;
  if (kind != Kind::floats) store_coded(layer, sequence, position, token, entry);
  if (kind != Kind::floats && kind != Kind::tiered) return;
  CacheEntry rounded = entry;
  const size_t head_dim = layers_[layer].head_dim;
  for (Row* row : {&rounded.keys, &rounded.values}) {
    if (kind == Kind::floats && options_.kv_type == DType::f16) round_to_f16(*row, layer);
    for (size_t first = 0; kind == Kind::tiered && first < row->size(); first += head_dim) {
      const std::span<float> head = std::span(*row).subspan(first, head_dim);
      Row hot(coded_dim(layers_[layer].head_dim));
      spread(head, hot.data());
      round_to_f16(hot, layer);
      unspread(hot, head);
    }
  }
  slot(kind == Kind::tiered ? CachePart::window_block : part_of(layer), layer, sequence, position).entry =
      rounded;
}

void KvCache::store_coded(int layer, const StepSequence& sequence, int position, int32_t token,
                          CacheEntry entry) {
  const size_t head_dim = layers_[layer].head_dim;
  const size_t dim = coded_dim(layers_[layer].head_dim);
  const Rotary rotary = key_rotaries_[layer].value_or(Rotary());
  Row cosines(rotary.frequencies.size());
  Row sines(rotary.frequencies.size());
  rotary.factors(position, cosines.data(), sines.data());
  HeadBasis basis{.turn = {.cosines = cosines.data(),
                           .sines = sines.data(),
                           .pairs = static_cast<int>(cosines.size()),
                           .adjacent = rotary.pairing == Rotary::Pairing::adjacent}};
  const HeadBasis* used = options_.kv_store.kind == Kind::basis ? &basis : nullptr;
  if (used != nullptr) {
    slot(CachePart::block, layer, sequence, position).token = token;
    int first = 0;
    while (slot(CachePart::block, layer, sequence, first).token != token) ++first;
    std::vector<uint16_t>& rows = slot(CachePart::block, layer, sequence, first).basis;
    rows.resize(basis_size(CachePart::block, layer));
    basis.row = rows.data();
    basis.is_first = first == position;
  }
  Row scratch(coding_scratch_floats(layers_[layer].head_dim));
  for (size_t first = 0; first < entry.keys.size(); first += head_dim) {
    const std::span<float> key = std::span(entry.keys).subspan(first, head_dim);
    const std::span<float> value = std::span(entry.values).subspan(first, head_dim);
    const CodedHead coded = encode_head(key, value, options_.kv_store.bits, used, scratch.data());
    if (coded.overflows) fail_cache_overflow(layer);
    decode_head(coded, options_.kv_store.bits, used, key, value);
    if (used != nullptr) basis.row += 2 * dim;
  }
  slot(part_of(layer), layer, sequence, position).entry = std::move(entry);
}

const CacheEntry& KvCache::read(int layer, const StepSequence& sequence, int position, int reader) {
  const KvStore& store = options_.kv_store;
  const bool hot = store.kind == Kind::tiered &&
                   reader / kBlockPositions - position / kBlockPositions <= store.hot_blocks();
  return slot(hot ? CachePart::window_block : part_of(layer), layer, sequence, position).entry;
}

void KvCache::read_range(int layer, const StepSequence& range, std::span<float> keys,
                         std::span<float> values) {
  for (int row = 0; row < range.rows; ++row) {
    const CacheEntry& entry = read(layer, range, range.first_position + row, range.first_position + row);
    std::copy(entry.keys.begin(), entry.keys.end(), &keys[row * entry.keys.size()]);
    std::copy(entry.values.begin(), entry.values.end(), &values[row * entry.values.size()]);
  }
}

int64_t KvCache::block_bytes(CachePart part) const {
  int64_t bytes = 0;
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    bytes += byte_size(DType::f32, 2 * width_in(part, layer));
    if (basis_size(part, layer) > 0)
      bytes += byte_size(DType::f16, basis_size(part, layer)) + int64_t{sizeof(Slot::token)};
  }
  return bytes * kBlockPositions;
}

std::vector<std::span<std::byte>> KvCache::pieces_of(CachePart part, int32_t index) {
  std::vector<std::span<std::byte>> pieces;
  const auto add = [&](auto& elements, int64_t count) {
    elements.resize(count);
    pieces.push_back(std::as_writable_bytes(std::span(elements)));
  };
  std::vector<Slot>& block = blocks_[{part, index}];
  block.resize(layers_.size() * kBlockPositions);
  for (int at = 0; at < std::ssize(block); ++at) {
    const int layer = at / kBlockPositions;
    add(block[at].entry.keys, width_in(part, layer));
    add(block[at].entry.values, width_in(part, layer));
    add(block[at].basis, basis_size(part, layer));
    if (!block[at].basis.empty()) pieces.push_back(std::as_writable_bytes(std::span(&block[at].token, 1)));
  }
  return pieces;
}

KvCache::Slot& KvCache::slot(CachePart part, int layer, const StepSequence& sequence, int position) {
  const auto table = part == CachePart::block ? sequence.blocks : sequence.window_blocks;
  std::vector<Slot>& block = blocks_[{part, table[position / kBlockPositions]}];
  block.resize(layers_.size() * kBlockPositions);
  return block[layer * kBlockPositions + position % kBlockPositions];
}

CachePart KvCache::part_of(int layer) const {
  const LayerStorage storage = storage_of(layers_[layer], options_.kv_store, options_.window_blocks > 0);
  return storage.in_window_pool ? CachePart::window_block : CachePart::block;
}

int64_t KvCache::width_in(CachePart part, int layer) const {
  const bool present =
      part == part_of(layer) || (part == CachePart::window_block && options_.kv_store.kind == Kind::tiered);
  return present ? int64_t{layers_[layer].kv_heads} * layers_[layer].head_dim : 0;
}

int64_t KvCache::basis_size(CachePart part, int layer) const {
  const bool present = part == CachePart::block && options_.kv_store.kind == Kind::basis;
  return present ? int64_t{2} * layers_[layer].kv_heads * coded_dim(layers_[layer].head_dim) : 0;
}

}  // namespace isotone::reference
