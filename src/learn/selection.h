// Which of an adapter's examples the next round trains on and is judged by: integers only.
#pragma once

#include <span>
#include <vector>

#include "cache/checksum.h"
#include "learn/records.h"

namespace isotone::learn {

constexpr int kHoldOneIn = 4;
constexpr int kFewestHeldOut = 5;  // the fewest that have over 100 orders, which the control needs

struct ExampleKey {
  int question = 0;  // different questions are numbered from 0, in order of first arrival
  Checksum content{};
  int previous = -1;  // the latest earlier example with this question
};

// Numbers of examples, ascending. Each question has only its latest answer.
struct Side {
  std::vector<int> training;
  std::vector<int> held_out;
};

struct Selection {
  Side learned;  // by the current version
  Side fresh;
  int end = 0;     // examples from here on wait for a later round
  int needed = 0;  // new questions, before the round may begin
};

// One of every four in a row, so a question never changes sides. Its place varies, lest it follow a
// pattern in the data.
bool is_held_out(int question);

// `learned` are the current version's examples.
Selection select_examples(std::span<const ExampleKey> examples, const Head& head, const Ranges& learned);
// The same without Selection::learned, whose cost grows with all that has been learned.
Selection select_fresh(std::span<const ExampleKey> examples, const Head& head, const Ranges& learned);

}  // namespace isotone::learn
