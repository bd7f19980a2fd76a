#include "engine/job.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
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

void score(NewToken& token, std::span<const float> row, int top) {
  const double log_total = sampling::log_total(row);
  token.logprob = static_cast<float>(row[token.id] - log_total);
  if (top > 0) token.diagnostics = diagnose(row, top, log_total);
}

NewToken sample(Job& job, std::span<float> row, int drafted, sampling::Sampler& sampler) {
  const TokenRequest& request = job.request;
  std::optional<grammar::Matcher>& matcher = job.picker.matcher;
  if (request.grammar && !matcher) matcher.emplace(request.grammar, request.stop_ids);
  const sampling::Pick pick = job.draw(row, job.text_before(drafted), sampler, matcher);
  NewToken token{.id = pick.id, .saw_nan = pick.saw_nan};
  if (matcher) {
    if (!matcher->advance(token.id)) fail("the grammar refused token {}, which its mask allowed", token.id);
    token.ends_grammar = matcher->is_finished();
  }
  if (request.logprobs || request.top > 0) score(token, row, request.top);
  return token;
}

}  // namespace

bool Job::needs_host() const {
  const bool scores = request.score_prompt && generated == 0;
  return wants_logits() || scores || request.top > 0 || request.profile || request.grammar ||
         !request.steering.empty();
}

bool Job::is_stop(int32_t id) const {
  return std::find(request.stop_ids.begin(), request.stop_ids.end(), id) != request.stop_ids.end();
}

sampling::Pick Job::draw(std::span<float> row, std::span<const int32_t> text, sampling::Sampler& sampler,
                         std::optional<grammar::Matcher>& matcher) const {
  sampling::Rule rule = request.rule;
  // A grammar rules out special tokens itself, and may need a padding token that is ordinary text.
  if (matcher) rule.masked_id = -1;
  return sampler.pick(row, rule, text, generated + text.size() - sequence.length(), request.steering,
                      matcher ? matcher->mask() : std::span<const uint64_t>());
}

std::span<const int32_t> Job::text_before(int drafted) const {
  return drafted == 0 ? sequence.tokens : std::span(draft.text).first(draft.known() + drafted);
}

// A draft holds no stop token, and ends before the limit on tokens.
bool Job::draft_goes_on(int picked, const NewToken& last) const {
  return picked <= draft.sent && last.id == draft.ids()[picked - 1] && !last.ends_grammar;
}

void Job::pick(std::span<float> rows, size_t width, size_t token_limit, sampling::Sampler& sampler) try {
  for (int picked = 0; !wants_logits() && !rows.empty(); rows = rows.subspan(width)) {
    const std::span<float> row = rows.first(std::min(width, token_limit));
    if (request.score_prompt && generated == 0) {
      if (picker.scored == 0) picker.tokens.push_back({.id = sequence.tokens[0], .in_prompt = true});
      if (++picker.scored < sequence.length()) {
        picker.tokens.push_back({.id = sequence.tokens[picker.scored], .in_prompt = true});
        score(picker.tokens.back(), row, request.top);
        continue;
      }
    }
    if (request.max_tokens == 0) continue;
    picker.tokens.push_back(sample(*this, row, picked, sampler));
    if (!draft_goes_on(++picked, picker.tokens.back())) break;
  }
} catch (...) {
  picker.error = std::current_exception();
}

void Job::accept_picked() {
  for (NewToken& token : picker.tokens) {
    if (token.in_prompt) {
      unread.push_back(std::move(token));
    } else {
      accept(std::move(token));
    }
  }
  picker.tokens.clear();
  if (picker.error) std::rethrow_exception(picker.error);
  done = done || (request.max_tokens == 0 && picker.scored == sequence.length());
}

void Job::accept(NewToken token) {
  token.is_stop = is_stop(token.id);
  sequence.tokens.push_back(token.id);
  request.steering.count(token.id);
  ++generated;
  done = done || token.is_stop || token.ends_grammar || generated == request.max_tokens;
  unread.push_back(std::move(token));
}

void Job::fail(std::exception_ptr cause) {
  error = std::move(cause);
  done = true;
  sequence.rewind(0);
}

}  // namespace isotone
