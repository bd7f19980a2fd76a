#include "backend/cuda/graphs.h"

#include <utility>

#include "backend/cuda/sizes.h"

namespace isotone::cuda {
namespace {

constexpr size_t kMostShapes = 256;
// A captured launch takes about 2.5 KiB of the GPU's memory, and 6 KiB of the host's.
constexpr int64_t kMostLaunches = kGraphBytes / 3072;

}  // namespace

Graphs::Graph Graphs::capture(const std::function<void()>& launch_all) {
  check(cudaStreamBeginCapture(device_.stream(), cudaStreamCaptureModeThreadLocal));
  cudaGraph_t captured = nullptr;
  try {
    launch_all();
  } catch (...) {
    if (cudaStreamEndCapture(device_.stream(), &captured) == cudaSuccess) cudaGraphDestroy(captured);
    throw;
  }
  check(cudaStreamEndCapture(device_.stream(), &captured));
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiate(&graph, captured, 0));
  return Graph(graph);
}

int64_t Graphs::launch(const StepShape& shape, const std::function<void()>& launch_all) {
  if (std::exchange(moves_, device_.moves()) != device_.moves() || graphs_.size() > kMostShapes ||
      captured_launches_ > kMostLaunches) {
    graphs_.clear();
    captured_launches_ = 0;
  }
  const int64_t before = device_.launches();
  const auto [entry, is_new] = graphs_.try_emplace(shape);
  if (is_new) {
    launch_all();
    return device_.launches() - before;
  }
  if (!entry->second) entry->second = capture(launch_all);
  captured_launches_ += device_.launches() - before;
  check(cudaGraphLaunch(entry->second.get(), device_.stream()));
  return 1;
}

}  // namespace isotone::cuda
