// The ways in which keys and values can be stored.
#pragma once

namespace isotone {

struct KvStore {
  enum class Kind {
    floats,     // of ExecutorOptions::kv_type
    quantised,  // `bits` for each element
    tiered,     // f16 within `hot_window` of the query, and quantised before that
    basis,      // an f16 row for each distinct token, and a quantised residual for each position
  };
  Kind kind = Kind::floats;
  int bits = 8;  // 8 or 4
  int hot_window = 1024;
};

}  // namespace isotone
