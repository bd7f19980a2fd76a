// Takes a step through each layer's experts, in waves of those that have arrived, while later ones load.
// An expert is leased from its load to the end of its wave, so a step loads it once, however small the
// cache. An expert that few tokens want ranks low, so its slot is the next to be reused: that is all the
// room that loading takes.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "backend/cpu/expert_slots.h"

namespace isotone::cpu {

class ExpertFeed {
 public:
  using Work = std::function<void(std::span<const int> experts)>;

  struct Job {
    int layer = 0;
    int rows = 0;
    std::span<const int> experts;       // that any row chose, rising
    std::span<const int> first_tokens;  // by expert: the next entry less this one is how many rows chose it
    Work expand;                        // gets each expert once, in any order
    Work contract;                      // gets each after that, in rising order
  };

  // Lasts for a step, and then ends every lease, however far the step came.
  class Step {
   public:
    // `feed` may be null.
    explicit Step(ExpertFeed* feed) : feed_(feed) {}
    ~Step() {
      if (feed_ != nullptr) feed_->end_step();
    }
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;

   private:
    ExpertFeed* feed_;
  };

  ExpertFeed(const Program& program, const Placement& placement);

  ExpertSlots& slots() { return slots_; }

  // Throws if an expert cannot be read.
  void run(const Job& job);

 private:
  struct Wanted {
    ExpertKey key;
    int tokens = 0;
    bool leased = false;
    bool missed = false;
    bool expanded = false;
  };

  void end_step();
  void begin(const Job& job);
  void load_more();
  void load_ahead();
  int window() const;
  int find_wave(int first) const;
  bool expand_arrived(const Job& job, int first, int end, int most);

  ExpertSlots slots_;
  std::vector<ExpertLayer> layers_;
  std::vector<bool> sees_every_token_;  // by layer
  std::vector<Wanted> wanted_;          // of this layer
  int next_ = 0;                        // all before it have been leased
  int misses_ = 0;                      // among the leased
  ExpertKey next_ahead_;                // the next to prefetch; none if its layer is -1
  std::vector<ExpertKey> ahead_;        // prefetched for the next layer, and leased
  std::vector<int> wave_;
};

}  // namespace isotone::cpu
