#include "learn/control.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/arithmetic.h"
#include "learn/answers.h"
#include "learn/draws.h"

namespace isotone::learn {
namespace {

constexpr int kDeals = 49'999;
constexpr size_t kMostExamples = 32;
constexpr size_t kMostLosses = 128;  // a group of n costs n * n
constexpr int kManyExamples = 20;

// Empty if an answer is too long for one of the other questions.
LossTable score_group(std::span<const Example> group, const Scorer& scorer) {
  std::vector<Example> pairs;
  std::map<std::string, size_t> places;  // labels repeat, and are scored once
  std::vector<size_t> cells;
  for (const Example& question : group) {
    for (const Example& answer : group) {
      Example pair = with_answer(question, answer_of(answer));
      if (!scorer.fits(pair)) return {};
      const auto [place, is_new] = places.try_emplace(example_json(pair), pairs.size());
      if (is_new) pairs.push_back(std::move(pair));
      cells.push_back(place->second);
    }
  }
  const std::vector<Loss> losses = scorer.losses(pairs);
  LossTable table(group.size());
  for (size_t cell = 0; cell < cells.size(); ++cell)
    table[cell / group.size()].push_back(losses[cells[cell]].total);
  return table;
}

}  // namespace

Control permutation_test(std::span<const LossTable> groups) {
  Control control;
  std::vector<std::vector<size_t>> deals;
  for (const LossTable& table : groups) {
    control.examples += static_cast<int>(table.size());
    std::vector<size_t>& deal = deals.emplace_back(table.size());
    std::iota(deal.begin(), deal.end(), 0);
    for (const std::vector<double>& row : table)
      control.shuffled_loss += std::accumulate(row.begin(), row.end(), 0.0) / static_cast<double>(row.size());
  }
  if (control.examples == 0) return control;
  const auto total = [&] {
    double sum = 0;
    for (size_t group = 0; group < groups.size(); ++group) {
      for (size_t row = 0; row < deals[group].size(); ++row) sum += groups[group][row][deals[group][row]];
    }
    return sum;
  };
  const double own = total();
  constexpr double kRounding = 1e-6;
  Draws draws;
  int as_good = 1;  // the true deal counts too
  for (int turn = 0; turn < kDeals; ++turn) {
    for (std::vector<size_t>& deal : deals) shuffle(deal, draws);
    as_good += total() > own + kRounding ? 0 : 1;
  }
  control.chance = as_good / (kDeals + 1.0);
  control.own_loss = own / control.examples;
  control.shuffled_loss /= control.examples;
  return control;
}

double allowed_chance(const Control& control) { return control.examples < kManyExamples ? 0.01 : 0.001; }

std::optional<Control> run_control(std::vector<Example> held_out, const Scorer& scorer) {
  std::erase_if(held_out, [](const Example& example) { return !has_question(example); });
  if (held_out.empty()) return std::nullopt;
  // Examples may have come sorted by their answers.
  Draws draws;
  shuffle(held_out, draws);
  const size_t count = std::min(held_out.size(), kMostExamples);
  const size_t groups = divide_up(count * count, kMostLosses);
  std::vector<LossTable> tables;
  for (size_t group = 0; group < groups; ++group) {
    const size_t first = count * group / groups;
    tables.push_back(score_group({held_out.data() + first, count * (group + 1) / groups - first}, scorer));
  }
  return permutation_test(tables);
}

}  // namespace isotone::learn
