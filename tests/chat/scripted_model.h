// A real model that wants to give one reply, whatever its prompt: a GPT-2 whose layer adds nothing, and
// whose position embeddings are those of the tokens to come.
#pragma once

#include <string>
#include <vector>

#include "fixtures/scratch_model.h"
#include "isotone/model.h"

namespace isotone {

class ScriptedModel {
 public:
  // Its tokens are nearly all single bytes, and the markers of every style.
  explicit ScriptedModel(const std::string& chat_template);

  // Without weights.
  Model text_model() const { return Model(folder_.path(), {.weights = false}); }

  // The reply of a model that would write `script` and stop. Checks that the streamed pieces add up to it.
  Reply chat(const std::string& script, GenerateOptions options = {},
             const std::vector<Message>& messages = {{"user", "Hi"}});

  std::string warnings;

 private:
  void write_weights(const std::vector<int32_t>& ids) const;

  ScratchModel folder_{"llama"};
};

}  // namespace isotone
