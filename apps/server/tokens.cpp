// POST /tokenize and /detokenize, with the fields of both vLLM and llama.cpp.
#include "server/conversation.h"
#include "server/routes.h"

namespace isotone::server {
namespace {

std::vector<int32_t> read_tokens(const Field& body, const Model& model) {
  if (body["messages"]) {
    Generation chat;
    read_chat(body, model, chat);
    return model.tokenize_chat(chat.messages, chat.options);
  }
  const Field text = body.either({"prompt", "content", "text"});
  // vLLM adds them by default, and llama.cpp does not.
  const bool framed =
      body.either({"add_special_tokens", "add_special"}).flag().value_or(body["prompt"].is_text());
  if (body["parse_special"].flag() == false) body["parse_special"].reject("cannot be false; use messages");
  body["with_pieces"].refuse("use /detokenize");
  return framed ? model.tokenize_prompt(text.text()) : model.tokenize(text.text());
}

}  // namespace

void tokenize(Call& call) {
  const Model& model = call.generator().model;
  const std::vector<int32_t> ids = read_tokens(call.body(), model);
  call.check_fields();
  call.reply(object({{"tokens", ids}, {"count", ids.size()}, {"max_model_len", model.info().context}}));
}

void detokenize(Call& call) {
  const std::string text = call.generator().model.detokenize(call.body()["tokens"].ids());
  call.check_fields();
  call.reply(object({{"prompt", text}, {"content", text}}));
}

}  // namespace isotone::server
