// What goes into the file, for a model from any format but GGUF.
#pragma once

#include "convert/output.h"
#include "engine/warn.h"
#include "model/embedding_settings.h"
#include "model/load.h"
#include "model/spec.h"

namespace isotone::convert {

// `spec` lists the prediction layer last, and counts it.
void write_settings(const ModelSpec& spec, int vocabulary, const GgufFamily& family, Output& output);
// `for_long` is the same model, loaded for its longest context, and `spec` is for the shortest.
void write_rotary(const ModelSpec& spec, const ModelSpec& for_long, const GgufFamily& family, Output& output);
// `stored` and `typed` are one program, without and with the quantiser.
void write_weights(const ModelSpec& spec, const Program& stored, const Program& typed,
                   const GgufFamily& family, Output& output);
void write_pooling(const EmbeddingSettings& settings, int width, const GgufFamily& family, const Warn& warn,
                   Output& output);
void write_text(const LoadedText& text, int vocabulary, const GgufFamily& family, const Warn& warn,
                Output& output);

// Null if no layer has the type.
const AttentionSpec* first_attention(const ModelSpec& spec, LayerType type);
// Of full attention if there is any. Throws if there is none at all.
const AttentionSpec& usual_attention(const ModelSpec& spec);

}  // namespace isotone::convert
