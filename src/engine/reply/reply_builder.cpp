#include "engine/reply/reply_builder.h"

#include <utility>

#include "text/chat/call_ids.h"

namespace isotone {
namespace {

std::string text_of(const Tokenizer& tokenizer, int32_t id) {
  StreamDecoder decoder(tokenizer, false);
  const std::string whole = decoder.push(id);
  return whole + decoder.finish();
}

}  // namespace

ReplyBuilder::ReplyBuilder(const GenerateOptions& options, const std::optional<Tokenizer>& tokenizer,
                           std::vector<std::string> stops, const ReplySyntax& syntax,
                           std::span<const int32_t> prompt)
    : options_(options),
      tokenizer_(tokenizer),
      syntax_(syntax),
      prompt_(prompt),
      parser_(syntax),
      stops_(std::move(stops)) {
  if (tokenizer) decoder_.emplace(*tokenizer, /*starts_text=*/syntax.start != ReplyStart::in_text);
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
  if (decoder_ && !token.is_stop) add_pieces(parser_.push(decoder_->push(token.id)));
  return !met_stop_id_ && !stops_.stopped();
}

Reply ReplyBuilder::finish(FinishReason reason) {
  if (decoder_) add_pieces(parser_.push(decoder_->finish()));
  add_pieces(parser_.finish(/*cut_off=*/!met_stop_id_));
  add_text(stops_.finish());
  const bool called = !reply_.tool_calls.empty() && !parser_.has_broken_call();
  if (met_stop_id_ || stops_.stopped()) reason = called ? FinishReason::tool_calls : FinishReason::stop;
  reply_.finish_reason = reason;
  reply_.stop_text = stops_.met();
  return std::move(reply_);
}

void ReplyBuilder::add_pieces(const std::vector<ReplyPiece>& pieces) {
  std::vector<ToolCall>& calls = reply_.tool_calls;
  for (const ReplyPiece& piece : pieces) {
    if (stops_.stopped()) return;
    const bool is_text = piece.kind == ReplyPiece::Kind::text;
    add_text(is_text ? stops_.push(piece.text) : stops_.finish());
    const int count = static_cast<int>(calls.size());
    if (piece.kind == ReplyPiece::Kind::reasoning) {
      reply_.reasoning += piece.text;
      emit({.kind = Delta::Kind::reasoning, .text = piece.text});
    } else if (piece.kind == ReplyPiece::Kind::call) {
      calls.push_back({.id = new_call_id(*syntax_.calls, prompt_, count), .name = piece.text});
      emit({.kind = Delta::Kind::tool_call, .call = count, .id = calls.back().id, .name = piece.text});
    } else if (piece.kind == ReplyPiece::Kind::arguments) {
      calls.back().arguments += piece.text;
      emit({.kind = Delta::Kind::tool_call, .text = piece.text, .call = count - 1});
    }
  }
}

void ReplyBuilder::add_text(const std::string& text) {
  if (text.empty()) return;
  reply_.text += text;
  if (options_.on_text) options_.on_text(text);
  emit({.text = text});
}

void ReplyBuilder::emit(const Delta& delta) const {
  if (options_.on_delta) options_.on_delta(delta);
}

}  // namespace isotone
