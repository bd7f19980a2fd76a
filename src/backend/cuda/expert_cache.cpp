// Slots are filled on the copy stream or, from a file, on the device's own. Both are idle whenever a slot
// changes hands, so only the transit slots need events to guard their reuse.
#include "backend/cuda/expert_cache.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace isotone::cuda {
namespace {

constexpr std::string_view kExpertsPurpose = "the expert cache";

int64_t largest_expert(const std::vector<CachedLayer>& layers) {
  int64_t bytes = 0;
  for (const CachedLayer& layer : layers) bytes = std::max(bytes, layer.bytes);
  return bytes;
}

std::vector<ExpertLayer> in_slots(const std::vector<CachedLayer>& layers) {
  std::vector<ExpertLayer> sizes;
  const int64_t bytes = largest_expert(layers);
  for (const CachedLayer& layer : layers)
    sizes.push_back({static_cast<int>(layer.op->experts.size()), bytes});
  return sizes;
}

}  // namespace

std::vector<CachedLayer> list_cached_layers(const Program& program, const ExecutorOptions& options,
                                            const GpuOptions& gpu_options) {
  std::vector<CachedLayer> layers;
  for (const Operation& operation : program.operations) {
    const auto* op = std::get_if<Experts>(&operation.action);
    if (op == nullptr) continue;
    layers.push_back(
        {op, expert_forms(program, *op, are_narrowed(program, operation, options, gpu_options))});
    for (const MatrixForm& form : layers.back().forms) layers.back().bytes += form.bytes();
  }
  return layers;
}

ExpertCache::ExpertCache(Device& device, Loader& loader, const Program& program,
                         std::vector<CachedLayer> layers, const Placement& placement)
    : ExpertControl(in_slots(layers), placement, /*step_bytes=*/0),
      device_(device),
      loader_(loader),
      program_(program),
      layers_(std::move(layers)),
      slot_bytes_(largest_expert(layers_)),
      host_(device),
      slots_(device, kExpertsPurpose),
      transit_(device, kExpertsPurpose),
      shifts_(device, kExpertsPurpose) {
  int experts = 0;
  int active = 0;
  for (const CachedLayer& layer : layers_) {
    entries_.emplace_back(layer.op->experts.size());
    experts = std::max(experts, static_cast<int>(layer.op->experts.size()));
    active = std::max(active, layer.op->routing.active);
  }
  wave_experts_ = wave_experts(slot_bytes_, active, experts);
  transit_.reserve(2 * slot_bytes_ * wave_experts_);
  shifts_.reserve(experts * int64_t{sizeof(int64_t)});
  wave_shifts_.reserve((1 + divide_up(experts, wave_experts_)) * int64_t{sizeof(int64_t)} * experts);
  ExpertCache::fit(placement.expert_bytes);
}

int64_t ExpertCache::all_bytes() const {
  int64_t bytes = 0;
  for (const CachedLayer& layer : layers_) bytes += layer.bytes * std::ssize(layer.op->experts);
  return bytes;
}

void ExpertCache::load(int64_t host_bytes) {
  int64_t left = std::min(host_bytes, all_bytes());
  uint8_t* next = host_.allocate(left, loader_.pool());
  for (ExpertKey key; key.layer < std::ssize(layers_); ++key.layer) {
    const int64_t bytes = layers_[key.layer].bytes;
    for (key.expert = 0; key.expert < std::ssize(entries_[key.layer]) && bytes <= left; ++key.expert) {
      entry(key).pinned = next;
      read(key, next, Loader::Target::pinned);
      next += bytes;
      left -= bytes;
    }
  }
}

PlacedMatrix ExpertCache::matrix_at(int layer, int index, uint8_t* base) const {
  const std::vector<MatrixForm>& forms = layers_[layer].forms;
  for (int before = 0; before < index; ++before) base += forms[before].bytes();
  return PlacedMatrix::at(forms[index], base);
}

void ExpertCache::read(ExpertKey key, uint8_t* to, Loader::Target target) {
  const Expert& expert = layers_[key.layer].op->experts[key.expert];
  int index = 0;
  const auto add = [&](WeightId even, WeightId odd) {
    loader_.add(MatrixSource::of(program_, even, odd), matrix_at(key.layer, index++, to), target);
  };
  const bool alternate = layers_[key.layer].forms.size() == 2;
  add(expert.gate, alternate ? expert.up : kNone);
  if (!alternate) add(expert.up, kNone);
  add(expert.down, kNone);
}

// The loader must be flushed afterwards.
void ExpertCache::fetch(ExpertKey key, uint8_t* to) {
  if (entry(key).pinned == nullptr) return read(key, to, Loader::Target::device);
  cuda::check(cudaMemcpyAsync(to, entry(key).pinned, layers_[key.layer].bytes, cudaMemcpyHostToDevice,
                              device_.copy_stream()));
}

// Null only if the card's memory could not be claimed again after a resize.
uint8_t* ExpertCache::take_slot(ExpertKey key) {
  if (free_slots_.empty()) return nullptr;
  entry(key).slot = free_slots_.back();
  free_slots_.pop_back();
  return entry(key).slot;
}

void ExpertCache::start_load(ExpertKey key) {
  cuda::check(cudaStreamSynchronize(device_.stream()));
  if (take_slot(key) == nullptr) return;
  try {
    fetch(key, entry(key).slot);
    loader_.flush();
  } catch (...) {
    drop(key);
    throw;
  }
}

void ExpertCache::finish_load(ExpertKey key) {
  if (entry(key).slot == nullptr) start_load(key);
  device_.wait();
}

