#include "backend/cpu/kv_cache.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "program/kv_layout.h"
#include "tensor/codec.h"

namespace isotone::cpu {
namespace {

int64_t bytes_of(const HeadCache& shape) {
  const int64_t elements = int64_t{kBlockPositions} * (shape.head_dim + shape.padded_dim);
  if (shape.bits == 0) return byte_size(shape.f32 ? DType::f32 : DType::f16, elements);
  return elements * shape.bits / 8 + byte_size(DType::f32, int64_t{2} * kBlockPositions);
}

}  // namespace

KvCache::KvCache(const Program& program, const ExecutorOptions& options) {
  using Kind = KvStore::Kind;
  for (const CacheLayer& source : program.cache_layers) {
    const LayerStorage storage = storage_of(source, options.kv_store, options.window_blocks > 0);
    const int dim = coded_dim(source.head_dim);
    const HeadCache floats{
        .head_dim = source.head_dim, .padded_dim = dim, .f32 = options.kv_type == DType::f32};
    const HeadCache codes{.head_dim = dim, .padded_dim = dim, .bits = options.kv_store.bits};
    Layer layer{.kind = storage.kind,
                .form = add_form(storage.kind == Kind::floats ? floats : codes, source.kv_heads,
                                 storage.in_window_pool)};
    if (storage.kind == Kind::tiered)
      layer.hot = add_form({.head_dim = dim, .padded_dim = dim}, source.kv_heads, /*windowed=*/true);
    layers_.push_back(layer);
  }
  whole_.allocate(options.cache_blocks);
  windowed_.allocate(options.window_blocks);
  if (options.kv_store.kind == Kind::basis)
    basis_ = std::make_unique<BasisRows>(program, options.cache_blocks);
}

KvCache::Form KvCache::add_form(const HeadCache& shape, int kv_heads, bool windowed) {
  Pool& pool = windowed ? windowed_ : whole_;
  const Form form{
      .shape = shape, .offset = pool.block_bytes, .head_bytes = bytes_of(shape), .windowed = windowed};
  pool.head_bytes = form.head_bytes;
  pool.block_bytes =
      checked_add(pool.block_bytes, checked_multiply(pool.head_bytes, kv_heads, "KV cache"), "KV cache");
  return form;
}

void KvCache::Pool::allocate(int blocks) {
  // With a stride of a power of two, one head's blocks would all compete for the same cache sets.
  if (head_bytes > 0 && block_bytes / head_bytes % 2 == 0) block_bytes += head_bytes;
  memory = Pages(checked_multiply(block_bytes, blocks, "KV cache"), "the KV cache (--context sets its size)");
}

HeadCache KvCache::find(const Form& form, int kv_head) const {
  const Pool& pool = form.windowed ? windowed_ : whole_;
  HeadCache head = form.shape;
  head.base = pool.memory.data() + form.offset + kv_head * form.head_bytes;
  head.block_stride = pool.block_bytes;
  return head;
}

void KvCache::begin(const Step& step) {
  if (basis_ != nullptr) basis_->begin(step);
}

void KvCache::read_range(int layer, const StepSequence& range, std::span<float> keys,
                         std::span<float> values) const {
  const int64_t dim = layers_[layer].form.shape.head_dim;
  const int64_t heads = std::ssize(keys) / dim / std::max(range.rows, 1);
  for (int64_t index = 0; index < range.rows * heads; ++index) {
    const HeadCache cache = head(layer, static_cast<int>(index % heads));
    const int64_t position = range.first_position + index / heads;
    const std::byte* block =
        cache.base + blocks(layer, range)[position / kBlockPositions] * cache.block_stride;
    const DType type = cache.f32 ? DType::f32 : DType::f16;
    const int64_t slot = position % kBlockPositions;
    for (int64_t i = 0; i < dim; ++i)
      decode(type, block + byte_size(type, i * kBlockPositions + slot), keys.subspan(index * dim + i, 1));
    decode(type, block + byte_size(type, dim * kBlockPositions + slot * cache.padded_dim),
           values.subspan(index * dim, dim));
  }
}

void KvCache::copy(CachePart part, int32_t from, int32_t to) {
  std::memmove(pool(part).block(to), pool(part).block(from), pool(part).block_bytes);
  if (has_basis(part)) basis_->copy_block(from, to);
}

int64_t KvCache::saved_bytes(CachePart part) const {
  return pool(part).block_bytes + (has_basis(part) ? basis_->saved_bytes() : 0);
}

void KvCache::save(CachePart part, int32_t index, std::span<std::byte> bytes) {
  std::copy_n(pool(part).block(index), pool(part).block_bytes, bytes.begin());
  if (has_basis(part)) basis_->save(index, bytes.subspan(pool(part).block_bytes));
}

void KvCache::restore(CachePart part, int32_t index, std::span<const std::byte> bytes) {
  std::copy_n(bytes.begin(), pool(part).block_bytes, pool(part).block(index));
  if (has_basis(part)) basis_->restore(index, bytes.subspan(pool(part).block_bytes));
}

int64_t KvCache::part_bytes(CachePart part) const {
  return pool(part).block_bytes + (has_basis(part) ? basis_->most_block_bytes() : 0);
}

}  // namespace isotone::cpu
