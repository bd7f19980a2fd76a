#include "grammar/machine.h"

#include <algorithm>
#include <deque>
#include <utility>

namespace isotone::grammar {
namespace {

bool is_usable(const Edge& edge) { return edge.call == nullptr || edge.call->productive; }

}  // namespace

uint32_t Machine::add_state() {
  states.emplace_back();
  return static_cast<uint32_t>(states.size() - 1);
}

void Machine::link(uint32_t from, Edge edge, uint32_t to) {
  edge.target = to;
  states[from].edges.push_back(std::move(edge));
}

uint32_t Machine::extend(uint32_t from, Edge edge) {
  const uint32_t to = add_state();
  link(from, std::move(edge), to);
  return to;
}

void Machine::measure(Budget& budget) {
  struct Arrival {
    uint32_t source;
    uint32_t count;
  };
  std::vector<std::vector<Arrival>> arrivals(states.size());
  for (uint32_t state = 0; state < states.size(); ++state) {
    budget.spend(5 + 5 * states[state].edges.size());
    states[state].ahead = {.least = kUnbounded, .most = 0};
    for (const Edge& edge : states[state].edges) {
      if (is_usable(edge)) arrivals[edge.target].push_back({state, edge.counts ? 1U : 0U});
    }
  }

  states[kEnd].ahead.least = 0;
  for (std::deque<uint32_t> queue = {kEnd}; !queue.empty();) {
    const uint32_t state = queue.front();
    queue.pop_front();
    for (const auto [source, count] : arrivals[state]) {
      if (states[state].ahead.least + count >= states[source].ahead.least) continue;
      states[source].ahead.least = states[state].ahead.least + count;
      queue.insert(count == 0 ? queue.begin() : queue.end(), source);
    }
  }

  // A state's longest way is known once those of all its targets are. The rest reach a loop, and every loop
  // counts.
  std::vector<uint32_t> unknown(states.size());
  for (uint32_t state = 0; state < states.size(); ++state) {
    if (states[state].ahead.least == kUnbounded) continue;
    for (const Arrival& arrival : arrivals[state]) ++unknown[arrival.source];
  }
  for (std::vector<uint32_t> known = {kEnd}; !known.empty();) {
    const uint32_t state = known.back();
    known.pop_back();
    for (const auto [source, count] : arrivals[state]) {
      states[source].ahead.most = std::max(states[source].ahead.most, states[state].ahead.most + count);
      if (--unknown[source] == 0) known.push_back(source);
    }
  }
  for (uint32_t state = 0; state < states.size(); ++state) {
    if (unknown[state] > 0) states[state].ahead.most = kUnbounded;
  }
  productive = counts.least <= counts.most && can_finish(kStart, 0);
}

void Machine::prune() {
  for (State& state : states) {
    std::erase_if(state.edges, [&](const Edge& edge) {
      return !is_usable(edge) || states[edge.target].ahead.least == kUnbounded;
    });
  }
}

}  // namespace isotone::grammar
