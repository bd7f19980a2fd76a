// A mixture of experts with its weights in place, and the launches that compute it.
#pragma once

#include <vector>

#include "backend/cuda/plan.h"

namespace isotone::cuda {

// One of the matrices of every expert.
struct ExpertMatrix {
  Product product;      // for tensor cores
  StoredMatrix stored;  // otherwise; the product then has only its bias
};

struct PlannedExperts {
  RouteArguments route;
  int first_count = 0;           // its place among the counts of all layers' experts
  int layer = 0;                 // among the Experts operations
  ExpertCache* cache = nullptr;  // unless all are resident
  bool is_narrowed = false;
  // Gates and factors in alternate rows or, where they cannot be, one and then the other.
  std::vector<ExpertMatrix> first;
  ExpertMatrix last;
  Gate gate;
  int hidden_width = 0;
  Normaliser norm;
  ValueId input = kNone;
  ValueId logits = kNone;
  ValueId residual = kNone;
  ValueId output = kNone;
};

void launch_experts(const Frame& frame, const PlannedExperts& planned, int rows);

}  // namespace isotone::cuda
