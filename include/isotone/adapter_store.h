// A folder of adapters: plain ones that were put there, and learned ones with their examples and
// versions. docs/learning.md describes it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "isotone/adapter.h"

#pragma GCC visibility push(default)
namespace isotone {

// Whether an adapter tells which held-out answer belongs to which question.
struct Control {
  int examples = 0;
  double own_loss = 0;       // nats an example, with its own answer
  double shuffled_loss = 0;  // and with the answers dealt out at random
  double chance = 1;         // the share of random deals that do as well as the true one
};

// What a round of training was judged by. Losses are nats a token, under the stored weights.
struct Evidence {
  enum class Claim {
    nothing,  // it was not published
    style,    // held-out answers became more likely
    answers,  // and they fit their own questions better than others
  };
  Claim claim = Claim::nothing;
  std::string verdict;  // in a sentence
  int trained_examples = 0;
  int held_out_examples = 0;
  double held_out_before = 0;  // under the version that the round began from
  double held_out_after = 0;
  double general_base = 0;  // under the bare model
  double general_after = 0;
  std::optional<Control> control;
  double scale = 1;  // the share of the round's change that was kept, for the sake of general text
  double seconds = 0;
  std::vector<double> curve;  // training loss, at even intervals of the round
};

struct AdapterVersion {
  int number = 0;       // from 1, and never used again
  int parent = 0;       // 0 is the bare model
  int64_t created = 0;  // seconds since 1970
  int64_t bytes = 0;
  int64_t full_bytes = 0;  // of its tensors as f32
  std::string digest;
  Evidence evidence;
};

struct AdapterHistory {
  int current = 0;
  std::vector<AdapterVersion> versions;
  int examples = 0;                 // all that were ever stored
  int set_aside = 0;                // of those, by rolling back
  int needed = 0;                   // new questions, before the next round can begin
  bool style_only = false;          // whether a version may be published without passing the control
  std::optional<Evidence> refused;  // the last round's, if it published nothing
};

struct StoredAdapter {
  std::optional<int> version;      // unset for a plain adapter
  std::optional<Adapter> adapter;  // unset for version 0
};

// Safe from many threads, and beside other processes. Copies share what was loaded. Every failure throws
// isotone::Error. A change is on the disk when its call returns, and happens whole or not at all.
class AdapterStore {
 public:
  // The folder must exist.
  explicit AdapterStore(const std::string& folder);

  // Sorted.
  std::vector<std::string> names() const;
  bool contains(const std::string& name) const;
  // Unset for a plain adapter.
  std::optional<AdapterHistory> history(const std::string& name) const;
  // By default the current version. Files are read again only if they have changed.
  StoredAdapter load(const std::string& name, std::optional<int> version = {}) const;

  // Makes a version current, by default the current one's parent, and returns its number. Examples that
  // it was not made from are set aside, so that they are not learned again.
  int roll_back(const std::string& name, std::optional<int> version = {}) const;
  // Deletes a learned adapter, with its examples and versions.
  void remove(const std::string& name) const;

 private:
  friend class Learner;
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace isotone
#pragma GCC visibility pop
