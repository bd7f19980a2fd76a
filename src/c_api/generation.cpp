// Replies, tokens and logits.
#include "c_api/options.h"

namespace isotone::c_api {
#pragma GCC visibility push(default)  // in a namespace, a definition does not inherit that of isotone.h
extern "C" {

isotone_status isotone_chat(isotone_model* model, const char* messages, const char* options,
                            const isotone_listener* listener, char** text, char** reply) {
  return guard(listener, [&](Call& call) {
    const GenerateOptions asked = read_generate_options(options, need(model, "model"), call);
    give_reply(model->model.chat(read_messages(messages), asked), text, reply);
  });
}

isotone_status isotone_complete(isotone_model* model, const char* prompt, size_t size, const char* options,
                                const isotone_listener* listener, char** text, char** reply) {
  return guard(listener, [&](Call& call) {
    const GenerateOptions asked = read_generate_options(options, need(model, "model"), call);
    give_reply(model->model.complete(need_text(prompt, size, "prompt"), asked), text, reply);
  });
}

isotone_status isotone_complete_tokens(isotone_model* model, const int32_t* ids, size_t count,
                                       const char* options, const isotone_listener* listener, char** text,
                                       char** reply) {
  return guard(listener, [&](Call& call) {
    const GenerateOptions asked = read_generate_options(options, need(model, "model"), call);
    give_reply(model->model.complete(need_items(ids, count, "ids"), asked), text, reply);
  });
}

isotone_status isotone_tokenize(isotone_model* model, const char* text, size_t size, int32_t** ids,
                                size_t* count) {
  return guard([&] { give(ids, need(model, "model").model.tokenize(need_text(text, size, "text")), count); });
}

isotone_status isotone_tokenize_chat(isotone_model* model, const char* messages, const char* options,
                                     int32_t** ids, size_t* count) {
  return guard(nullptr, [&](Call& call) {
    const GenerateOptions asked = read_generate_options(options, need(model, "model"), call);
    give(ids, model->model.tokenize_chat(read_messages(messages), asked), count);
  });
}

isotone_status isotone_detokenize(isotone_model* model, const int32_t* ids, size_t count, char** text,
                                  size_t* size) {
  return guard(
      [&] { give(text, need(model, "model").model.detokenize(need_items(ids, count, "ids")), size); });
}

isotone_status isotone_logits(isotone_model* model, const int32_t* ids, size_t count, size_t first,
                              const isotone_listener* listener, float** logits) {
  return guard(listener, [&](Call& call) {
    const std::vector<float> rows =
        need(model, "model").model.logits(need_items(ids, count, "ids"), first, [&] {
          return call.cancelled();
        });
    call.leave_if_cancelled();
    give(logits, rows);
  });
}

isotone_status isotone_sample(isotone_model* model, const float* logits, size_t vocabulary,
                              const int32_t* ids, size_t count, size_t generated, const char* options,
                              int32_t* id) {
  return guard(nullptr, [&](Call& call) {
    const GenerateOptions asked = read_generate_options(options, need(model, "model"), call);
    const std::span<const int32_t> text = need_items(ids, count, "ids");
    if (generated > count) fail_usage("{} of {} tokens cannot be the reply", generated, count);
    set_result(id, model->model.sample(need_items(logits, vocabulary, "logits"),
                                       text.first(count - generated), text.last(generated), asked));
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace isotone::c_api
