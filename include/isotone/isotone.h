// Isotone's C API. Options and structured results are JSON in UTF-8; docs/c-api.md lists their keys.
//
// Every function is safe from many threads, but a handle must outlive the calls that use it. Nothing is
// printed. `options`, `listener` and any result pointer may be NULL. Results are set only with ISOTONE_OK,
// and those that are allocated go to isotone_free().
#ifndef ISOTONE_ISOTONE_H
#define ISOTONE_ISOTONE_H

// NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  ISOTONE_OK = 0,
  ISOTONE_FAILURE = 1,   // such as a damaged file or a failed download
  ISOTONE_TOO_LONG = 2,  // the input does not fit the context
  ISOTONE_USAGE = 3,     // an invalid argument or option
  ISOTONE_CANCELLED = 4,
  ISOTONE_NO_MEMORY = 5
} isotone_status;

const char* isotone_version(void);
// Why this thread's latest failed call failed. It is valid until the next one does.
const char* isotone_error(void);
void isotone_free(void* result);

// Later releases may add events, so ignore those that you do not know.
typedef enum {
  ISOTONE_EVENT_TICK = 0,       // no data: a chance to cancel
  ISOTONE_EVENT_TEXT = 1,       // the next piece of the reply, in whole characters
  ISOTONE_EVENT_REASONING = 2,  // likewise
  ISOTONE_EVENT_TOOL_CALL = 3,  // {index, arguments}, and in a call's first piece its id and name
  ISOTONE_EVENT_TOKEN = 4,      // {id, logprob}, with the option `logprobs` or `top`
  ISOTONE_EVENT_WARNING = 5,
  ISOTONE_EVENT_PROGRESS = 6  // {file, done, total} of a download, or a training report
} isotone_event;

// `hear` runs on the calling thread, and may call the API. `data` ends in a NUL, which `size` does not count.
// Anything but 0 cancels: a reply then ends with what it has, and any other call gives ISOTONE_CANCELLED.
typedef struct {
  int (*hear)(void* user, isotone_event event, const char* data, size_t size);
  void* user;
} isotone_listener;

// Models. Calls from different threads share steps, and each gets the bits that it would get alone.

typedef struct isotone_model isotone_model;

typedef struct {
  const char* name;
  const char* type;      // "f32", "f16", "bf16", or a block format such as "q4_k"
  const int64_t* shape;  // slowest dimension first
  size_t dimensions;
  const void* data;  // which is copied
  size_t bytes;
} isotone_tensor;

// `name` is a folder, a GGUF file or a hub name.
isotone_status isotone_load(const char* name, const char* options, const isotone_listener* listener,
                            isotone_model** model);
// `files` is an object with the text of config.json, and of any other small file of a Hugging Face folder.
isotone_status isotone_load_from_memory(const char* files, const isotone_tensor* tensors, size_t count,
                                        const char* options, const isotone_listener* listener,
                                        isotone_model** model);
// Its sessions and trainers stay usable.
void isotone_model_free(isotone_model* model);
isotone_status isotone_model_info(isotone_model* model, char** info);
isotone_status isotone_model_status(isotone_model* model, char** status);
// The logits in a row.
size_t isotone_vocabulary(const isotone_model* model);

// `messages` is a list, as in OpenAI's chat completions. `reply` is JSON that also holds the text.
isotone_status isotone_chat(isotone_model* model, const char* messages, const char* options,
                            const isotone_listener* listener, char** text, char** reply);
isotone_status isotone_complete(isotone_model* model, const char* prompt, size_t size, const char* options,
                                const isotone_listener* listener, char** text, char** reply);
isotone_status isotone_complete_tokens(isotone_model* model, const int32_t* ids, size_t count,
                                       const char* options, const isotone_listener* listener, char** text,
                                       char** reply);

// Adds no BOS or EOS.
isotone_status isotone_tokenize(isotone_model* model, const char* text, size_t size, int32_t** ids,
                                size_t* count);
// The prompt that isotone_chat() would run.
isotone_status isotone_tokenize_chat(isotone_model* model, const char* messages, const char* options,
                                     int32_t** ids, size_t* count);
isotone_status isotone_detokenize(isotone_model* model, const int32_t* ids, size_t count, char** text,
                                  size_t* size);

// After each token from `first` on: [count - first, vocabulary].
isotone_status isotone_logits(isotone_model* model, const int32_t* ids, size_t count, size_t first,
                              const isotone_listener* listener, float** logits);
