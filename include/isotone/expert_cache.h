// The experts that a mixture-of-experts model keeps in memory. Nothing done here changes a reply's bits.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "isotone/model.h"

#pragma GCC visibility push(default)
namespace isotone {

struct ExpertId {
  int layer = 0;  // among the layers that have experts, from 0
  int expert = 0;

  bool operator==(const ExpertId&) const = default;
};

// A handle on a model's one cache, which keeps the model alive. Every method is safe from many threads, and
// those that change the cache wait for the running step to end. An expert that does not exist is an Error.
class ExpertCache {
 public:
  // Keeps an expert resident until its last copy is gone.
  class Lease {
   private:
    friend class ExpertCache;
    explicit Lease(std::shared_ptr<const void> hold) : hold_(std::move(hold)) {}

    std::shared_ptr<const void> hold_;
  };

  // Throws if the model has no experts.
  explicit ExpertCache(Model model);

  // False if the model was loaded with all its experts resident. Then none is ever absent, steps count no
  // hits, and resize() and clear() throw.
  bool loads_on_demand() const;
  // How many experts each layer has.
  std::vector<int> layers() const;
  ExpertCacheStats stats() const;
  // In order of layer, and then of expert.
  std::vector<ExpertId> residents() const;
  // Counts no hit or miss.
  bool contains(ExpertId id) const;

  // Counts a hit, and gives a lease, or counts a miss. Like pin(), it throws if a step would have no room.
  std::optional<Lease> look_up(ExpertId id) const;
  // Loads an expert now. It ranks as if every recent token had chosen it.
  void insert(ExpertId id) const;
  // The same for as many as fit, from the first, without waiting for them.
  void prefetch(const std::vector<ExpertId>& ids) const;
  // Loads them all and keeps them until unpin(), or throws and pins none.
  void pin(const std::vector<ExpertId>& ids) const;
  void unpin(const std::vector<ExpertId>& ids) const;

  // Gives memory back, or takes it again, up to the size at loading. Throws, changing nothing, if the
  // pins, the leases and a step need more.
  void resize(int64_t bytes) const;
  // Removes all but the pinned and leased, and gives their memory back.
  void clear() const;

 private:
  Model model_;
};

}  // namespace isotone
#pragma GCC visibility pop
