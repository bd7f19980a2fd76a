#include "server/block_writer.h"

namespace isotone::server {

void BlockWriter::piece(int, const Delta& delta, std::span<const ScoredToken> tokens) {
  if (!block_ || block_->kind != delta.kind || !delta.name.empty()) begin(delta);
  if (delta.text.empty()) return;
  block_->text += delta.text;
  extend(*block_, delta.text, tokens);
}

void BlockWriter::done(int, const Reply& reply, std::span<const ScoredToken>) {
  reply_ = reply;
  // Clients expect at least one block.
  if (!block_) begin({});
  close(*block_, reply.finish_reason != FinishReason::length);
}

void BlockWriter::begin(const Delta& delta) {
  if (block_) close(*block_, /*whole=*/true);
  block_ = Block{.index = block_ ? block_->index + 1 : 0,
                 .kind = delta.kind,
                 .call_id = std::string(delta.id),
                 .name = std::string(delta.name)};
  open(*block_);
}

}  // namespace isotone::server
