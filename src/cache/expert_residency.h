// Which experts a cache of so many bytes holds, and which one leaves next. It knows sizes and no memory.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

namespace isotone {

struct ExpertCacheStats;

// `layer` counts the program's Experts operations.
struct ExpertKey {
  int layer = 0;
  int expert = 0;

  auto operator<=>(const ExpertKey&) const = default;
};

struct ExpertLayer {
  int experts = 0;
  int64_t expert_bytes = 0;  // that each takes in the cache
};

// Used from one thread at a time. Every key must exist.
class ExpertResidency {
 public:
  // frequency: the expert that the fewest recent tokens chose leaves first. lru: the one longest unused.
  enum class Policy { frequency, lru };
  // Under the frequency policy, `if_worthy` declines an expert that scores under those it would evict.
  enum class Admit { always, if_worthy };

  ExpertResidency(const std::vector<ExpertLayer>& layers, int64_t allowed_bytes, Policy policy);

  bool exists(ExpertKey key) const;
  int layers() const { return static_cast<int>(layers_.size()); }
  ExpertLayer layer(int index) const;

  // Says that so many more tokens pass through a layer, before their look-ups. Each layer's scores decay
  // by its own clock, so that the layers still to come in a step do not look stale.
  void advance(int layer, int tokens);
  // Counts one hit or one miss, for an expert that `tokens` of those chose.
  bool look_up(ExpertKey key, int tokens = 1);
  // The same as a miss, for one that is resident only because this step fetched it ahead.
  void count_miss(ExpertKey key, int tokens);
  // Counts nothing.
  bool contains(ExpertKey key) const { return entry(key).resident; }
  // Ranks an expert as if every recent token had chosen it.
  void favour(ExpertKey key);

  // Makes room, and appends those that left to `evicted`. False, with nothing changed, if it is declined or
  // the leased and pinned leave no room. Inserting a resident again takes no more room.
  bool insert(ExpertKey key, std::vector<ExpertKey>& evicted, Admit admit = Admit::always);
  // As for an expert that failed to load. False if it is leased or pinned.
  bool erase(ExpertKey key);

  // A resident stays while it has any lease, or is pinned.
  void lease(ExpertKey key);
  void release(ExpertKey key);
  void set_pinned(ExpertKey key, bool pinned);
  bool is_pinned(ExpertKey key) const { return entry(key).pinned; }
  bool is_protected(ExpertKey key) const { return entry(key).is_protected(); }

  // False, with nothing changed, if the leased and pinned take more.
  bool resize(int64_t allowed_bytes, std::vector<ExpertKey>& evicted);
  // Removes all but the leased and pinned, and forgets the scores. These count as no evictions.
  void clear(std::vector<ExpertKey>& removed);

  int64_t allowed_bytes() const { return allowed_bytes_; }
  int64_t used_bytes() const { return used_bytes_; }
  int64_t protected_bytes() const { return protected_bytes_; }
  // In order of layer, and then of expert.
  std::vector<ExpertKey> residents() const;
  ExpertCacheStats stats() const;

 private:
  using Score = std::array<float, 2>;  // by how fast it fades
  struct Rank {
    Score parts{};  // always 0 under lru
    int64_t last_use = 0;

    float score() const { return parts[0] + parts[1]; }
    bool operator<(const Rank& other) const {
      return score() != other.score() ? score() < other.score() : last_use < other.last_use;
    }
  };
  struct Entry {
    Rank rank;
    int leases = 0;
    bool pinned = false;
    bool resident = false;

    bool is_protected() const { return pinned || leases > 0; }
  };
  struct Layer {
    int64_t expert_bytes = 0;
    std::vector<Entry> entries;
    Score token_score{1, 1};     // what each token of the latest advance() adds
    std::optional<int> weakest;  // that may leave, or -1; unset once an entry changes
  };

  const Entry& entry(ExpertKey key) const { return layers_[key.layer].entries[key.expert]; }
  Entry& change(ExpertKey key);
  void use(ExpertKey key, int tokens);
  void protect(ExpertKey key, int leases, bool pinned);
  void set_resident(ExpertKey key, bool resident);
  // Some resident must be unprotected.
  ExpertKey find_weakest();
  void evict_down_to(int64_t bytes, std::vector<ExpertKey>& evicted);

  Policy policy_;
  std::vector<Layer> layers_;
  int64_t allowed_bytes_;
  int64_t used_bytes_ = 0;
  int64_t protected_bytes_ = 0;
  int64_t clock_ = 0;
  int64_t hits_ = 0;
  int64_t misses_ = 0;
  int64_t evictions_ = 0;
};

}  // namespace isotone
