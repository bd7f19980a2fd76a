// Gathers the training kernels into a set.
#pragma once

#include "backend/cpu/kernels/training/dense.h"
#include "backend/cpu/kernels/training/gradients.h"
#include "backend/cpu/kernels/training/widen.h"

namespace isotone::cpu {
namespace {

template <const PairKernels* kPairs = nullptr>
constexpr TrainingKernels kTrainingKernels{.multiply = &multiply_dense,
                                           .widen = &widen,
                                           .largest_magnitude = &largest_magnitude,
                                           .pairs = kPairs,
                                           .softmax = &softmax,
                                           .softmax_gradient = &softmax_gradient,
                                           .activation_gradient = &activation_gradient,
                                           .norm_gradient = &norm_gradient,
                                           .adam = &adam};

}  // namespace
}  // namespace isotone::cpu
