// The model's weights, where the Placement puts them. Those that stay on the card share one allocation.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "backend/cuda/expert_cache.h"
#include "backend/cuda/gatherer.h"
#include "backend/cuda/streamer.h"

namespace isotone::cuda {

// Until allocate() is called it only adds up sizes, and the addresses that it gives are null.
class WeightStore {
 public:
  WeightStore(Device& device, const Program& program, const ExecutorOptions& options,
              const GpuOptions& gpu_options);

  // Makes room for all that was asked for so far. Asking for it again then copies it.
  void allocate();
  // Waits for the copies, and frees what they needed.
  void finish();

  // A matrix that is streamed has these addresses only while its stage runs.
  StoredMatrix stored(WeightId weight) { return place(weight, kNone, /*is_packed=*/false).stored(); }
  // With `odd_rows`, the rows of the two alternate.
  PackedMatrix packed(WeightId weight, WeightId odd_rows = kNone) {
    return place(weight, odd_rows, /*is_packed=*/true).packed();
  }
  // Matrices of one shape and type, one after another. Packed, each is filled up to whole bands, and its
  // rows alternate with those of its match in `odd_rows`, unless that is empty, and the form is that of one.
  PlacedMatrix stack(std::span<const WeightId> weights, std::span<const WeightId> odd_rows, bool is_packed);
  // An embedding, which kernels read on the card or in pinned memory. Its addresses are null if its rows must
  // be gathered from the file.
  PlacedMatrix table(WeightId weight, bool is_packed);
  // Null for kNone.
  const float* vector(WeightId weight);
  const float* vector(std::span<const float> values);

  bool is_head(WeightId weight) const { return kinds_[weight] == WeightKind::head; }
  // For a head that is not resident, what replaces its addresses. It has no chunks for any other weight.
  ChunkedHead chunks(WeightId weight, bool is_packed);
  // What must be streamed for the matrices asked for since the last call.
  Transfer end_stage();

  Streamer& streamer() { return streamer_; }
  Gatherer& gatherer() { return gatherer_; }
  // Null if every expert is resident.
  ExpertCache* expert_cache() const { return experts_.get(); }
  // Whether the host takes part in a step, which can then be no graph, and have no step queued behind it.
  bool needs_host() const { return experts_ || slot_bytes_ > 0 || gathers_; }

 private:
  using Key = std::tuple<WeightId, WeightId, bool>;

  // What one pass over the program has asked for, in bytes.
  struct Tally {
    int64_t device = 0;
    int64_t pinned = 0;
    int64_t tables = 0;  // embeddings that are not resident
    int64_t matrices = 0;
    int64_t resident_matrices = 0;
    int64_t stage = 0;
    int slot = 0;
  };

  PlacedMatrix place(WeightId weight, WeightId odd_rows, bool is_packed);
  bool stays(WeightId weight, int64_t bytes);
  const Home& find_home(const Key& key);
  uint8_t* take(int64_t bytes);

  Device& device_;
  const Program& program_;
  Placement placement_;
  std::vector<WeightKind> kinds_;
  double resident_share_ = 1;  // of the matrices
  Buffer memory_;
  PinnedPages host_;
  Loader loader_;
  Streamer streamer_;
  Gatherer gatherer_;
  std::unique_ptr<ExpertCache> experts_;
  Tally tally_;
  bool copies_ = false;
  bool pins_tables_ = false;
  bool gathers_ = false;
  int64_t slot_bytes_ = 0;
  uint8_t* next_pinned_ = nullptr;
  std::map<Key, PlacedMatrix> resident_;
  std::map<Key, Home> homes_;
  std::vector<Transfer::Part> stage_;
};

}  // namespace isotone::cuda