void ExpertCache::drop(ExpertKey key) {
  if (entry(key).slot == nullptr) return;
  free_slots_.push_back(std::exchange(entry(key).slot, nullptr));
  device_.wait();
}

// The slots are one allocation, so the residents are fetched again into a new one.
void ExpertCache::fit(int64_t bytes) {
  int64_t count = 0;
  for (std::vector<Entry>& layer : entries_) {
    count += std::ssize(layer);
    for (Entry& expert : layer) expert.slot = nullptr;
  }
  count = std::min(count, bytes / slot_bytes_);
  free_slots_.clear();
  device_.wait();
  slots_.release();
  slots_.reserve(count * slot_bytes_);
  while (count > 0) free_slots_.push_back(slots_.data<uint8_t>() + --count * slot_bytes_);
  for (const ExpertKey key : residents()) start_load(key);
}

void ExpertCache::count_choices(int layer, std::span<const Choice> choices) {
  choices_.reserve(round_capacity(static_cast<int>(choices.size())) * int64_t{sizeof(Choice)});
  cuda::check(cudaMemcpyAsync(choices_.data(), choices.data(), choices.size_bytes(), cudaMemcpyDeviceToHost,
                              device_.stream()));
  device_.wait();
  tokens_.assign(entries_[layer].size(), 0);
  for (const Choice& choice : std::span(choices_.data<Choice>(), choices.size())) ++tokens_.at(choice.expert);
}

// Every hit is leased before any miss is inserted, so that no expert is loaded twice in a step.
void ExpertCache::admit(int layer, int rows) {
  hits_.clear();
  misses_.clear();
  leased_.clear();
  evicted_.clear();
  with_residency([&](ExpertResidency& residency) {
    residency.advance(layer, rows);
    for (ExpertKey key{layer, 0}; key.expert < std::ssize(tokens_); ++key.expert) {
      if (tokens_[key.expert] == 0) continue;
      const bool is_hit = residency.look_up(key, tokens_[key.expert]) && entry(key).slot != nullptr;
      (is_hit ? hits_ : misses_).push_back(key.expert);
      if (!is_hit) continue;
      residency.lease(key);
      leased_.push_back(key.expert);
    }
    for (const int expert : misses_) {
      if (!residency.insert({layer, expert}, evicted_, ExpertResidency::Admit::if_worthy)) continue;
      residency.lease({layer, expert});
      leased_.push_back(expert);
    }
  });
  for (const ExpertKey key : evicted_) {
    if (entry(key).slot != nullptr) free_slots_.push_back(std::exchange(entry(key).slot, nullptr));
  }
  for (const int expert : std::span(leased_).subspan(hits_.size())) take_slot({layer, expert});
}

void ExpertCache::launch_waves(int layer, bool at_once, const std::function<void(ExpertShifts)>& launch) {
  const size_t experts = tokens_.size();
  auto* shifts = wave_shifts_.data<int64_t>();
  const auto run_wave = [&](std::span<const int> hits, std::span<const int> misses, int half) {
    std::fill_n(shifts, experts, ExpertShifts::kAbsent);
    const auto note = [&](int expert, const uint8_t* address) {
      shifts[expert] = reinterpret_cast<intptr_t>(address) - reinterpret_cast<intptr_t>(transit_.data());
    };
    for (const int expert : hits) note(expert, entry({layer, expert}).slot);
    if (!misses.empty()) {
      if (!at_once) cuda::check(cudaStreamWaitEvent(device_.copy_stream(), vacated_[half].get()));
      int64_t transit = int64_t{half} * wave_experts_;
      for (const int expert : misses) {
        uint8_t* to = entry({layer, expert}).slot;
        if (to == nullptr) to = transit_.data<uint8_t>() + transit++ * slot_bytes_;
        fetch({layer, expert}, to);
        note(expert, to);
      }
      loader_.flush();
    }
    // The kernels follow this copy, and so overlap nothing that fills a slot.
    cuda::check(cudaMemcpyAsync(shifts_.data(), shifts, experts * sizeof(int64_t), cudaMemcpyHostToDevice,
                                device_.stream()));
    shifts += experts;
    if (!misses.empty()) {
      cuda::check(cudaEventRecord(arrived_.get(), device_.copy_stream()));
      cuda::check(cudaStreamWaitEvent(device_.stream(), arrived_.get()));
    }
    launch({shifts_.data<int64_t>()});
    if (!at_once) cuda::check(cudaEventRecord(vacated_[half].get(), device_.stream()));
  };
  if (at_once) return run_wave(hits_, misses_, 0);
  if (!hits_.empty()) run_wave(hits_, {}, 1);
  int half = 0;
  for (std::span<const int> rest = misses_; !rest.empty(); half ^= 1) {
    const size_t count = std::min<size_t>(rest.size(), wave_experts_);
    run_wave({}, rest.first(count), half);
    rest = rest.subspan(count);
  }
}

void ExpertCache::end_leases(int layer) {
  with_residency([&](ExpertResidency& residency) {
    for (const int expert : leased_) residency.release({layer, expert});
  });
}

void ExpertCache::serve(int layer, std::span<const Choice> choices, int rows, bool at_once,
                        const std::function<void(ExpertShifts)>& launch) {
  count_choices(layer, choices);
  admit(layer, rows);
  try {
    launch_waves(layer, at_once, launch);
  } catch (...) {
    end_leases(layer);
    for (const int expert : misses_) {
      drop({layer, expert});
      discard({layer, expert});
    }
    throw;
  }
  end_leases(layer);
}

}  // namespace isotone::cuda
