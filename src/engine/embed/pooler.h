// Runs whole texts through a model without a head, and pools each one's hidden states.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "config/settings.h"
#include "engine/memory/account.h"
#include "engine/memory/cache_budget.h"
#include "engine/warn.h"
#include "isotone/embedder.h"
#include "model/embedding_settings.h"
#include "program/executor.h"
#include "text/tokenizer.h"

namespace isotone {

struct PooledText {
  SegmentedIds tokens;   // at least one and at most the context, all known to the model
  int first_pooled = 0;  // the tokens before it take no part in pooling; less than their number
};

Capacity pooled_capacity(const Program& program, int context, const Settings& settings);

// Used from one thread at a time. Nothing is kept from one text to the next.
class Pooler {
 public:
  // `earlier_peak` is as in Capacity.
  Pooler(Program program, int context, int64_t earlier_peak, const Settings& settings, const Warn& warn);

  // The one asked for, or less if that was a default and memory is short.
  int context() const { return context_; }

  // The results of the first texts: as many as share a step, and at least one.
  std::vector<std::vector<float>> run_first(std::span<const PooledText> texts, Pooling pooling);

 private:
  // How many of the texts run together: at least one.
  size_t count_group(std::span<const PooledText> texts) const;
  // Runs positions [first, end) of each text, and adds the rows that it pools to its sums.
  void run_step(std::span<const PooledText> group, int first, int end, Pooling pooling,
                std::span<std::vector<double>> sums);

  int width_;
  int context_ = 0;
  int chunk_ = 0;
  int max_rows_ = 0;  // a model that looks ahead takes a whole text in one step, whatever the chunk
  size_t max_texts_;
  std::vector<int32_t> blocks_;  // 0, 1, 2, ...
  std::unique_ptr<Executor> executor_;
  std::shared_ptr<MemoryAccount> account_;
};

}  // namespace isotone
