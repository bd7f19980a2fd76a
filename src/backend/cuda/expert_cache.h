// The experts that are on the card, when it cannot hold them all. Each takes a slot of one size. The rest
// wait in pinned memory, already in the kernels' form, or beyond Placement::host_bytes in their file.
// An expert that the cache declines passes through one of a few slots kept for that.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "backend/cuda/loader.h"
#include "program/expert_control.h"

namespace isotone::cuda {

// The experts of one Experts operation.
struct CachedLayer {
  const Experts* op = nullptr;
  std::vector<MatrixForm> forms;  // of an expert's matrices, which lie one after another
  int64_t bytes = 0;              // of them all
};

std::vector<CachedLayer> list_cached_layers(const Program& program, const ExecutorOptions& options,
                                            const GpuOptions& gpu_options);

class ExpertCache final : public ExpertControl {
 public:
  ExpertCache(Device& device, Loader& loader, const Program& program, std::vector<CachedLayer> layers,
              const Placement& placement);

  // Copies as many experts to pinned memory as fit in `host_bytes`.
  void load(int64_t host_bytes);
  int64_t all_bytes() const;

  // The addresses from which the shifts of serve() count.
  PlacedMatrix matrix(int layer, int index) const {
    return matrix_at(layer, index, transit_.data<uint8_t>());
  }

  // Whether the experts of so many pairs can all be on the card together, whichever they are.
  bool holds_at_once(int pairs) const { return pairs <= 2 * wave_experts_; }

  // Waits for a step's choices, and calls `launch` for waves of their experts, or `at_once` for all. Each
  // chosen expert is in one wave, and a wave is copied while those before it compute. A failed read throws,
  // and leaves the cache usable.
  void serve(int layer, std::span<const Choice> choices, int rows, bool at_once,
             const std::function<void(ExpertShifts)>& launch);

 private:
  struct Entry {
    uint8_t* pinned = nullptr;
    uint8_t* slot = nullptr;  // a resident has none only after a failure
  };

  void start_load(ExpertKey key) override;
  void finish_load(ExpertKey key) override;
  void drop(ExpertKey key) override;
  void fit(int64_t bytes) override;

  Entry& entry(ExpertKey key) { return entries_[key.layer][key.expert]; }
  PlacedMatrix matrix_at(int layer, int index, uint8_t* base) const;
  void read(ExpertKey key, uint8_t* to, Loader::Target target);
  void fetch(ExpertKey key, uint8_t* to);
  uint8_t* take_slot(ExpertKey key);
  void count_choices(int layer, std::span<const Choice> choices);
  void admit(int layer, int rows);
  void launch_waves(int layer, bool at_once, const std::function<void(ExpertShifts)>& launch);
  void end_leases(int layer);

  Device& device_;
  Loader& loader_;
  const Program& program_;
  std::vector<CachedLayer> layers_;
  std::vector<std::vector<Entry>> entries_;
  int64_t slot_bytes_;
  int wave_experts_ = 0;
  PinnedPages host_;
  Buffer slots_, transit_, shifts_;
  std::vector<uint8_t*> free_slots_;
  PinnedBuffer choices_, wave_shifts_;
  Event arrived_ = make_event();
  std::array<Event, 2> vacated_{make_event(), make_event()};  // each half of the transit slots
  // For the layer in hand.
  std::vector<int> tokens_;  // by expert
  std::vector<int> hits_, misses_, leased_;
  std::vector<ExpertKey> evicted_;
};

}  // namespace isotone::cuda
