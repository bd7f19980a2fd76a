// Readers for the stages that tokenizer.json describes around its model.
#pragma once

#include "text/tokenizer/json_field.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/token_decoder.h"

namespace isotone {

Normalizer read_normalizer(const JsonField& field);
PreTokenizer read_pre_tokenizer(const JsonField& field);
TokenDecoder read_decoder(const JsonField& field);

}  // namespace isotone
