#include "backend/cuda/graphs.h"

#include <utility>

namespace isotone::cuda {
namespace {

constexpr size_t kMostShapes = 256;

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
  if (std::exchange(moves_, device_.moves()) != device_.moves() || graphs_.size() > kMostShapes)
    graphs_.clear();
  const auto [entry, is_new] = graphs_.try_emplace(shape);
  if (is_new) {
    const int64_t before = device_.launches();
    launch_all();
    return device_.launches() - before;
  }
  if (!entry->second) entry->second = capture(launch_all);
  check(cudaGraphLaunch(entry->second.get(), device_.stream()));
  return 1;
}

}  // namespace isotone::cuda
