// What a backend makes of a program: something that owns the weights and the cache, and runs steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "program/kv_store.h"
#include "program/placement.h"
#include "program/program.h"
#include "program/step.h"

namespace isotone {

class ExpertControl;

struct ExecutorOptions {
  int threads = 1;
  int max_rows = 512;          // the most rows in a step
  int cache_blocks = 64;       // block numbers stay below this
  DType kv_type = DType::f16;  // f16 or f32
  bool f32_activations = false;
  std::string kernel_set;  // empty for the fastest that the device has
  // With any, the cache layers that have a window keep their blocks in a pool of their own, this large.
  int window_blocks = 0;
  int state_slots = 1;  // of recurrent state
  KvStore kv_store;
  Placement placement;
};

// One kernel of the compiled program, which may stand for several operations.
struct KernelInfo {
  std::vector<std::string> operation_ids;
  std::string kind;  // groups kernels in a profile, such as "matmul"
  std::string name;  // such as "avx2 q4_k"
};

// One run of one kernel.
struct KernelTiming {
  int kernel = 0;            // index into Executor::kernels()
  double start_seconds = 0;  // since the step began
  double seconds = 0;
  int64_t bytes = 0;       // of weights and cache that it had to read
  int64_t operations = 0;  // two for each multiply-add
};

// What each of an executor's three pools is made of.
enum class CachePart { block, window_block, state };

// Used from one thread at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  // Fills `result`, [step.output_rows.size(), width of the program's result]. A row's bits depend
  // only on its sequence's tokens. Appends to `timings` unless it is null. Throws, naming
  // `--kv f32`, when a key or value is too large for an f16 cache; the executor stays usable.
  virtual void run(const Step& step, std::span<float> result, std::vector<KernelTiming>* timings) = 0;

  // Fills [outputs, width] with hidden_value() of the last step that ran. A backend that cannot throws.
  virtual void read_hidden(std::span<float> rows);

  // Copies one cache block, in every layer outside the window pool.
  virtual void copy_block(int32_t from, int32_t to) = 0;
  // The same within the window pool, and for a slot of recurrent state. A backend without them throws.
  virtual void copy_window_block(int32_t from, int32_t to);
  virtual void copy_state(int32_t from, int32_t to);

  // Copies a block or a slot out or in, as part_bytes() bytes in the backend's own layout, which suits
  // any executor of the same program, kernel set, cache type and pools. A backend without them throws.
  virtual int64_t part_bytes(CachePart part) const;
  virtual void export_part(CachePart part, int32_t index, std::span<std::byte> bytes);
  virtual void import_part(CachePart part, int32_t index, std::span<const std::byte> bytes);

  // Fills both, [range.rows, kv_heads * head_dim], with what a layer of a float store holds of those
  // positions.
  virtual void read_cache(int cache_layer, const StepSequence& range, std::span<float> keys,
                          std::span<float> values);

  // For each Experts operation in turn, how many rows have chosen each expert so far.
  virtual std::vector<std::vector<int64_t>> expert_counts() const { return {}; }
  // Null unless experts are loaded as they are needed.
  virtual ExpertControl* expert_cache() { return nullptr; }

  virtual std::string kernel_set() const = 0;
  virtual std::vector<KernelInfo> kernels() const = 0;
};

// What one operation must read and compute in a step.
struct Work {
  int64_t bytes = 0;
  int64_t operations = 0;
};

Work count_work(const Program& program, const Action& action, const Step& step, DType kv_type,
                const KvStore& kv_store = {});

// What the program's last norm reads: the state before the head. kNone if there is no norm.
ValueId hidden_value(const Program& program);

// The error for a key or value that an f16 cache cannot hold.
[[noreturn]] void fail_cache_overflow(int cache_layer);

}  // namespace isotone
