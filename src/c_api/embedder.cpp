#include "isotone/embedder.h"

#include "c_api/options.h"

struct isotone_embedder {
  isotone::Embedder embedder;
};

namespace isotone::c_api {
namespace {

std::vector<std::string> read_texts(const char* json, const char* name) {
  const Argument given(json, name);
  std::vector<std::string> texts;
  for (const JsonMember& text : given.items()) texts.push_back(text.text());
  return texts;
}

EmbedOptions read_embed_options(const char* json, Call& call) {
  const Argument given = Argument::options(json);
  given.allow_only({"prompt_name", "truncate"});
  EmbedOptions options{.truncate = given["truncate"] && given["truncate"].boolean(),
                       .cancelled = [&call] { return call.cancelled(); }};
  if (given["prompt_name"]) options.prompt_name = given["prompt_name"].text();
  return options;
}

}  // namespace

#pragma GCC visibility push(default)  // in a namespace, a definition does not inherit that of isotone.h
extern "C" {

isotone_status isotone_embedder_load(const char* name, const char* options, const isotone_listener* listener,
                                     isotone_embedder** embedder) {
  return guard(listener, [&](Call& call) {
    const Argument given = Argument::options(options);
    given.allow_only({"settings", "config_file"});
    Embedder loaded(need_text(name, "name"), read_load_options(given));
    call.leave_if_cancelled();
    give_handle(embedder, std::make_unique<isotone_embedder>(isotone_embedder{std::move(loaded)}));
  });
}

void isotone_embedder_free(isotone_embedder* embedder) { delete embedder; }

isotone_status isotone_embed(isotone_embedder* embedder, const char* texts, const char* options,
                             const isotone_listener* listener, float** embeddings, size_t* dimensions) {
  return guard(listener, [&](Call& call) {
    std::vector<float> rows;
    EmbedOptions asked = read_embed_options(options, call);
    asked.on_embedding = [&](std::span<const float> row) { rows.insert(rows.end(), row.begin(), row.end()); };
    need(embedder, "embedder").embedder.embed(read_texts(texts, "texts"), asked);
    call.leave_if_cancelled();
    give(embeddings, rows);
    set_result(dimensions, embedder->embedder.dimensions());
  });
}

isotone_status isotone_rerank(isotone_embedder* embedder, const char* query, size_t size,
                              const char* documents, const char* options, const isotone_listener* listener,
                              float** scores) {
  return guard(listener, [&](Call& call) {
    const std::vector<float> result =
        need(embedder, "embedder")
            .embedder.score(need_text(query, size, "query"), read_texts(documents, "documents"),
                            read_embed_options(options, call));
    call.leave_if_cancelled();
    give(scores, result);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace isotone::c_api
