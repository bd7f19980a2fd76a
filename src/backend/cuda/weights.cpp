#include "backend/cuda/weights.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace isotone::cuda {

WeightStore::WeightStore(Device& device, const Program& program, const ExecutorOptions& options,
                         const GpuOptions& gpu_options)
    : device_(device),
      program_(program),
      placement_(options.placement),
      kinds_(classify_weights(program)),
      memory_(device, "the weights"),
      host_(device),
      loader_(device, program, options.threads),
      streamer_(device, loader_),
      gatherer_(device, loader_) {
  if (placement_.matrix_bytes != Placement::kAll) {
    const int64_t all = std::max<int64_t>(cuda_footprint(program, options, gpu_options).matrices, 1);
    resident_share_ = static_cast<double>(placement_.matrix_bytes) / static_cast<double>(all);
  }
  if (placement_.expert_bytes == Placement::kAll) return;
  std::vector<CachedLayer> layers = list_cached_layers(program, options, gpu_options);
  if (!layers.empty())
    experts_ = std::make_unique<ExpertCache>(device, loader_, program, std::move(layers), placement_);
}

// Pinned memory goes first to what every step reads, then to the experts, and last to the embeddings.
void WeightStore::allocate() {
  const Tally wanted = std::exchange(tally_, {});
  memory_.reserve(wanted.device);
  streamer_.reserve(slot_bytes_);
  const int64_t left = placement_.host_bytes - wanted.pinned;
  pins_tables_ = left - (experts_ ? experts_->all_bytes() : 0) >= wanted.tables;
  next_pinned_ = host_.allocate(wanted.pinned + (pins_tables_ ? wanted.tables : 0), loader_.pool());
  if (experts_) experts_->load(left);
  resident_.clear();
  homes_.clear();
  copies_ = true;
}

void WeightStore::finish() {
  loader_.end_of_loading(placement_.direct_reads);
  resident_.clear();
  homes_.clear();
}

uint8_t* WeightStore::take(int64_t bytes) {
  const int64_t offset = std::exchange(tally_.device, tally_.device + round_up(bytes, kWeightAlignment));
  return copies_ ? memory_.data<uint8_t>() + offset : nullptr;
}

// The resident matrices are spread evenly through the layers, so that each copy has work to overlap.
bool WeightStore::stays(WeightId weight, int64_t bytes) {
  if (kinds_[weight] == WeightKind::head) return placement_.head_resident;
  if (kinds_[weight] == WeightKind::embedding) return placement_.embedding_resident;
  if (kinds_[weight] != WeightKind::matrix) return true;
  tally_.matrices += bytes;
  const double room = resident_share_ * static_cast<double>(tally_.matrices);
  if (static_cast<double>(tally_.resident_matrices + bytes) > room) return false;
  tally_.resident_matrices += bytes;
  return true;
}

// Decides where a matrix lives and loads it there, on first use.
const Home& WeightStore::find_home(const Key& key) {
  if (const auto found = homes_.find(key); found != homes_.end()) return found->second;
  const auto [weight, odd_rows, is_packed] = key;
  Home home{.source = MatrixSource::of(program_, weight, odd_rows)};
  const MatrixForm form = home.source.form(is_packed);
  home.pinned.form = form;
  if (stays(weight, form.bytes())) {
    const PlacedMatrix& matrix = resident_[key] = PlacedMatrix::at(form, take(form.bytes()));
    if (copies_) loader_.add(home.source, matrix);
    return homes_[key] = home;
  }
  const bool is_table = kinds_[weight] == WeightKind::embedding;
  const bool pins = is_table ? pins_tables_ : form.bytes() <= placement_.host_bytes - tally_.pinned;
  if (is_table || pins) (is_table ? tally_.tables : tally_.pinned) += form.bytes();
  if (copies_ && pins) {
    home.pinned = PlacedMatrix::at(form, std::exchange(next_pinned_, next_pinned_ + form.bytes()));
    loader_.add(home.source, home.pinned, Loader::Target::pinned);
  }
  return homes_[key] = home;
}

PlacedMatrix WeightStore::place(WeightId weight, WeightId odd_rows, bool is_packed) {
  const Key key{weight, odd_rows, is_packed};
  const Home& home = find_home(key);
  if (const auto found = resident_.find(key); found != resident_.end()) return found->second;
  const MatrixForm& form = home.pinned.form;
  if (is_head(weight)) return {.form = form};
  const int64_t offset = std::exchange(tally_.stage, tally_.stage + form.bytes());
  stage_.push_back({home, PlacedMatrix::at(form, copies_ ? streamer_.slot(tally_.slot) + offset : nullptr)});
  return stage_.back().to;
}

Transfer WeightStore::end_stage() {
  if (stage_.empty()) return {};
  slot_bytes_ = std::max(slot_bytes_, std::exchange(tally_.stage, 0));
  return {.slot = std::exchange(tally_.slot, tally_.slot ^ 1), .parts = std::exchange(stage_, {})};
}

ChunkedHead WeightStore::chunks(WeightId weight, bool is_packed) {
  if (!is_head(weight) || placement_.head_resident) return {};
  const Home& home = find_home({weight, kNone, is_packed});
  const MatrixForm& form = home.pinned.form;
  const int64_t rows = head_chunk_rows(form, placement_);
  ChunkedHead head{.streamer = &streamer_};
  for (int64_t first = 0; first < form.rows; first += rows) {
    const Home chunk = home.slice_rows(first, std::min(rows, form.rows - first));
    tally_.stage = chunk.pinned.form.bytes();
    stage_.push_back({chunk, PlacedMatrix::at(chunk.pinned.form, streamer_.slot(tally_.slot))});
    head.chunks.push_back(end_stage());
  }
  return head;
}

PlacedMatrix WeightStore::table(WeightId weight, bool is_packed) {
  const Key key{weight, kNone, is_packed};
  const Home& home = find_home(key);
  if (const auto found = resident_.find(key); found != resident_.end()) return found->second;
  if (copies_ && !home.is_pinned()) gathers_ = true;
  return home.pinned;
}

PlacedMatrix WeightStore::stack(std::span<const WeightId> weights, std::span<const WeightId> odd_rows,
                                bool is_packed) {
  const auto source = [&](size_t i) {
    return MatrixSource::of(program_, weights[i], odd_rows.empty() ? kNone : odd_rows[i]);
  };
  const MatrixForm form = source(0).form(is_packed);
  const MatrixForm stacked = form.with_rows(form.padded_rows() * std::ssize(weights));
  const PlacedMatrix all = PlacedMatrix::at(stacked, take(stacked.bytes()));
  for (int64_t i = 0; copies_ && i < std::ssize(weights); ++i)
    loader_.add(source(i), all.slice_rows(i * form.padded_rows(), form.rows));
  return is_packed ? all.slice_rows(0, form.rows) : all;
}

const float* WeightStore::vector(WeightId weight) {
  return weight == kNone ? nullptr : reinterpret_cast<const float*>(stored(weight).data);
}

const float* WeightStore::vector(std::span<const float> values) {
  uint8_t* data = take(static_cast<int64_t>(values.size_bytes()));
  if (copies_)
    check(
        cudaMemcpyAsync(data, values.data(), values.size_bytes(), cudaMemcpyHostToDevice, device_.stream()));
  return reinterpret_cast<const float*>(data);
}

}  // namespace isotone::cuda