// The token that a completion would draw from `logits` after `ids`, of which the last `generated` are its
// reply.
isotone_status isotone_sample(isotone_model* model, const float* logits, size_t vocabulary,
                              const int32_t* ids, size_t count, size_t generated, const char* options,
                              int32_t* id);

// Sessions: sequences that the caller grows, branches and cuts back. Calls on one session take turns.

typedef struct isotone_session isotone_session;

typedef struct {
  int32_t first_position;  // 0, unless the layer has a window
  int32_t positions;
  int32_t heads;
  int32_t head_size;
} isotone_cache_shape;

isotone_status isotone_session_new(isotone_model* model, const char* options, isotone_session** session);
isotone_status isotone_session_fork(isotone_session* session, isotone_session** fork);
void isotone_session_free(isotone_session* session);
isotone_status isotone_session_tokens(isotone_session* session, int32_t** ids, size_t* count);
// `logits` are those after the last token.
isotone_status isotone_session_append(isotone_session* session, const int32_t* ids, size_t count,
                                      const isotone_listener* listener, float** logits);
isotone_status isotone_session_generate(isotone_session* session, const char* options,
                                        const isotone_listener* listener, char** text, char** reply);
isotone_status isotone_session_roll_back(isotone_session* session, size_t length);
// Both are [positions, heads, head_size].
isotone_status isotone_session_keys_and_values(isotone_session* session, int32_t layer,
                                               isotone_cache_shape* shape, float** keys, float** values);

// Adapters, which the option `adapters` chooses by name. A running request keeps those that it began with.

// `path` is a PEFT folder or a GGUF file. It replaces any adapter of that name.
isotone_status isotone_adapter_load(isotone_model* model, const char* name, const char* path);
isotone_status isotone_adapter_unload(isotone_model* model, const char* name);
isotone_status isotone_adapter_save(isotone_model* model, const char* name, const char* folder);

// Training. `examples` is a list of objects, each like a line of the data for `isotone train`.

typedef struct isotone_trainer isotone_trainer;

// A whole run, as `isotone train` does it. `model` is a name. A cancelled run resumes when it is called
// again.
isotone_status isotone_train(const char* model, const char* data, const char* folder, const char* options,
                             const isotone_listener* listener, char** report);
isotone_status isotone_trainer_new(isotone_model* model, const char* options, isotone_trainer** trainer);
void isotone_trainer_free(isotone_trainer* trainer);
// Adds the examples' gradients to those for the next step. A loss is the mean for an answer's token, in nats.
isotone_status isotone_trainer_accumulate(isotone_trainer* trainer, const char* examples,
                                          const isotone_listener* listener, double* loss);
isotone_status isotone_trainer_step(isotone_trainer* trainer, double rate_scale, double* gradient_norm);
// Under what has been learned so far.
isotone_status isotone_trainer_evaluate(isotone_trainer* trainer, const char* examples,
                                        const isotone_listener* listener, double* loss);
// Gives the model what has been learned so far, as the adapter `name`.
isotone_status isotone_trainer_publish(isotone_trainer* trainer, const char* name);

// The expert cache. Nothing done here changes a reply.

typedef struct {
  int32_t layer;  // among the layers that have experts
  int32_t expert;
} isotone_expert;

isotone_status isotone_experts_status(isotone_model* model, char** status);
isotone_status isotone_experts_prefetch(isotone_model* model, const isotone_expert* experts, size_t count);
isotone_status isotone_experts_pin(isotone_model* model, const isotone_expert* experts, size_t count);
isotone_status isotone_experts_unpin(isotone_model* model, const isotone_expert* experts, size_t count);
isotone_status isotone_experts_resize(isotone_model* model, int64_t bytes);
isotone_status isotone_experts_clear(isotone_model* model);

// Embeddings and reranking. `texts` and `documents` are lists of strings.

typedef struct isotone_embedder isotone_embedder;

isotone_status isotone_embedder_load(const char* name, const char* options, const isotone_listener* listener,
                                     isotone_embedder** embedder);
void isotone_embedder_free(isotone_embedder* embedder);
// [texts, dimensions]
isotone_status isotone_embed(isotone_embedder* embedder, const char* texts, const char* options,
                             const isotone_listener* listener, float** embeddings, size_t* dimensions);
// One for each document, from a cross-encoder.
isotone_status isotone_rerank(isotone_embedder* embedder, const char* query, size_t size,
                              const char* documents, const char* options, const isotone_listener* listener,
                              float** scores);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
// NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size)

#endif
