// The time of a step, from its work and the rates at which a machine does each kind.
#pragma once

#include "engine/memory/accountant.h"
#include "engine/plan/hardware.h"

namespace isotone {

// What the kernels achieve, in bytes or operations a second.
struct Rates {
  double bandwidth = 0;
  double products = 0;
  double expert_products = 0;
  double attention = 0;
  double from_host = 0;  // for weights that the device lacks: over the bus, or from the page cache
  double from_disk = 0;
  // The fixed cost of a step, in seconds, for each layer and more for each with experts.
  double layer_seconds = 0;
  double experts_seconds = 0;
  bool on_gpu = false;
};

Rates rates_of(const Hardware& hardware, const Program& program, bool on_gpu);

// A CPU's rates, given those of its products.
Rates cpu_rates(double bandwidth, double products, const Program& program);

// Tokens a second.
double prefill_speed(const Program& program, const Division& division, const Rates& rates, int tokens);
double decode_speed(const Program& program, const Division& division, const Rates& rates, int position);

}  // namespace isotone
