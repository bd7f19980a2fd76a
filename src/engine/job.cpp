#include "engine/job.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sampling/diagnostics.h"

namespace isotone {
namespace {

Diagnostics diagnose(std::span<const float> row, int top, double log_total) {
  const sampling::LogitRange range = sampling::measure_range(row);
  Diagnostics result{.min_logit = range.minimum,
                     .max_logit = range.maximum,
                     .nans = range.nans,
                     .infinities = range.infinities};
  for (const int32_t id : sampling::top_ids(row, top)) {
    result.top.push_back(
        {.id = id, .logit = row[id], .probability = static_cast<float>(std::exp(row[id] - log_total))});
  }
  return result;
}

}  // namespace

void Job::sample(std::span<float> row, sampling::Sampler& sampler) {
  const sampling::Pick pick = sampler.pick(row, request.rule, sequence.tokens, generated);
  NewToken token{.id = pick.id, .saw_nan = pick.saw_nan};
  if (request.logprobs || request.top > 0) {
    const double log_total = sampling::log_total(row);
    token.logprob = static_cast<float>(row[pick.id] - log_total);
    if (request.top > 0) token.diagnostics = diagnose(row, request.top, log_total);
  }
  accept(std::move(token));
}

void Job::accept(NewToken token) {
  const std::vector<int32_t>& stops = request.stop_ids;
  token.is_stop = std::find(stops.begin(), stops.end(), token.id) != stops.end();
  sequence.tokens.push_back(token.id);
  ++generated;
  done = done || token.is_stop || generated == request.max_tokens;
  unread.push_back(std::move(token));
}

void Job::fail(std::exception_ptr cause) {
  error = std::move(cause);
  done = true;
  sequence.rewind(0);
}

}  // namespace isotone
