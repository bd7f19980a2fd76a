#include "engine/reply_builder.h"

#include <utility>

namespace isotone {
namespace {

std::string text_of(const Tokenizer& tokenizer, int32_t id) {
  StreamDecoder decoder(tokenizer, false);
  const std::string whole = decoder.push(id);
  return whole + decoder.finish();
}

}  // namespace

ReplyBuilder::ReplyBuilder(const GenerateOptions& options, const std::optional<Tokenizer>& tokenizer,
                           std::vector<std::string> stops, bool chat)
    : options_(options), tokenizer_(tokenizer), stops_(std::move(stops)) {
  if (tokenizer) decoder_.emplace(*tokenizer, chat);
}

bool ReplyBuilder::add(NewToken& token) {
  for (Diagnostics::Candidate& candidate : token.diagnostics.top) {
    if (tokenizer_) candidate.text = text_of(*tokenizer_, candidate.id);
  }
  if (token.in_prompt) {
    reply_.prompt.push_back({token.id, token.logprob, std::move(token.diagnostics)});
    return true;
  }
  reply_.ids.push_back(token.id);
  if (options_.logprobs) reply_.logprobs.push_back(token.logprob);
  if (options_.on_token) options_.on_token({token.id, token.logprob, token.diagnostics});
  if (options_.top > 0) reply_.diagnostics.push_back(std::move(token.diagnostics));
  met_stop_id_ = token.is_stop || token.ends_grammar;
  if (decoder_ && !token.is_stop) emit(stops_.push(decoder_->push(token.id)));
  return !met_stop_id_ && !stops_.stopped();
}

Reply ReplyBuilder::finish(FinishReason reason) {
  if (decoder_) emit(stops_.push(decoder_->finish()));
  emit(stops_.finish());
  reply_.finish_reason = met_stop_id_ || stops_.stopped() ? FinishReason::stop : reason;
  reply_.stop_text = stops_.met();
  return std::move(reply_);
}

void ReplyBuilder::emit(const std::string& text) {
  if (text.empty()) return;
  reply_.text += text;
  if (options_.on_text) options_.on_text(text);
  if (options_.on_delta) options_.on_delta({.text = text});
}

}  // namespace isotone
