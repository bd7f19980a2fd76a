// The routes. Each answers its call, or throws.
#pragma once

#include "server/call.h"

namespace isotone::server {

// These may take long, and run on a worker.
void chat_completions(Call& call);
void completions(Call& call);
void responses(Call& call);
void messages(Call& call);
void count_message_tokens(Call& call);
void embeddings(Call& call);
void rerank(Call& call);
void tokenize(Call& call);
void detokenize(Call& call);
void list_adapters(Call& call);
void describe_adapter(Call& call);
void add_examples(Call& call);
void roll_back_adapter(Call& call);
void delete_adapter(Call& call);
void adapter_config(Call& call);
void adapter_weights(Call& call);

// These answer at once, however busy the workers are.
void list_models(Call& call);
void describe_model(Call& call);
void health(Call& call);
void metrics(Call& call);
void page(Call& call);

bool is_page(std::string_view path);

}  // namespace isotone::server
