#include "train/optimiser.h"

#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "train/tensors.h"

namespace isotone::training {
namespace {

constexpr float kFirstDecay = 0.9F;
constexpr float kSecondDecay = 0.999F;
constexpr float kEpsilon = 1e-8F;

struct Job {
  const std::vector<float>* gradient;
  float* parameters;
  float* first;
  float* second;
  float* decays;  // one less each decay to the power of the tensor's steps
};

}  // namespace

double Optimiser::step(Workers& workers, const Options& options, const UpdateBuffer::Update& update,
                       NamedTensors& parameters) {
  std::vector<Job> jobs;
  for (const auto& [name, gradient] : update.gradients) {
    const auto kept = [&](const std::string& key, const std::vector<int64_t>& shape, size_t count) {
      FloatTensor& tensor = state_[key];
      tensor.shape = shape;
      tensor.values.resize(count);
      return tensor.values.data();
    };
    const size_t count = gradient.values.size();
    jobs.push_back({&gradient.values, parameters.at(name).values.data(),
                    kept(name + ".first", gradient.shape, count),
                    kept(name + ".second", gradient.shape, count), kept(name + ".decays", {2}, 2)});
  }
  const auto tasks = static_cast<int>(jobs.size());
  std::vector<double> squares(tasks);
  workers.run(tasks, 0,
              [&](int task, Workers::Memory&) { squares[task] = sum_of_squares(*jobs[task].gradient); });
  const auto tokens = static_cast<double>(update.tokens);
  const double norm = std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0)) / tokens;
  if (!std::isfinite(norm)) fail("the gradient is not finite; lower learning.rate");
  const double clip = options.clip_norm > 0 && norm > options.clip_norm ? options.clip_norm / norm : 1;

  workers.run(tasks, 0, [&](int task, Workers::Memory&) {
    const Job& job = jobs[task];
    job.decays[0] = job.decays[0] * kFirstDecay + (1 - kFirstDecay);
    job.decays[1] = job.decays[1] * kSecondDecay + (1 - kSecondDecay);
    workers.training.adam({.gradient_scale = static_cast<float>(clip / tokens),
                           .first_decay = kFirstDecay,
                           .second_decay = kSecondDecay,
                           .keep = static_cast<float>(1 - options.rate * options.weight_decay),
                           .rate = static_cast<float>(options.rate / job.decays[0]),
                           .second_scale = 1 / std::sqrt(job.decays[1]),
                           .epsilon = kEpsilon},
                          job.gradient->data(), static_cast<int>(job.gradient->size()), job.first, job.second,
                          job.parameters);
  });
  return norm;
}

}  // namespace isotone::training
